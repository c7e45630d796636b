"""`stream-detect forward`."""

import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import click

from stream_detect import config as configuration
from stream_detect.cli.stopping import stop_on_signal
from stream_detect.config import units
from stream_detect.errors import UserError
from stream_detect.forward.forwarder import Forwarder, default_group
from stream_detect.forward.history import History
from stream_detect.forward.picking import Pages
from stream_detect.forward.receivers.alertmanager import Alertmanager
from stream_detect.forward.receivers.base import Receiver
from stream_detect.forward.receivers.endpoint import Endpoint
from stream_detect.forward.receivers.message import Sender
from stream_detect.forward.receivers.pagerduty import EVENTS_URL, PagerDuty
from stream_detect.forward.receivers.slack import Slack
from stream_detect.forward.receivers.teams import Teams
from stream_detect.forward.receivers.webhook import Webhook
from stream_detect.forward.status import USUAL_ADDRESS, Status
from stream_detect.forward.topic import AlertTopic, Source
from stream_detect.kafka.topics import settings_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Destination:
    """The options that say where pages go. Most are secrets."""

    alertmanager: tuple[str, ...]
    webhook: str | None
    slack: str | None
    teams: str | None
    pagerduty: str | None
    pagerduty_url: str
    hold: str

    def receiver(self, sender: Sender) -> Receiver:
        kinds = ("alertmanager", "webhook", "slack", "teams", "pagerduty")
        if len(given := [f"--{kind}" for kind in kinds if getattr(self, kind)]) != 1:
            raise UserError(
                f"{' and '.join(given)} are set, as options or in the environment; "
                "run one forwarder for each"
                if given
                else "give --alertmanager, --webhook, --slack, --teams or --pagerduty"
            )
        if self.slack:
            return Slack([Endpoint(self.slack.strip())], sender)
        if self.teams:
            return Teams([Endpoint(self.teams.strip())], sender)
        if self.pagerduty:
            endpoint = Endpoint(self.pagerduty_url, path="/v2/enqueue")
            return PagerDuty(endpoint, sender, self.pagerduty.strip())
        authorization = os.environ.get("STREAM_DETECT_AUTHORIZATION", "").strip()
        if self.webhook:
            return Webhook([Endpoint(self.webhook, authorization)], sender)
        replicas = [Endpoint(url, authorization, "/api/v2/alerts") for url in self.alertmanager]
        return Alertmanager(replicas, sender, units.duration(self.hold, "--hold") / units.SECOND)


def _settable(name: str, metavar: str, help: str, **more: Any) -> Callable[[Any], Any]:
    """An option that the environment can set too, out of other users' sight."""
    envvar = f"STREAM_DETECT_{name.upper().replace('-', '_')}"
    return click.option(
        f"--{name}", metavar=metavar, help=help, envvar=envvar, show_envvar=True, **more
    )


@click.command()
@click.argument("config_path", metavar="CONFIG")
@_settable("alertmanager", "URL", "An Alertmanager. Give it once for each replica.", multiple=True)
@_settable("webhook", "URL", "Gets a POST with each page as JSON.")
@_settable("slack", "URL", "A Slack incoming webhook.")
@_settable("teams", "URL", "A Microsoft Teams webhook.")
@_settable("pagerduty", "KEY", "The routing key of an Events API v2 integration.")
@_settable("pagerduty-url", "URL", "For another region.", default=EVENTS_URL, show_default=True)
@click.option("--all-alerts", is_flag=True, help="Deliver every key's alerts, not the pages.")
@click.option(
    "--hold",
    metavar="DURATION",
    default="6m",  # an alert that joins a group waits for group_interval, by default 5m
    show_default=True,
    help="Keep even a brief incident active in Alertmanager this long, so that it notifies.",
)
@click.option(
    "--start",
    type=click.Choice(["recent", "earliest", "latest"]),
    default="recent",
    show_default=True,
    help="Where to begin, the first time: with what is open or within --max-age, with all that the "
    "topic holds, or with the next alert.",
)
@click.option(
    "--max-age",
    metavar="DURATION",
    help="Pass over what ended longer ago, by the events' time; `none` delivers all. "
    "Default: 1h, or none with --start earliest.",
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help=f"Where to serve metrics and health. Default: {USUAL_ADDRESS}, or a free port.",
)
@click.option(
    "--group", help="The consumer group that keeps progress. Default: one for each receiver."
)
@click.option(
    "--skip-refused", is_flag=True, help="Pass over alerts answered with 400, 413 or 422."
)
@click.option("--until-end", is_flag=True, help="Stop once the alerts present now are delivered.")
def command(
    config_path: str,
    all_alerts: bool,
    start: str,
    max_age: str | None,
    listen: str | None,
    group: str | None,
    skip_refused: bool,
    until_end: bool,
    **destination: Any,
) -> None:
    """Deliver pages to Alertmanager, Slack, Teams, PagerDuty or a webhook, at least once.

    STREAM_DETECT_AUTHORIZATION, if set, is sent to Alertmanager or a --webhook as the
    Authorization header.
    """
    config = configuration.load(config_path)
    receiver = Destination(**destination).receiver(Sender(config.name, config_path))
    group = group or default_group(config.name, receiver)
    max_age = max_age or ("none" if start == "earliest" else "1h")
    seconds = math.inf if max_age == "none" else units.duration(max_age, "--max-age") / units.SECOND
    status, stop = Status(config.name), stop_on_signal()
    origins = ", ".join(endpoint.origin for endpoint in receiver.endpoints)
    kafka = settings_of(config)
    shared = kafka.pages_topic == kafka.alert_topic  # which is allowed only without labels
    pages = None if all_alerts or shared else kafka.pages_topic
    source = Source(kafka.alert_topic, pages, config.has_labels)
    shown = pages if pages and config.has_labels else kafka.alert_topic
    log.info("Forwarding %s to %s, as the group %s", shown, origins, group)
    if listen or not until_end:
        log.info("Metrics are at http://%s/metrics", status.serve(listen))
    forwarder = Forwarder(receiver, Pages(pages), History(seconds), status, stop, skip_refused)
    connect = partial(AlertTopic, kafka, source, stop, group)
    forwarder.run(connect, start == "latest", until_end)
    log.info("Delivered %(delivered)d alerts, and passed over %(old)d old ones", status.alerts)
