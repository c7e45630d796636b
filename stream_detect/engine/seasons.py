"""Seasons: a key's level and spread for each few minutes, or bin, of the local day or week.

The scorer sees only how many spreads a value lies from its level. A time of day that has not been
learned yet gives a missing value, so nothing is flagged merely for being the first morning.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints
from stream_detect.compiled import helper, kernel
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import MINUTE
from stream_detect.engine.index import Index
from stream_detect.engine.points import Points
from stream_detect.engine.zones import local_times
from stream_detect.state import State, Table

EVENT_BIN = 15 * MINUTE
WINDOW_BIN = 5 * MINUTE  # at least; windows come regularly, so they can fill finer bins
TRIAL_POINTS = 8  # a profile is large, so a key gets one only after this many points
ROOT_SHIFT = 0.375  # twice the root of a Poisson count plus this has variance 1 (Anscombe)
# A count's residual is a whole number of steps. The scorer takes one step as ordinary, so a
# stretch of zeros cannot make the next single event look extreme.
STEPS_PER_SPREAD = 2
LEARNING_RATE = 0.2  # the least weight of the latest day or week
CLIP = 3.5  # spreads; a fault teaches no more than a value this far out
DORMANT_LEVEL, LIVELY_LEVEL = 2.0, 4.0  # as roots: counts of about 0.6 and 3.6
# A bin's spread leans on that of its tier, the bins with about the same level, and a tier's leans
# on the key's usual spread.
TIERS = 16  # doublings of the level
PRIOR_WEIGHT = 8.0  # values
POOLED_NEEDED = 16.0  # values behind the usual spread before anything is scored
POOLED_MEMORY = 2000.0
PEAK_FADING = 0.9998  # per bin
STILL_SPREAD = 0.005  # of the level, for a value that has always been exactly as expected
# Outliers in a run, net of ordinary values among them, after which the whole profile moves.
# It is fewer than the scorer needs to move its baseline, or each would undo the other's move.
SHIFT_AFTER = 300

LEVEL, VARIANCE, VALUES, DEGREES = range(4)  # a bin or tier; DEGREES is the evidence for VARIANCE
# A feature's summary: the visit to the current bin, which is folded in when it ends, and the
# usual variance over all bins, per unit of `_scale`.
COUNT, MEAN, SQUARES, POOLED, POOLED_DEGREES, SIZE, PEAK, VISITS = range(8)
SHIFT, RUN, RUN_COUNT, RUN_TOTAL = range(8, 12)  # SHIFT is added to every bin's level


class Adjustment(NamedTuple):
    """How points were adjusted, so that what the scorer expected can be put in users' units."""

    levels: Floats
    spreads: Floats
    rooted: Bools  # by feature

    def undo(self, residuals: Floats, rows: Ints | slice) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            values = self.levels[rows] + self.spreads[rows] * residuals
            counts = np.maximum(np.maximum(values / 2, 0) ** 2 - ROOT_SHIFT, 0)
        return np.where(self.rooted, counts, values)


