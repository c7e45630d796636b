"""Scores, and the reasons behind the few that become alerts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Bools, Floats, Ints
from stream_detect.detectors.base import Cause, Findings
from stream_detect.scoring.baseline import Standardised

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
    findings: dict[str, Findings]
    causes: dict[str, Cause]
    alone: Floats | None  # [feature, event]: the surprise of each value by itself

    def explain(self, rows: Ints, loudest: Ints) -> Explanation:
        """Explain each row as its loudest detector sees it, unless a value is plainly out."""
        base = self.base
        points, features = base.points[rows], base.points.shape[1]
        centre, width = np.zeros(points.shape), np.ones(points.shape)
        blame = np.zeros((len(rows), features + self.categories))
        # Without calibrated features, take each one for normal.
        alone = points**2 / 2 if self.alone is None else np.nan_to_num(self.alone[:, rows].T)
        blame[:, :features] = np.minimum(alone, PLAINLY_OUT + np.log1p(alone))
        causes = np.full(len(rows), "value", dtype=object)
        plain = (blame >= PLAINLY_OUT).any(axis=1)
        for number, (name, found) in enumerate(self.findings.items()):
            cause = self.causes[name]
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
    """What a scorer made of some events."""

    scores: Floats  # -log10 p; NaN while warming up, or with nothing to score
    detectors: dict[str, Floats]  # the same for each detector alone
    shifted: Bools  # the key's level is plainly off, whether or not this event stands out
    evidence: list[Evidence]

    @cached_property
    def expected(self) -> Floats:
        """[event, feature]: the key's baseline. Joined on demand, as few callers want it."""
        return _joined([each.base.expected for each in self.evidence])

    @cached_property
    def spread(self) -> Floats:
        return _joined([each.base.spread for each in self.evidence])

    @staticmethod
    def join(pieces: "list[Verdicts]") -> "Verdicts":
        if len(pieces) == 1:
            return pieces[0]
        return Verdicts(
            np.concatenate([piece.scores for piece in pieces]),
            {
                name: np.concatenate([piece.detectors[name] for piece in pieces])
                for name in pieces[0].detectors
            },
            np.concatenate([piece.shifted for piece in pieces]),
            [evidence for piece in pieces for evidence in piece.evidence],
        )

    def explain(self, rows: Ints) -> Explanation:
        votes = np.nan_to_num([scores[rows] for scores in self.detectors.values()], nan=-1)
        loudest = votes.argmax(axis=0)
        parts, places, start = [], [], 0
        for evidence in self.evidence:
            stop = start + len(evidence.base.ages)
            inside = np.flatnonzero((rows >= start) & (rows < stop))
            if len(inside) or not len(rows):
                parts.append(evidence.explain(rows[inside] - start, loudest[inside]))
                places.append(inside)
            start = stop
        order = np.argsort(np.concatenate(places))
        expected, low, high, blame, cause = (
            np.concatenate(column)[order] for column in zip(*parts, strict=True)
        )
        return Explanation(expected, low, high, blame, cause.tolist())


def _joined(pieces: list[Floats]) -> Floats:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
