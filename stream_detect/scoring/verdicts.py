"""Scores, and the reasons behind the few that become alerts."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints
from stream_detect.detectors.base import Cause, Detector, Findings
from stream_detect.scoring.baseline import Standardised
from stream_detect.scoring.calibration import Surprise
from stream_detect.scoring.head_start import PLAIN

LN_10 = math.log(10)
RANGE = 3.0  # deviations on either side of the expected value
SHARE_OF_BLAME = 0.7  # of the worst field's, for another field to be named too
PLAINLY_OUT = 7.0  # the surprise at which a value needs no other explanation


class Explanation(NamedTuple):
    expected: Floats  # [row, feature]
    low: Floats
    high: Floats
    blame: Floats  # [row, feature then category]; 1 or more for the fields that drove the score
    cause: list[Cause]


class Evidence(NamedTuple):
    """What the baseline and the detectors made of consecutive events."""

    base: Standardised
    categories: int
    detectors: dict[str, Detector]
    findings: dict[str, Findings]
    surprise: Surprise

    def shifted(self) -> Bools:
        shifted = np.zeros(len(self.base.ages), np.bool_)
        for name, detector in self.detectors.items():
            if detector.cause == "level":
                shifted |= self.findings[name].raw > PLAIN
        return shifted

    def votes(self, rows: Ints) -> list[Floats]:
        """Each detector's score: that of its loudest voice, allowing for how many it has."""
        return [
            np.maximum(np.fmax.reduce(own[:, rows]) - np.log(len(own)), 0) / LN_10
            for own in self.surprise.voices.values()
        ]

    def _alone(self, rows: Ints) -> Floats:
        """[row, feature]: the surprise of each value by itself."""
        for name, detector in self.detectors.items():
            if detector.by_feature:
                return np.nan_to_num(self.surprise.voices[name][:, rows].T)
        return self.base.points[rows] ** 2 / 2  # as if each feature were normal

    def explain(self, rows: Ints) -> Explanation:
        """Explain each row as its loudest detector sees it, unless a value is plainly out."""
        base = self.base
        points, features = base.points[rows], base.points.shape[1]
        centre, width = np.zeros(points.shape), np.ones(points.shape)
        blame = np.zeros((len(rows), features + self.categories))
        alone, loudest = self._alone(rows), np.nan_to_num(self.votes(rows), nan=-1).argmax(axis=0)
        blame[:, :features] = np.minimum(alone, PLAINLY_OUT + np.log1p(alone))
        causes = np.full(len(rows), "value", dtype=object)
        plain = (blame >= PLAINLY_OUT).any(axis=1)
        for number, (name, found) in enumerate(self.findings.items()):
            cause = self.detectors[name].cause
            chosen = np.flatnonzero((loudest == number) & (~plain | (cause == "category")))
            if not len(chosen):
                continue
            source = rows[chosen]
            causes[chosen] = "value" if cause == "combination" and features == 1 else cause
            if found.expected is not None:
                centre[chosen] = found.expected[source]
                gaps = np.abs(points[chosen] - centre[chosen]) * base.present[source]
                if found.spread is not None:
                    width[chosen] = found.spread[source]
                elif cause == "combination":  # near the expected point, and short of this one
                    width[chosen] = np.minimum(gaps.max(axis=1, keepdims=True) / (2 * RANGE), 1)
                blame[chosen, :features] = gaps / np.maximum(width[chosen], 1e-9)
            if found.blame is not None:
                blame[chosen] = 0
                columns = slice(features, None) if cause == "category" else slice(features)
                blame[chosen, columns] = found.blame[source]
        blame /= np.maximum(blame.max(axis=1, keepdims=True) * SHARE_OF_BLAME, 1e-9)
        floor = np.where(base.signed[rows], -np.inf, 0.0)
        expected = np.maximum(base.expected[rows] + centre * base.spread[rows], floor)
        reach = RANGE * width * base.spread[rows]
        low = np.maximum(expected - reach, floor)
        return Explanation(expected, low, expected + reach, blame, causes.tolist())


@dataclass(frozen=True)
class Verdicts:
    """What a scorer made of some events. Each part is worked out when it is first wanted."""

    evidence: list[Evidence]

    @cached_property
    def scores(self) -> Floats:
        """-log10 p; NaN while warming up, or with nothing to score."""
        return self._joined(lambda each: each.surprise.overall) / LN_10

    @cached_property
    def shifted(self) -> Bools:
        """Whether the key's level is plainly off, even if this event does not stand out."""
        return self._joined(Evidence.shifted)

    @cached_property
    def expected(self) -> Floats:
        """[event, feature]: the key's baseline."""
        return self._joined(lambda each: each.base.expected)

    @cached_property
    def spread(self) -> Floats:
        return self._joined(lambda each: each.base.spread)

    def detectors(self, rows: Ints) -> dict[str, Floats]:
        """Each detector's own score of these rows."""
        votes = self._gathered(rows, Evidence.votes)
        return dict(zip(self.evidence[0].detectors, votes, strict=True))

    def explain(self, rows: Ints) -> Explanation:
        expected, low, high, blame, cause = self._gathered(rows, Evidence.explain)
        return Explanation(expected, low, high, blame, cause.tolist())

    def _joined(self, part: Callable[[Evidence], Array]) -> Array:
        pieces = list(map(part, self.evidence))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _gathered(self, rows: Ints, ask: Callable[[Evidence, Ints], Iterable[Any]]) -> list[Array]:
        """Ask each piece of evidence about its own rows, and join the answers' columns."""
        answers, places, start = [], [], 0
        for evidence in self.evidence:
            stop = start + len(evidence.base.ages)
            inside = np.flatnonzero((rows >= start) & (rows < stop))
            if len(inside) or not len(rows):
                answers.append(ask(evidence, rows[inside] - start))
                places.append(inside)
            start = stop
        order = np.argsort(np.concatenate(places))
        return [np.concatenate(column)[order] for column in zip(*answers, strict=True)]
