"""`stream-detect forward`."""

import logging
import os
from typing import get_args

import click

from stream_detect import config as configuration
from stream_detect.cli.stopping import stop_on_signal
from stream_detect.config import units
from stream_detect.errors import UserError
from stream_detect.forward.endpoint import Endpoint
from stream_detect.forward.forwarder import Forwarder, Start, default_group
from stream_detect.forward.receivers import Alertmanager, Receiver, Webhook
from stream_detect.forward.topic import AlertTopic

log = logging.getLogger(__name__)


@click.command()
@click.argument("config_path", metavar="CONFIG")
@click.option(
    "--alertmanager",
    metavar="URL",
    multiple=True,
    envvar="STREAM_DETECT_ALERTMANAGER",
    show_envvar=True,
    help="An Alertmanager. Give it once for each replica.",
)
@click.option(
    "--webhook",
    metavar="URL",
    envvar="STREAM_DETECT_WEBHOOK",
    show_envvar=True,
    help="Gets a POST with each alert as JSON.",
)
@click.option(
    "--hold",
    metavar="DURATION",
    default="6m",  # an alert that joins a group waits for group_interval, by default 5m
    show_default=True,
    help="Keep even a brief incident active in Alertmanager this long, so that it notifies.",
)
@click.option(
    "--start",
    type=click.Choice(get_args(Start)),
    help="Where to begin, the first time. Default: earliest for a webhook; for Alertmanager, "
    "recent, which is an hour ago.",
)
@click.option("--group", help="The consumer group that keeps progress. Default: one for each URL.")
@click.option(
    "--skip-refused", is_flag=True, help="Pass over alerts answered with 400, 413 or 422."
)
@click.option("--until-end", is_flag=True, help="Stop once the alerts present now are delivered.")
def command(
    config_path: str,
    alertmanager: tuple[str, ...],
    webhook: str | None,
    hold: str,
    start: Start | None,
    group: str | None,
    skip_refused: bool,
    until_end: bool,
) -> None:
    """Deliver alerts to Alertmanager or a webhook, at least once.

    STREAM_DETECT_AUTHORIZATION, if set, is sent as the Authorization header.
    """
    if bool(alertmanager) == bool(webhook):
        raise UserError("give either --alertmanager or --webhook; for both, run two forwarders")
    config = configuration.load(config_path)
    authorization = os.environ.get("STREAM_DETECT_AUTHORIZATION", "").strip()
    receiver: Receiver
    if webhook:
        receiver = Webhook([Endpoint(webhook, authorization)])
    else:
        replicas = [Endpoint(url, authorization, "/api/v2/alerts") for url in alertmanager]
        hold_seconds = units.duration(hold, "--hold") / units.SECOND
        receiver = Alertmanager(replicas, config.name, hold_seconds)
    group = group or default_group(config.name, receiver)
    with AlertTopic(config, stop_on_signal(), group) as topic:
        origins = ", ".join(endpoint.origin for endpoint in receiver.endpoints)
        log.info("Forwarding %s to %s, as the group %s", topic.name, origins, group)
        forwarder = Forwarder(topic, receiver, skip_refused)
        # Alertmanager would page someone for each of the topic's old incidents.
        forwarder.run(start or ("earliest" if webhook else "recent"), until_end)
    log.info("Delivered %d alerts", forwarder.delivered)
