"""Detectors' raw scores to one p-value that holds for every key.

Detectors of single events pass through three histograms: one per detector makes them comparable,
one per key keeps a noisy key from blunting a quiet one, and one per band of key ages makes the
result exact. Each detector of sequences has one histogram per band, and a fixed share of alpha.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Bools, Floats, Ints
from stream_detect.detectors.base import OWN_MODEL_AFTER, Detector, Events, Findings
from stream_detect.scoring import head_start
from stream_detect.scoring.baseline import Standardised
from stream_detect.scoring.histograms import (
    AGE_BANDS,
    HABIT_COLUMNS,
    KINDS,
    NEXT_FIT,
    OLDER,
    add_sequences,
    rate_points,
    size,
)
from stream_detect.state import State

RAW_BINS, KEY_BINS, FINAL_BINS = 1024, 128, 512
BANDS = len(AGE_BANDS) + 1


class Surprise(NamedTuple):
    """-ln p of each event."""

    overall: Floats
    voices: dict[str, Floats]  # [voice, event] of each detector


class Calibration:
    """Gives each detector a voice, or one per feature, and pools the voices."""

    def __init__(self, state: State, detectors: Mapping[str, Detector], features: int) -> None:
        self._state = state
        self._voices: dict[str, slice] = {}
        weights: list[float] = []
        ceilings: list[float] = []
        for name, detector in sorted(detectors.items(), key=lambda item: item[1].share > 0):
            count = features if detector.by_feature else 1
            self._voices[name] = slice(len(weights), len(weights) + count)
            weights += [_weight(detector, features)] * count
            ceilings += [detector.ceiling] * count
        sequences = [detector for detector in detectors.values() if detector.share]
        self._points = points = len(weights) - len(sequences)
        self._handicaps = np.log(max(weights[:points], default=1) / np.array(weights[:points]))
        self._ceilings = np.array(ceilings)
        shares = np.array([detector.share for detector in sequences])
        self._shares = shares if points else shares / shares.sum()
        self._records = np.array([detector.records for detector in sequences])
        self._warm_up = min((detector.warm_up for detector in sequences), default=0)

        state.keys.declare("habits", (len(HABIT_COLUMNS),), np.float32)
        state.models.declare("key_histogram", (size(KEY_BINS),), np.float32)
        shared = state.shared
        shared.declare("raw_histograms", (len(KINDS), points, size(RAW_BINS)), np.float32)
        shared.declare("kind_totals", (len(KINDS),))
        shared.declare("final_histograms", (BANDS, size(FINAL_BINS)), np.float32)
        shared.declare("sequence_histograms", (len(sequences), BANDS, size(FINAL_BINS)), np.float32)
        shared.declare("band_debts", (BANDS,))
        shared.declare("crowds", (32,))
        shared.declare("head_start", (len(head_start.COLUMNS),))

    def plan(
        self, findings: Mapping[str, Findings], events: Events, base: Standardised
    ) -> Surprise:
        """Rate each event, then count it. This comes last: it clears `events.learn` for faults."""
        voices = np.empty((self._points + len(self._shares), len(events)))
        overall = events.unscored()
        raws = [np.atleast_2d(findings[name].raw) for name in self._voices]
        events.steps.add(partial(np.concatenate, raws, out=voices))
        if self._points:
            self._plan_points(events, base, voices[: self._points], overall)
        if len(self._shares):
            self._plan_sequences(events, base, voices[self._points :], overall)
        return Surprise(overall, {name: voices[self._voices[name]] for name in findings})

    def _plan_points(
        self, events: Events, base: Standardised, voices: Floats, overall: Floats
    ) -> None:
        state, shared = self._state, self._state.shared
        events.steps.add(
            rate_points,
            shared["raw_histograms"][0],
            shared["kind_totals"][0],
            state.models["key_histogram"],
            shared["final_histograms"][0],
            state.keys["habits"],
            shared["band_debts"][0],
            shared["crowds"][0],
            self._handicaps,
            self._ceilings,
            voices,
            events.slots,
            events.models,
            base.points,
            base.ages,
            base.stepped,
            events.learn,
            np.empty(self._points),
            overall,
        )

    def _plan_sequences(
        self, events: Events, base: Standardised, voices: Floats, overall: Floats
    ) -> None:
        state, steps, shares = self._state, events.steps, self._shares
        known, trusted = state.shared["head_start"][0], steps.filled(voices.shape, 0)
        if known[head_start.SEEN] < head_start.LASTS:
            series = events.points.shape[1] * max(int(state.models["taken"].sum()) - 1, 1)
            steps.add(
                head_start.trust,
                known,
                series,
                shares,
                self._records,
                voices,
                base.points,
                events.learn,
                trusted,
            )
        histograms = state.shared["sequence_histograms"][0]
        steps.add(
            add_sequences,
            histograms,
            shares,
            voices,
            trusted,
            not self._points,
            base.ages,
            events.learn,
            overall,
        )

    def warming(self, ages: Ints) -> Bools:
        """Whether a key of each age would get no score. It must agree with `rate_points`."""
        if not self._points:
            return ages < OWN_MODEL_AFTER + self._warm_up
        bands = np.searchsorted(AGE_BANDS, ages, side="right")
        shared, older = self._state.shared, bands >= OLDER
        new, young, old, _ = shared["raw_histograms"][0, :, :, NEXT_FIT].max(axis=1)
        fitted = young + older * old + (ages == 0) * new
        banded = np.cumsum(shared["final_histograms"][0, :, NEXT_FIT])[bands] > 0
        result: Bools = (fitted == 0) | ~(older | banded)
        return result


def _weight(detector: Detector, features: int) -> float:
    """Of each of its voices. The fewer the features, the less their combinations can add."""
    if detector.by_feature:
        return max(detector.weight, 1 / features) / features
    return detector.weight / (16 if features == 1 and detector.cause == "combination" else 1)
