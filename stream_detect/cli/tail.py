"""`stream-detect tail`."""

from itertools import islice
from typing import Any

import click

from stream_detect import config as configuration
from stream_detect.cli.output import AlertPrinter
from stream_detect.cli.stopping import stop_on_signal
from stream_detect.forward.tail import everything, follow, newest
from stream_detect.forward.topic import AlertTopic, Source
from stream_detect.kafka.topics import settings_of


@click.command()
@click.argument("config_path", metavar="CONFIG")
@click.option(
    "-n",
    "--last",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="Earlier alerts to show.",
)
@click.option("--from-start", is_flag=True, help="Show every alert that the topic holds.")
@click.option("--until-end", is_flag=True, help="Stop instead of waiting for new alerts.")
@click.option("--all-alerts", is_flag=True, help="Show every key's alerts, not the pages.")
@click.option("--monitor", help="Only this monitor's alerts.")
@click.option("--key", help="Only this key's alerts, those in a group's page too.")
def command(
    config_path: str,
    last: int,
    from_start: bool,
    until_end: bool,
    all_alerts: bool,
    monitor: str | None,
    key: str | None,
) -> None:
    """Follow the pages: a table on a terminal, JSON Lines otherwise. Changes nothing."""
    config = configuration.load(config_path)
    config.chosen_monitors(monitor)

    def wanted(alert: dict[str, Any]) -> bool:
        monitors = alert["group"]["monitors"] if "group" in alert else [alert["monitor"]]
        return monitor in (None, *monitors) and key in (None, alert["key"])

    printer = AlertPrinter()
    kafka = settings_of(config)
    # A group's page is no one key's, so a key's story is among the alerts.
    paged = config.has_labels and not all_alerts and key is None
    source = Source(kafka.pages_topic if paged else kafka.alert_topic)
    with AlertTopic(kafka, source, stop_on_signal()) as topic:
        if not topic.open(wait=not until_end):
            return
        earlier = everything(topic, wanted) if from_start else newest(topic, last, wanted)
        while some := list(islice(earlier, 500)):
            printer.print(some)
        if not until_end:
            for alerts in follow(topic, wanted):
                printer.print(alerts)
