"""`stream-detect run`."""

import logging
from contextlib import closing

import click

from stream_detect.cli.output import AlertPrinter
from stream_detect.cli.stopping import stop_on_signal
from stream_detect.config import load

log = logging.getLogger(__name__)


@click.command()
@click.argument("path", metavar="CONFIG")
@click.option("--until-end", is_flag=True, help="Stop once the input that is there now is done.")
@click.option(
    "--worker",
    envvar="STREAM_DETECT_WORKER",
    show_envvar=True,
    metavar="ID",
    help="A name that no other worker has. Keeping it over a restart speeds up recovery.",
)
def command(path: str, until_end: bool, worker: str | None) -> None:
    """Detect anomalies in a Kafka topic. Start it several times to share the work."""
    stop = stop_on_signal()
    config = load(path)

    from stream_detect.kafka.service import Service
    from stream_detect.kafka.topics import settings_of
    from stream_detect.metrics import Metrics

    kafka = settings_of(config)
    kafka.worker_id = worker or kafka.worker_id
    with closing(Metrics(config)) as metrics:
        log.info("Metrics are at http://%s/metrics", metrics.serve())
        Service(config, metrics, stop, AlertPrinter().print, until_end).run()
    log.info("Stopped")
