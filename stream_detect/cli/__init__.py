"""The `stream-detect` command. A subcommand's module is imported only when it is asked for."""

import atexit
import gc
import io
import logging
import os
import sys
from importlib import import_module
from typing import Any, cast

import click

from stream_detect.errors import UserError
from stream_detect.wording import printable, suggestion

# Each is the attribute `command` of the module of that name. The summaries stand here so that
# --help imports none of them.
COMMANDS = {
    "demo": "Watch generated traffic with planted faults raise pages.",
    "scan": "Find anomalies in a file or on standard input.",
    "init": "Write a configuration from a sample of a topic or a file.",
    "check": "Validate a configuration and try it, without writing anything.",
    "run": "Detect anomalies in a Kafka topic.",
    "tail": "Follow the pages or the alerts.",
    "forward": "Deliver pages to Alertmanager, chat, PagerDuty or a webhook.",
    "explain": "Show why a key did, or did not, alert at some time.",
    "mute": "Keep keys from alerting and learning for a while.",
    "feedback": "Mark an incident as false or as real.",
    "state": "Show or reset what has been learned.",
}


class Mistake(click.ClickException):
    exit_code = 2


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return cast(click.Command, import_module(f"{__name__}.{cmd_name}").command)
        if ctx.resilient_parsing:
            return None
        ctx.fail(f"No such command {cmd_name!r}. {suggestion(cmd_name, COMMANDS)}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise Mistake("\n".join(map(printable, str(error).split("\n")))) from None


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stream-detect")
def main() -> None:
    """Streaming anomaly detection for Kafka: one page for each problem."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, yet each thread spins at first
    atexit.register(gc.freeze)  # or Python would walk all of numba's objects as it exits
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8 in any locale
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S")
    logging.getLogger("stream_detect").setLevel(logging.INFO)
