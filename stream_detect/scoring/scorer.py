"""One monitor's path from values to scores."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stream_detect import detectors as registry
from stream_detect.arrays import Bools, Floats, Hashes, Ints
from stream_detect.detectors.base import OWN_MODEL_AFTER, SHARED_MODEL, Events, Layout
from stream_detect.detectors.steps import Steps
from stream_detect.first_run import FIRST_RUN
from stream_detect.scoring import baseline
from stream_detect.scoring.calibration import Calibration
from stream_detect.scoring.verdicts import LN_10, Evidence, Verdicts
from stream_detect.state import State

FIRST_REVIEW, REVIEW_EVERY = 64, 8192  # events; between them, the gap doubles


class Scorer:
    """Scores each event against its key's past, then learns from it."""

    def __init__(
        self,
        state: State,
        detectors: Sequence[registry.Choice] | None,
        features: int,
        categories: int,
        secret: bytes | None = None,
    ) -> None:
        self._state = state
        self._layout = layout = Layout(features, categories, secret)
        choices = detectors or registry.default_ensemble(layout)
        self._detectors = registry.build(choices, layout)
        FIRST_RUN.expect(choices, features, categories)
        state.keys.declare("model", (), np.int32)
        state.models.declare("taken", (), np.bool_)
        state.shared.declare("scored", (), np.int64)
        baseline.declare(state, features)
        for detector in self._detectors.values():
            detector.declare(state, layout)
        self._object_bytes = sum(each.object_bytes(layout) for each in self._detectors.values())
        self._calibration = Calibration(state, self._detectors, features)
        state.models.reserve(1)
        state.models["taken"][SHARED_MODEL] = True

    def score(self, slots: Ints, values: Floats, categories: Hashes, learn: Bools) -> Verdicts:
        """Score events in order. `slots` are their keys' rows in `state.keys`."""
        evidence: list[Evidence] = []
        start = 0
        while not evidence or start < len(slots):
            due = self._until_review()
            stop = start + due
            if stop < len(slots) and not learn[start:stop].all():
                stop = start + int(np.searchsorted(np.cumsum(learn[start:]), due)) + 1
            rows, steps = slice(start, stop), Steps()
            evidence.append(
                self.plan(steps, slots[rows], values[rows], categories[rows], learn[rows])
            )
            steps.run()
            learned = np.count_nonzero(learn[rows])
            self._state.shared["scored"][0] += learned
            if learned == due:
                self._promote()
            start = stop
        return Verdicts(evidence)

    def repeat(
        self, slots: Ints, values: Floats, categories: Hashes, learn: Bools
    ) -> Iterator[float]:
        """The last event's score, for whatever the caller has put in the arrays each time.

        For a few events this is much faster than `score`. `slots` may not change, and any other
        scoring ends the iterator's use.
        """
        while True:
            steps, due, scored = Steps(), self._until_review(), self._state.shared["scored"]
            surprise = self.plan(steps, slots, values, categories, learn).surprise.overall
            while (learned := sum(learn.tolist())) < due:
                steps.run()
                scored[0] += learned
                due -= learned
                yield surprise.item(-1) / LN_10
            yield self.score(slots, values, categories, learn).scores.item(-1)

    def _until_review(self) -> int:
        """The events to learn before keys are next promoted."""
        scored = int(self._state.shared["scored"][0])
        last_power_of_two = 2 ** scored.bit_length() // 2
        every = min(max(FIRST_REVIEW, last_power_of_two), REVIEW_EVERY)
        return every - scored % every

    def plan(
        self, steps: Steps, slots: Ints, values: Floats, categories: Hashes, learn: Bools
    ) -> Evidence:
        """Add the steps that score these events, between which no review may fall."""
        state = self._state
        base = baseline.plan(steps, state, slots, values, categories, learn)
        events = Events(
            slots,
            state.keys["model"][slots].astype(np.int64),
            values,
            base.points,
            base.expected,
            base.spread,
            base.present,
            categories,
            base.learned,
            base.usual,
            base.learned_usual,
            steps,
        )
        findings = {name: each.plan(state, events) for name, each in self._detectors.items()}
        surprise = self._calibration.plan(findings, events, base)
        return Evidence(base, self._layout.categories, self._detectors, findings, surprise)

    def _promote(self) -> None:
        """Give each key that has earned one a model of its own, starting from the shared one."""
        keys, models = self._state.keys, self._state.models
        ripe = np.flatnonzero((keys["age"] >= OWN_MODEL_AFTER) & (keys["model"] == SHARED_MODEL))
        if not len(ripe):
            return
        models.reserve(int(np.count_nonzero(models["taken"])) + len(ripe))
        rows = np.flatnonzero(~models["taken"])[: len(ripe)]
        for array in models.arrays.values():
            array[rows] = array[SHARED_MODEL]
        keys["model"][ripe] = rows

    def forget(self, slots: Ints) -> None:
        """Release these keys' models. The caller then clears their rows."""
        rows = self._state.keys["model"][slots].astype(np.int64)
        self._state.models.clear(rows[rows != SHARED_MODEL])

    def model_bytes(self, slots: Ints) -> Ints:
        """The memory that each key holds beyond its row in `state.keys`."""
        own: Bools = self._state.keys["model"][slots] != SHARED_MODEL
        return own.astype(np.int64) * (self._state.models.row_bytes + self._object_bytes)

    def warming(self, slots: Ints) -> Bools:
        """Whether each key's next event would go unscored."""
        return self._calibration.warming(self._state.keys["age"][slots])

    def describe(self, slot: int) -> dict[str, Any]:
        """What is known of one key, for a person."""
        keys = self._state.keys
        return {
            "events": int(keys["age"][slot]),
            "warming": bool(self.warming(np.array([slot]))[0]),
            "model": "shared" if keys["model"][slot] == SHARED_MODEL else "own",
            "features": baseline.describe(self._state, slot),
        }

    def flush(self) -> None:
        """Bring the state up to date, before a snapshot."""
        for detector in self._detectors.values():
            detector.flush(self._state, self._layout)

    def restored(self) -> None:
        """Take up a state whose tables have just been filled from a snapshot."""
        for detector in self._detectors.values():
            detector.restored(self._state, self._layout)
