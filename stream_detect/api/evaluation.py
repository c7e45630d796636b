"""How well the scores agree with known labels. The labels never reach the engine."""

import logging
import math

import numpy as np

from stream_detect.api.backtest import Step
from stream_detect.arrays import Bools, Floats
from stream_detect.config import Config
from stream_detect.errors import UserError
from stream_detect.events.batch import Texts

log = logging.getLogger(__name__)

ANOMALOUS = ("1", "true", "yes", "y", "anomaly", "anomalous", "outlier", "fraud", "attack")
NORMAL = ("0", "false", "no", "n", "normal", "inlier", "ok", "benign")
MEANINGS = dict.fromkeys(ANOMALOUS, 1.0) | dict.fromkeys(NORMAL, 0.0) | {"": math.nan}
TITLES = {
    "roc_auc": "ROC-AUC",
    "average_precision": "average precision",
    "precision": "precision at alpha",
    "recall": "recall at alpha",
}


class Evaluation:
    """Keeps ten bytes for each row that has both a score and a label."""

    def __init__(self, config: Config, path: str) -> None:
        monitors = [monitor.name for monitor in config.monitors if not monitor.window_us]
        if len(monitors) != 1:
            raise UserError("a label needs one monitor without a window; choose it with --monitor")
        if config.input and (config.input.unnest or config.input.series):
            raise UserError("a label needs one event in each row, and `input` makes several")
        self._monitor, self._path = monitors[0], path
        self._pieces = [(np.empty(0), np.empty(0, bool), np.empty(0, bool))]
        self._unscored_anomalies = 0

    def add(self, step: Step) -> None:
        if step.batch is None:
            return
        rows = step.batch.offsets - step.rows.start
        scores, flagged = step.scores(self._monitor)[rows], step.flagged(self._monitor)[rows]
        truth = self._truth(step.batch.texts[self._path])
        counted = ~np.isnan(scores + truth)
        self._unscored_anomalies += int((truth[~counted] == 1).sum())
        self._pieces.append((scores[counted], flagged[counted], truth[counted] == 1))

    def _truth(self, texts: Texts) -> Floats:
        _, firsts, kinds = np.unique(texts.hashes, return_index=True, return_inverse=True)
        words = [(texts[row] or "").strip().lower().removesuffix(".0") for row in firsts]
        if unknown := [word for word in words if word not in MEANINGS]:
            raise UserError(
                f"the label {self._path} has the value {unknown[0][:40]!r}; "
                "use 1 or true for an anomaly, and 0 or false for a normal row"
            )
        return np.array([MEANINGS[word] for word in words], float)[kinds]

    def metrics(self) -> dict[str, float]:
        """NaN where a measure is undefined, as precision is when nothing was flagged."""
        scores, flagged, truth = map(np.concatenate, zip(*self._pieces, strict=True))
        log.info(
            "Labels: %s anomalies among %s scored rows; %s more in rows that got no score.",
            *(f"{count:,}" for count in (truth.sum(), len(truth), self._unscored_anomalies)),
        )
        caught = (flagged & truth).sum()
        with np.errstate(invalid="ignore"):
            values = (*ranking(scores, truth), caught / flagged.sum(), caught / truth.sum())
        return dict(zip(TITLES, map(float, values), strict=True))


def ranking(scores: Floats, truth: Bools) -> tuple[float, float]:
    """ROC-AUC and average precision. Equal scores share one threshold."""
    if truth.all() or not truth.any():
        return math.nan, math.nan
    _, levels = np.unique(-scores, return_inverse=True)
    hits, misses = np.bincount(levels, truth), np.bincount(levels, ~truth)
    hits_so_far = np.cumsum(hits)
    area = (misses * (hits_so_far - hits / 2)).sum() / (hits.sum() * misses.sum())
    precision = hits_so_far / (hits_so_far + np.cumsum(misses))
    return float(area), float((hits * precision).sum() / hits.sum())
