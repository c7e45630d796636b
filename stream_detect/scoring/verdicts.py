"""Scores, and the reasons behind the few that become alerts."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stream_detect.arrays import Array, Floats, Ints
from stream_detect.detectors.base import Cause, Detector, Findings
from stream_detect.scoring.forecast import Forecast

RANGE = 3.0  # deviations on either side of the expected value
SHARE_OF_BLAME = 0.7  # of the worst field's, for another field to be named too
PLAINLY_OUT = 3.5  # the rarity at which a value needs no other explanation


class Explanation(NamedTuple):
    expected: Floats  # [row, feature]
    low: Floats
    high: Floats
    blame: Floats  # [row, feature then category]; 1 or more for the fields that drove the score
    cause: list[Cause]


class Evidence(NamedTuple):
    """What the forecast and the detectors made of consecutive events."""

    forecast: Forecast
    categories: int
    detectors: dict[str, Detector]
    findings: dict[str, Findings]
    rarities: dict[str, Floats]  # [channel, event] of each detector
    combined: Array  # of `combiner.COMBINED`
    scores: Floats

    def votes(self, rows: Ints) -> list[Floats]:
        """Each detector's score: that of its highest channel, allowing for how many it has."""
        return [
            np.maximum(np.fmax.reduce(own[:, rows]) - np.log10(len(own)), 0)
            for own in self.rarities.values()
        ]

    def _alone(self, rows: Ints) -> Floats:
        """[row, feature]: the rarity of each value by itself."""
        if "zscore" in self.rarities:
            return np.nan_to_num(self.rarities["zscore"][:, rows].T)
        squares: Floats = self.forecast.points[rows].astype(float) ** 2
        return squares / (2 * math.log(10))  # as if each feature were normal

    def explain(self, rows: Ints) -> Explanation:
        """Explain each row by the detector that rates it highest, unless a value is plainly out."""
        forecast = self.forecast
        points, features = forecast.points[rows], forecast.points.shape[1]
        values = forecast.values[rows]
        expected, spread = values["expected"], values["spread"]
        blame = np.zeros((len(rows), features + self.categories))
        alone, highest = self._alone(rows), np.nan_to_num(self.votes(rows), nan=-1).argmax(axis=0)
        blame[:, :features] = np.minimum(alone, PLAINLY_OUT + np.log1p(alone))
        causes = np.full(len(rows), "value", dtype=object)
        plain = (blame >= PLAINLY_OUT).any(axis=1)
        for number, (name, found) in enumerate(self.findings.items()):
            detector = self.detectors[name]
            cause = detector.cause
            chosen = np.flatnonzero((highest == number) & (~plain | (cause == "category")))
            if not len(chosen):
                continue
            source, unit = rows[chosen], forecast.units[rows[chosen]]
            causes[chosen] = "value" if cause == "combination" and features == 1 else cause
            if found.expected is not None:
                gaps = np.abs(points[chosen] - found.expected[source]) * forecast.present[source]
                width = np.ones(gaps.shape) if found.spread is None else found.spread[source]
                if found.spread is None and cause == "combination":  # short of this point
                    width *= np.minimum(gaps.max(axis=1, keepdims=True) / (2 * RANGE), 1)
                expected[chosen] = values["centre"][chosen] + found.expected[source] * unit
                spread[chosen] = width * unit
                blame[chosen, :features] = gaps / np.maximum(width, 1e-9)
            if detector.by_feature:
                blame[chosen, :features] = np.nan_to_num(self.rarities[name][:, source].T)
            elif found.blame is not None:
                blame[chosen] = 0
                columns = slice(features, None) if cause == "category" else slice(features)
                blame[chosen, columns] = found.blame[source]
        if features:
            gradual = values["trend"][np.arange(len(rows)), blame[:, :features].argmax(axis=1)]
            gradual &= np.isin(causes, ("value", "level")) & (self.combined["jump"][rows] < 1)
            causes[gradual] = "trend"
        blame /= np.maximum(blame.max(axis=1, keepdims=True) * SHARE_OF_BLAME, 1e-9)
        floor = np.where(values["signed"], -np.inf, 0.0)
        expected, reach = np.maximum(expected, floor), RANGE * spread
        low = np.maximum(expected - reach, floor)
        return Explanation(expected, low, expected + reach, blame, causes.tolist())


@dataclass(frozen=True)
class Verdicts:
    """What a scorer made of some events. Each part is worked out when it is first wanted."""

    evidence: list[Evidence]

    @cached_property
    def scores(self) -> Floats:
        """-log10 p; NaN while warming up, or with nothing to score."""
        return self._joined(lambda each: each.scores)

    @cached_property
    def combined(self) -> Array:
        return self._joined(lambda each: each.combined)

    @cached_property
    def events(self) -> Array:
        return self._joined(lambda each: each.forecast.events)

    @cached_property
    def expected(self) -> Floats:
        """[event, feature]: the key's normal at that time."""
        return self._joined(lambda each: each.forecast.values["expected"])

    @cached_property
    def spread(self) -> Floats:
        return self._joined(lambda each: each.forecast.values["spread"])

    @cached_property
    def adopted(self) -> Floats:
        """[event, feature]: the new normal where one is adopted, and otherwise NaN."""
        return self._joined(lambda each: each.forecast.values["adopted"])

    def detectors(self, rows: Ints) -> dict[str, Floats]:
        """Each detector's own score of these rows."""
        votes = self._gathered(rows, Evidence.votes)
        return dict(zip(self.evidence[0].detectors, votes, strict=True))

    def explain(self, rows: Ints) -> Explanation:
        expected, low, high, blame, cause = self._gathered(rows, Evidence.explain)
        return Explanation(expected, low, high, blame, cause.tolist())

    def _joined(self, part: Callable[[Evidence], Array]) -> Array:
        pieces = list(map(part, self.evidence))
        if len(pieces) == 1:
            return pieces[0]
        # As plain bytes, since numpy copies records one field at a time.
        kind = pieces[0].dtype
        return np.concatenate([each.view(f"V{kind.itemsize}") for each in pieces]).view(kind)

    def _gathered(self, rows: Ints, ask: Callable[[Evidence, Ints], Iterable[Any]]) -> list[Array]:
        """Ask each piece of evidence about its own rows, and join the answers' columns."""
        answers, places, start = [], [], 0
        for evidence in self.evidence:
            stop = start + len(evidence.scores)
            inside = np.flatnonzero((rows >= start) & (rows < stop))
            if len(inside) or not len(rows):
                answers.append(ask(evidence, rows[inside] - start))
                places.append(inside)
            start = stop
        order = np.argsort(np.concatenate(places))
        return [np.concatenate(column)[order] for column in zip(*answers, strict=True)]
