"""The engine over a file or a frame: `stream_detect.scan`, and the parts of the `scan` command."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_detect.api.backtest import Scan
from stream_detect.api.evaluation import Evaluation
from stream_detect.api.settings import ConfigSource, configure, opened
from stream_detect.api.top import Top
from stream_detect.arrays import Floats
from stream_detect.engine.output import Alert
from stream_detect.errors import UserError


@dataclass(repr=False)
class Result:
    alerts: list[Alert]  # exactly as on the alert topic
    pages: list[Alert]  # what a person would get: the alerts, grouped by their labels
    rows: int
    rejects: dict[str, int]  # by reason
    monitor_scores: dict[str, Floats]  # `scores` for each monitor that scores events
    top: list[Alert] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)  # against `label`

    @property
    def scores(self) -> Floats:
        """-log10 p for each input row; NaN where a row was not scored."""
        if len(self.monitor_scores) != 1:
            raise UserError("scores needs exactly one monitor without a window; see monitor_scores")
        return next(iter(self.monitor_scores.values()))

    def __repr__(self) -> str:
        found = f"{len(self.alerts):,} alerts, {len(self.pages):,} pages"
        return f"<Result: {self.rows:,} rows, {found}, rejects {self.rejects}>"


def scan(
    source: Any,
    config: ConfigSource = None,
    *,
    label: str | None = None,
    top: int | None = None,
    decimal: str | None = None,
    feedback: Iterable[Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Result:
    """Find the anomalies in a file, a polars or pandas frame, a dict of columns or a list of dicts.

    `settings` are those of a monitor, such as `key`, `features` and `alpha`, plus `time`,
    `time_format` and `lateness`. They override `config`, in which `monitor` picks one by name.
    Without `key` there is one model. Without `time`, rows are taken in order.
    Each of `feedback` gives an `incident` the `verdict` "false" or "real" at a `time`.

    >>> values = [50.0 + row % 7 for row in range(1000)] + [500.0]
    >>> scan({"cpu": values}, features=["cpu"]).alerts[-1]["source"]["offset"]
    1000
    """
    with opened(source, decimal) as file:
        run = Scan(file, configure(file, config, settings, label), label, feedback or ())
        labels = Evaluation(run.config, label) if label else None
        best = None if top is None else Top(run.config, top)
        alerts: list[Alert] = []
        pages: list[Alert] = []
        scores = {each.name: [np.empty(0)] for each in run.config.monitors if not each.window_us}
        for step in run:
            alerts += step.output.alerts
            pages += step.pages
            for name, pieces in scores.items():
                pieces.append(step.scores(name))
            if labels:
                labels.add(step)
            if best:
                best.add(step)
    joined = {name: np.concatenate(pieces) for name, pieces in scores.items()}
    found, metrics = best.alerts if best else [], labels.metrics() if labels else {}
    return Result(alerts, pages, run.rows, dict(run.rejects), joined, found, metrics)
