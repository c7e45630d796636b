"""Alerts on standard output: a table on a terminal, JSON Lines otherwise."""

import logging
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple, TextIO

import click
import msgspec

from stream_detect.wording import printable

HEADINGS = ("TIME (UTC)", "STATUS", "MONITOR", "KEY", "SCORE", "SUMMARY")
WIDEST_COLUMN = 32


class Shown(NamedTuple):
    """The options that say what a scan prints and writes."""

    alerts: bool
    label: str | None
    top: int | None
    scores: str | None
    report: str | None


class AlertPrinter:
    """Prints alerts as they come, so a table's columns widen when a longer value arrives."""

    def __init__(self, stream: TextIO | None = None, table: bool | None = None) -> None:
        self._stream = stream
        self._table = (stream or sys.stdout).isatty() if table is None else table
        self._widths: list[int] = []

    def print(self, alerts: Iterable[dict[str, Any]]) -> None:
        if self._table:
            text = self._rows(list(alerts))
        else:
            text = msgspec.json.Encoder().encode_lines(alerts).decode()
        if text:
            # Looked up each time, because a progress bar stands in for standard output.
            click.echo(text, self._stream or sys.stdout, nl=False)

    def _rows(self, alerts: list[dict[str, Any]]) -> str:
        if not alerts:
            return ""
        rows, colours = [_cells(alert) for alert in alerts], list(map(_colour, alerts))
        if not self._widths:
            self._widths = [0, len("resolved"), 0, 14, 0, 0]
            rows.insert(0, ["ROW" if alerts[0].get("time") is None else HEADINGS[0], *HEADINGS[1:]])
            colours.insert(0, None)
        for column, cells in enumerate(zip(*rows, strict=True)):
            self._widths[column] = min(WIDEST_COLUMN, max(self._widths[column], *map(len, cells)))
        return "".join(map(self._line, rows, colours))

    def _line(self, cells: list[str], colour: str | None) -> str:
        when, status, monitor, key = map(str.ljust, cells[:4], self._widths)
        status = click.style(status, fg=colour)
        return f"{when}  {status}  {monitor}  {key}  {cells[4]:>5}  {cells[5]}\n"


def _colour(alert: dict[str, Any]) -> str | None:
    from stream_detect.engine.alerting.alerts import is_recovery  # here, to keep --help quick

    return "red" if alert["status"] == "firing" else "green" if is_recovery(alert) else "yellow"


def _cells(alert: dict[str, Any]) -> list[str]:
    time, key, score = alert.get("time"), alert.get("key"), alert.get("score")
    cells = (
        alert.get("source", {}).get("offset", "") if time is None else time[:19].replace("T", " "),
        alert["status"],
        alert["monitor"],
        "-" if key is None else key,
        "-" if score is None else f"{score:.1f}",
        "again: " * ("started" in alert and alert["status"] == "firing") + alert["summary"],
    )
    return [printable(str(cell)) for cell in cells]


class _PlainLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def log_plainly() -> None:
    """For a command that a person watches: messages without a time or a level."""
    logger = logging.getLogger("stream_detect")
    logger.addHandler(handler := _PlainLog())
    logger.propagate = False

    @click.get_current_context().call_on_close
    def restore() -> None:
        logger.removeHandler(handler)
        logger.propagate = True
