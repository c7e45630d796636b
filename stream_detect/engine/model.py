"""A monitor's scorer, fed with points: their times, their categories, and whether to learn."""

from itertools import pairwise

import numpy as np

from stream_detect.arrays import Bools, Floats, Hashes
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import DAY
from stream_detect.engine.keys.names import BYTES_PER_NAME
from stream_detect.engine.keys.retirement import FULL
from stream_detect.engine.points import Points
from stream_detect.engine.time.clock import EARLY
from stream_detect.engine.time.zones import local_times
from stream_detect.scoring import Scorer, Verdicts
from stream_detect.scoring.forecast import FULL_TRUST, UNKNOWN, Given
from stream_detect.scoring.inheritance import Inheritance
from stream_detect.scoring.scorer import NO_TIMES, Season
from stream_detect.scoring.seasons import DAY_BINS
from stream_detect.state import State

BYTES_TO_SPARE = 300  # for each key, for its name and a share of the open incidents
POINTS, BEGAN = range(2)  # how far the monitor has come; BEGAN counts from EARLY


class Model:
    def __init__(self, state: State, monitor: Monitor, timed: bool, secret: bytes | None) -> None:
        state.shared.declare("progress", (2,), np.int64)
        room = int(FULL * monitor.memory_bytes)
        season = Season(
            monitor.season_us != DAY, bool(monitor.season_us), room, BYTES_PER_NAME + BYTES_TO_SPARE
        )
        trailing = [(feature.period or 0) / DAY for feature in monitor.measures]
        widths, others = (len(monitor.measures), len(monitor.categories)), set(state.keys.arrays)
        self.scorer = Scorer(state, monitor.detectors, *widths, secret, season, trailing)
        self.heirs = Inheritance(state, state.keys.arrays.keys() - others)
        # The zone by whose clocks the seasonal profiles were learned, if there are any.
        self._zone = state.shared.declare_objects("zone")
        self._zone[0] = self._wanted_zone = monitor.timezone if monitor.is_seasonal else None
        self._state, self._monitor, self._timed = state, monitor, timed

    def score(
        self, points: Points, learn: Bools, faults: Floats, arrivals: dict[int, int]
    ) -> Verdicts:
        """`arrivals` has, by the row at which a key begins, the slot of one for it to copy."""
        given, evidence = self._given(points, learn)._replace(faults=faults), []
        for start, stop in pairwise(sorted({0, *arrivals, len(points)})):
            if start in arrivals:
                self.heirs.copy(int(points.slots[start]), arrivals[start])
            evidence += self.scorer.score(*Given._make(each[start:stop] for each in given)).evidence
        return Verdicts(evidence)

    def restored(self) -> None:
        self.scorer.restored()
        if self._zone[0] != self._wanted_zone:
            self._zone[0] = self._wanted_zone
            self.scorer.forget_seasons()

    def _given(self, points: Points, learn: Bools) -> Given:
        monitor, times, bins = self._monitor, NO_TIMES, NO_TIMES
        if self._timed:
            times = points.heard
        if self._timed and monitor.is_seasonal:
            middles = points.times - (monitor.window_us or 0) // 2
            bins = local_times(middles, monitor.zone) // (DAY // DAY_BINS)
            bins[points.times > points.heard] = UNKNOWN  # a clock that is not believed
        fields = points.values, self._categories(points)
        trust = FULL_TRUST if points.trust is None else points.trust
        return Given(points.slots, *fields, learn & self._learning(points), times, bins, trust)

    def _categories(self, points: Points) -> Hashes:
        hashes = np.empty((len(points), len(self._monitor.categories)), np.uint64)
        for column, path in enumerate(self._monitor.categories):
            assert points.batch is not None
            hashes[:, column] = points.batch.texts[path].hashes
        return hashes

    def _learning(self, points: Points) -> Bools:
        progress = self._state.shared["progress"][0]
        before = int(progress[POINTS])
        progress[POINTS] += len(points)
        if not progress[BEGAN] and points.clock[-1] > EARLY:
            progress[BEGAN] = points.clock[np.argmax(points.clock > EARLY)] - EARLY
        match self._monitor.learning_limit:
            case "count", count:
                return np.arange(before, before + len(points)) < count
            case "time", time:
                return points.times < time
            case "duration", length:
                learning: Bools = points.clock < progress[BEGAN] + EARLY + length
                return learning
        return np.full(len(points), not points.unfinished)
