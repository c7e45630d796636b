"""One self-contained HTML page about a scan, in the same size however many rows were read."""

from collections.abc import Mapping
from pathlib import Path

from stream_detect.config import Config
from stream_detect.engine.output import Alert, Output
from stream_detect.errors import UserError
from stream_detect.report.rendering import render
from stream_detect.report.summary import MonitorSummary
from stream_detect.report.timeline import Timeline


class Report:
    def __init__(self, config: Config, source: str) -> None:
        self._source = source
        self._summaries = {monitor.name: MonitorSummary(monitor) for monitor in config.monitors}
        self._timeline = Timeline(self._summaries)

    def add(self, output: Output) -> None:
        """Take in an engine's output. Call this before the engine takes its next batch."""
        for name, summary in self._summaries.items():
            summary.add(
                output.scored.get(name, []),
                [alert for alert in output.alerts if alert["monitor"] == name],
                output.counts.get(name, {}),
            )
        self._timeline.add_alerts(output.alerts)

    def add_pages(self, pages: list[Alert]) -> None:
        """After the output that led to them."""
        self._timeline.add_pages(pages)

    def write(
        self, path: str | Path, rows: int, rejects: Mapping[str, int], measures: Mapping[str, float]
    ) -> None:
        """Write the page. `measures` are those against known labels, by their display name."""
        for summary in self._summaries.values():
            summary.finish()
        counts = {"rows": rows, "rejects": rejects, "measures": measures}
        html = render(source=self._source, timeline=self._timeline, **counts)
        try:
            Path(path).write_text(html, encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot write the report to {path}: {error.strerror}") from None
