"""`stream-detect check`."""

import click

from stream_detect.cli.output import log_plainly
from stream_detect.wording import printable

COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@click.argument("path", metavar="CONFIG")
@click.argument("file", required=False)
def command(path: str, file: str | None) -> None:
    """Validate CONFIG and try it on its topic's newest records, or on FILE. Writes nothing.

    The exit status is 1 if there is a problem.
    """
    from stream_detect.config import load
    from stream_detect.onboarding.check import findings

    log_plainly()
    problems = 0
    for level, text in findings(load(path, ("kafka",) if file else ()), file):
        problems += level == "problem"
        lines = ("\n" + " " * 9).join(map(printable, text.split("\n")))
        click.echo(f"{click.style(level.ljust(8), fg=COLOURS[level])} {lines}")
    raise SystemExit(1 if problems else 0)
