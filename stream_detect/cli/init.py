"""`stream-detect init`."""

import logging
import shlex
from pathlib import Path

import click

from stream_detect.cli.output import log_plainly
from stream_detect.errors import UserError

log = logging.getLogger(__name__)


@click.command()
@click.argument("file", required=False)
@click.option("--topic", metavar="NAME", help="The topic to sample, or that FILE stands for.")
@click.option("--brokers", metavar="HOST:PORT", default="localhost:9092", show_default=True)
@click.option("--registry", metavar="URL", help="The Schema Registry, for Avro or Protobuf.")
@click.option(
    "--set",
    "assignments",
    metavar="NAME=VALUE",
    multiple=True,
    help="Any other Kafka setting, such as tls=true or 'sasl.password=${PASSWORD}'.",
)
@click.option("--key", metavar="FIELD", help="Use this key instead of guessing.")
@click.option("--time", metavar="FIELD", help="Use this time instead of guessing.")
@click.option("-o", "--output", metavar="YAML", help="A new file. Default: standard output.")
def command(
    file: str | None,
    topic: str | None,
    brokers: str,
    registry: str | None,
    assignments: tuple[str, ...],
    key: str | None,
    time: str | None,
    output: str | None,
) -> None:
    """Write a commented configuration from a sample of a topic, or of FILE.

    \b
    stream-detect init --brokers localhost:9092 --topic payments -o payments.yaml
    stream-detect init metrics.csv -o metrics.yaml
    """
    if not (file or topic):
        raise click.UsageError("Name a file, or a topic with --topic.")
    if file and file != "-" and not Path(file).exists():
        raise UserError(f"there is no file {file}. For a topic, write --topic {file}")
    if output and Path(output).exists():
        raise UserError(f"{output} already exists; remove it, or name another file")

    from stream_detect.onboarding import init

    log_plainly()
    if registry:
        assignments = (f"registry.url={registry}", *assignments)
    kafka = init.with_assignments({"brokers": brokers, "topic": topic}, assignments)
    if file:
        text = init.draft_for_file(file, kafka if topic else None, key, time)
    else:
        text = init.draft_for_topic(kafka, key, time)
    if not output:
        click.echo(text, nl=False)
        return
    try:
        Path(output).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write to {output}: {error.strerror}") from None
    following = ["check", output] if topic else ["scan", str(file), "--config", output]
    log.info("Wrote %s. Read it, then: stream-detect %s", output, shlex.join(following))
