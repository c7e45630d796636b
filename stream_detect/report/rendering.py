"""Fills the templates. The page has no script, and asks for nothing from the network."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from stream_detect.config.units import spell_duration
from stream_detect.report import charts, formats
from stream_detect.report.summary import position

LEFT_OUT = {
    "late": "late events",
    "stray": "events with a stray time",
    "missing": "missing values",
    "evicted": "keys evicted at the memory cap",
}


def render(**facts: object) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "LEFT_OUT": LEFT_OUT}
    environment.filters |= {
        "began": lambda alert: formats.moment(position(alert), alert["time"] is not None),
        "chance": formats.chance,
        "duration": spell_duration,
        "grouped": "{:,}".format,
        "moment": formats.moment,
        "number": formats.number,
        "text": formats.text,
    }
    return environment.get_template("report.html").render(facts)
