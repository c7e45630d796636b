"""`stream-detect explain`."""

import sys
import time
from typing import Any

import click
import msgspec

from stream_detect.cli.output import log_plainly
from stream_detect.cli.scan import command as scan

NOT_FOR_EXPLAIN = {
    *("file", "topic", "brokers", "config", "key", "include"),
    *("alerts", "label", "feedback", "top", "scores", "report"),
}


@click.command()
@click.argument("path", metavar="CONFIG|FILE")
@click.argument("file", required=False)
@click.option(
    "--key", "of", metavar="KEY", help="As in alerts. Leave it out for a monitor with no key."
)
@click.option(
    "--at",
    metavar="TIME",
    help="Such as 2027-01-31T09:30:00Z, or 10m for that long ago. Default: the key's latest.",
)
@click.option(
    "--by", "key", metavar="FIELD", multiple=True, help="The key's field, if there is no CONFIG."
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each monitor.")
def command(
    path: str, file: str | None, of: str | None, at: str | None, as_json: bool, **settings: Any
) -> None:
    """Show why a key did, or did not, alert. It writes nothing, so workers may be running.

    \b
    stream-detect explain hosts.yaml --key web-7 --at 2027-01-31T09:30:00Z
    stream-detect explain hosts.yaml metrics.csv --key web-7 --at "2027-01-31 09:30"
    stream-detect explain metrics.csv --time ts --by host --key web-7
    """
    from stream_detect.api.question import moment
    from stream_detect.cli.explanation_text import spell
    from stream_detect.config import units

    log_plainly()
    ago = units.period(at, "--at") if at and units.is_duration(at) else None
    when = moment(at) if ago is None else time.time_ns() // 1000 - ago
    settings["key"] = list(settings["key"]) or None
    if file is None and path.endswith((".yaml", ".yml")):
        found = _of_topic(path, of, when, settings)
    else:
        found = _of_file(path if file else None, file or path, of, when, settings)
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines(found), nl=False)
    else:
        click.echo("\n\n".join(map(spell, found)), color=sys.stdout.isatty())


command.params += [each for each in scan.params if each.name not in NOT_FOR_EXPLAIN]


def _of_file(
    config: str | None, file: str, of: str | None, at: int, settings: dict[str, Any]
) -> list[dict[str, Any]]:
    from stream_detect.api.backtest import Scan
    from stream_detect.api.question import ask_scan
    from stream_detect.api.settings import configure
    from stream_detect.events.files import open_file

    if of is not None and not (config or settings["key"]):
        raise click.UsageError("--key names one key. Name its field with --by, or give a CONFIG.")
    with open_file(file, settings.pop("decimal")) as source:
        return ask_scan(Scan(source, configure(source, config, settings, None)), of, at)


def _of_topic(path: str, of: str | None, at: int, settings: dict[str, Any]) -> list[dict[str, Any]]:
    from stream_detect.api.question import summon
    from stream_detect.api.settings import configure
    from stream_detect.cli.scanning import progress
    from stream_detect.config import load
    from stream_detect.kafka.hindsight import ask_topic

    chosen = settings.pop("monitor")
    if any(value not in (None, ()) for value in settings.values()):
        raise click.UsageError(
            "A topic is explained as its workers saw it; give a FILE to try other settings."
        )
    config = load(path, without=("metrics",))
    witnesses = summon(configure(None, config, {"monitor": chosen}, None), of, at)
    with progress(sized=True) as show:
        return ask_topic(config, witnesses, show)