class Seasons:
    def __init__(self, state: State, monitor: Monitor) -> None:
        assert monitor.season_us
        self._keys, self._zone = state.keys, monitor.zone
        self._window = monitor.window_us or 0
        self._width = self._window or EVENT_BIN
        while self._width < WINDOW_BIN or monitor.season_us % self._width:
            self._width += self._window
        self._rooted = np.array([feature.is_count for feature in monitor.measures])
        self._table = state.tables["seasons"] = Table()
        self._index = Index(self._table)
        self._table.declare("bins", (len(self._rooted), monitor.season_us // self._width, 4))
        self._table.declare("tiers", (len(self._rooted), TIERS, 4))
        self._table.declare("summaries", (len(self._rooted), RUN_TOTAL + 1))
        self._table.declare("visiting", (), np.int64)  # the current bin, counted from 1970
        state.keys.declare("season_trial", (), np.uint8)

    def adjust(self, points: Points, learn: Bools) -> tuple[Floats, Adjustment]:
        """The points' residuals, each by what was known before its bin's current visit."""
        values = points.values.copy()
        values[:, self._rooted] = 2 * np.sqrt(values[:, self._rooted] + ROOT_SHIFT)
        profiles = np.empty(len(points), np.int64)
        _admit(points.slots, self._keys["season_trial"], profiles)
        admitted = profiles == 0
        profiles[admitted], _ = self._index.find(self._keys["hash"][points.slots[admitted]])
        bins = local_times(points.times - self._window // 2, self._zone) // self._width
        learn = learn & (points.times <= points.heard)
        levels, spreads = np.full((2, *values.shape), np.nan)
        arrays = (self._table[name] for name in ("bins", "tiers", "summaries", "visiting"))
        _adjust(profiles, bins, values, learn, self._rooted, *arrays, levels, spreads)  # type: ignore[call-arg]
        spreads[:, self._rooted] /= STEPS_PER_SPREAD
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = (values - levels) / spreads
        residuals[:, self._rooted] = residuals[:, self._rooted].round()
        return residuals, Adjustment(levels, spreads, self._rooted)

    def _profiles(self, slots: Ints) -> Ints:
        admitted = slots[self._keys["season_trial"][slots] > TRIAL_POINTS]
        return self._index.find(self._keys["hash"][admitted])[0]

    def learned(self, slot: int) -> float:
        """The share of the season's bins for which the key has a level."""
        bins = self._table["bins"][self._profiles(np.array([slot]))]
        return float((bins[..., VALUES] > 0).mean()) if len(bins) else 0.0

    def bytes(self, slots: Ints) -> Ints:
        sizes: Ints = (self._keys["season_trial"][slots] > TRIAL_POINTS) * self._table.row_bytes
        return sizes

    def forget(self, slots: Ints) -> None:
        self._index.release(self._profiles(slots))

    def restored(self) -> None:
        self._index.rebuild()


@kernel
def _admit(slots: Ints, trials: Array, profiles: Ints) -> None:
    """Marks with 0 the points whose key has a profile, and the others with -1."""
    for row in range(len(slots)):
        trials[slots[row]] = min(trials[slots[row]], TRIAL_POINTS) + 1
        profiles[row] = 0 if trials[slots[row]] > TRIAL_POINTS else -1


@kernel
def _adjust(
    profiles: Ints,
    times: Ints,
    values: Floats,
    learn: Bools,
    rooted: Bools,
    bins: Floats,
    tiers: Floats,
    summaries: Floats,
    visiting: Ints,
    levels: Floats,
    spreads: Floats,
) -> None:
    for row in range(len(profiles)):
        profile, time = profiles[row], times[row]
        if profile < 0:
            continue
        # A straggler from the bin before is scored, but does not end the visit.
        moves = learn[row] and time != visiting[profile] and time != visiting[profile] - 1
        for feature in range(values.shape[1]):
            summary, own = summaries[profile, feature], bins[profile, feature]
            if moves and summary[COUNT]:
                _fold(
                    own[visiting[profile] % len(own)],
                    tiers[profile, feature],
                    summary,
                    rooted[feature],
                )
            known, value = own[time % len(own)], values[row, feature] - summary[SHIFT]
            if known[VALUES] and summary[POOLED_DEGREES] >= POOLED_NEEDED:
                level = known[LEVEL]
                spread = _spread(known, tiers[profile, feature], summary, rooted[feature])
                levels[row, feature], spreads[row, feature] = level + summary[SHIFT], spread
                # A night of zeros would teach the scorer a calm that the morning then breaks.
                if abs(value - level) < CLIP * spread and _is_dormant(
                    known, summary, rooted[feature]
                ):
                    values[row, feature] = math.nan
                if learn[row] and math.isfinite(value):
                    _follow_run(summary, value - level, spread)
                    value = min(max(value, level - CLIP * spread), level + CLIP * spread)
            if learn[row] and (moves or time == visiting[profile]) and abs(value) < 1e150:
                summary[COUNT] += 1
                step = value - summary[MEAN]
                summary[MEAN] += step / summary[COUNT]
                summary[SQUARES] += step * (value - summary[MEAN])
        if moves:
            visiting[profile] = time


@helper
def _follow_run(summary: Floats, gap: float, spread: float) -> None:
    """Take a lasting change of level as the new normal at every time of day."""
    summary[RUN] += 1 if abs(gap) > CLIP * spread else -1
    summary[RUN_COUNT] += 1
    summary[RUN_TOTAL] += gap
    if summary[RUN] >= SHIFT_AFTER:
        summary[SHIFT] += summary[RUN_TOTAL] / summary[RUN_COUNT]
    if not 0 < summary[RUN] < SHIFT_AFTER:
        summary[RUN], summary[RUN_COUNT], summary[RUN_TOTAL] = 0.0, 0.0, 0.0


@helper
def _is_dormant(known: Floats, summary: Floats, rooted: bool) -> bool:
    """Whether next to nothing happens in this bin, for a key that is livelier at other times."""
    if rooted:
        return bool(known[LEVEL] < DORMANT_LEVEL and summary[PEAK] > LIVELY_LEVEL)
    return bool(known[DEGREES] and not known[VARIANCE] and summary[POOLED])


@helper
def _size(known: Floats, summary: Floats) -> float:
    return float(abs(known[LEVEL]) + summary[SIZE] / 16 + 1e-100)


@helper
def _tier(known: Floats, summary: Floats) -> int:
    return math.floor(math.log2(_size(known, summary))) % TIERS


@helper
def _scale(known: Floats, summary: Floats, rooted: bool) -> float:
    """How variance is taken to grow with the level, until a tier has shown its own."""
    return 1.0 if rooted else float(_size(known, summary) + summary[SIZE])


@helper
def _blend(row: Floats, prior: float) -> float:
    """A bin's or a tier's variance, which leans on the prior while it has little evidence."""
    if row[DEGREES] >= PRIOR_WEIGHT and row[VARIANCE]:
        prior = min(prior, 3 * row[VARIANCE])  # a calm hour among lively ones
    own = row[DEGREES] / (row[DEGREES] + PRIOR_WEIGHT)
    return float(own * row[VARIANCE] + (1 - own) * prior)


@helper
def _spread(known: Floats, tiers: Floats, summary: Floats, rooted: bool) -> float:
    prior = _blend(tiers[_tier(known, summary)], summary[POOLED] * _scale(known, summary, rooted))
    variance = max(_blend(known, prior), 1.0 if rooted else 0.0)
    spread = math.sqrt(variance * (1 + 1 / known[VALUES]))  # the level is itself an estimate
    size = max(abs(known[LEVEL]), summary[SIZE])
    return spread if spread > 1e-14 * size else float(STILL_SPREAD * size or 0.5)


@helper
def _fold(known: Floats, tiers: Floats, summary: Floats, rooted: bool) -> None:
    """End the visit to a bin: learn its values, and how far they lay from the level."""
    count, shift = summary[COUNT], summary[MEAN] - known[LEVEL]
    degrees, squares = count - 1, summary[SQUARES]
    if known[VALUES]:
        degrees, squares = count, (squares + count * shift**2) / (1 + 1 / known[VALUES])
    summary[COUNT], summary[MEAN], summary[SQUARES] = 0.0, 0.0, 0.0
    known[VALUES] += count
    known[LEVEL] += shift * max(count / known[VALUES], LEARNING_RATE)
    summary[VISITS] = min(summary[VISITS] + 1, POOLED_MEMORY)
    summary[SIZE] += (abs(known[LEVEL]) - summary[SIZE]) / summary[VISITS]
    summary[PEAK] = max(known[LEVEL], summary[PEAK] * PEAK_FADING)
    if not degrees:
        return
    variance, weight = squares / degrees, min(degrees, PRIOR_WEIGHT)
    known[DEGREES] += degrees
    rate = max(degrees / known[DEGREES], LEARNING_RATE * weight / PRIOR_WEIGHT)
    known[VARIANCE] += (variance - known[VARIANCE]) * rate
    tier = tiers[_tier(known, summary)]
    tier[DEGREES] = min(tier[DEGREES] + weight, POOLED_MEMORY)
    tier[VARIANCE] += (variance - tier[VARIANCE]) * weight / tier[DEGREES]
    summary[POOLED_DEGREES] = min(summary[POOLED_DEGREES] + weight, POOLED_MEMORY)
    usual = variance / _scale(known, summary, rooted)
    summary[POOLED] += (usual - summary[POOLED]) * weight / summary[POOLED_DEGREES]
