"""A ratio's noise follows its denominator.

A window that is smaller than the key's usual one is trusted less: the scorer believes only as much
of its departure as would be equally surprising in a usual window. And no ratio between 0 and 1
alerts for what a few events could have done by chance.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.features import Feature
from stream_detect.config.monitor import Monitor
from stream_detect.config.quotients import Quotient, Sum
from stream_detect.config.units import SECOND
from stream_detect.state import State

MEMORY = 2048  # windows, for what is usual
RECENT = 16  # windows whose events may together prove what no single one does
GROWTH = 4.0  # times the usual size is the most that one window counts for
CLIP = 4.0  # deviations by which one window may pull at the scatter
LEAST_KNEE = 0.01  # of the usual size: below this, noise is taken to come from counting
LEAST_TRUST = 1e-6
BY_CHANCE = 3.0  # deviations of counting noise

USUAL = record(
    windows="f8",
    base="f8",  # these five are fading means over windows
    amount="f8",
    squared_base="f8",
    scatter="f8",  # of the amount, squared; and what counting alone would make of that
    counting="f8",
    recent_amount="f8",  # fading sums
    recent_base="f8",
)
# As many independent events as a window's, and the recent ones', amount to. NaN if not a share.
COUNTS = record(amount="f8", base="f8", recent_amount="f8", recent_base="f8")


class Basis(NamedTuple):
    """What one ratio rests on, in each of some windows."""

    quotient: Quotient
    counts: Array  # of COUNTS
    deviations: float  # within which a change is put down to chance

    def is_chance(self, rows: Ints, expected: Floats) -> Bools:
        usual = np.clip((expected - self.quotient.offset) / self.quotient.scale, 0, 1)
        chance = np.empty(len(rows), np.bool_)
        _by_chance(self.counts[rows], usual, self.deviations, chance)
        return chance


class Ratio:
    def __init__(self, state: State, name: str, quotient: Quotient, monitor: Monitor) -> None:
        self._keys, self._name, self._quotient = state.keys, f"{name}.usual", quotient
        state.keys.declare(self._name, (), USUAL)
        self._seconds = (monitor.window_us or 0) / SECOND
        alpha = monitor.fixed_alpha
        self._deviations = min(BY_CHANCE, -NormalDist().inv_cdf(alpha)) if alpha else BY_CHANCE

    def weigh(self, slots: Ints, terms: Mapping[Feature, Floats]) -> tuple[Floats, Basis]:
        """The trust in each of these closed windows, and what it rests on. It learns from them."""
        assert self._quotient.base
        amounts = self._total(self._quotient.amount, terms)
        bases = self._total(self._quotient.base, terms)
        trust, counts = np.ones(len(slots)), np.full(len(slots), np.nan, COUNTS)
        _weigh(slots, amounts, bases, self._keys[self._name], trust, counts)
        return trust, Basis(self._quotient, counts, self._deviations)

    def _total(self, factors: Sum, terms: Mapping[Feature, Floats]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            parts = [
                terms[term] * factor * (self._seconds if term.function == "rate" else 1)
                for term, factor in factors.items()
            ]
            return sum(parts[1:], parts[0])


@helper
def _divergence(share: float, usual: float) -> float:
    """Kullback and Leibler's, for each event."""
    hits = share * math.log(share / usual) if share > 0 else 0.0
    misses = (1 - share) * math.log((1 - share) / (1 - usual)) if share < 1 else 0.0
    return max(hits + misses, 0.0)


@helper
def _trust_in_share(share: float, usual: float, weight: float) -> float:
    """By bisection. A few events are far from normally distributed, so the root would not do."""
    wanted, low, high = weight * _divergence(share, usual), 0.0, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        if _divergence(usual + middle * (share - usual), usual) < wanted:
            low = middle
        else:
            high = middle
    return high if wanted > 1e-14 else math.sqrt(weight)


@kernel
def _weigh(
    slots: Ints, amounts: Floats, bases: Floats, keys: Array, trust: Floats, counts: Array
) -> None:
    for row in range(len(slots)):
        key, amount, base = keys[slots[row]], amounts[row], bases[row]
        if not (abs(amount) < 1e100 and 1e-100 < base < 1e100):
            continue
        key.recent_amount += amount - key.recent_amount / RECENT
        key.recent_base += base - key.recent_base / RECENT
        share = amount / base
        # The size of the window in which the typical event falls.
        size = key.squared_base / key.base if key.windows else base
        level = key.amount / key.base if key.windows else share
        is_share = 0 <= share <= 1 and 0 <= level <= 1
        dispersion = (key.scatter * key.windows + 1) / (key.counting * key.windows + 1)
        weight = min(base / size, 1.0)
        if is_share:
            # Beyond the knee, more events no longer make a window steadier.
            excess = min(max(dispersion - 1, 0.0), 1 / LEAST_KNEE)
            weight *= (1 + excess) / (1 + excess * weight)
            unit, found = min(dispersion, 1.0), counts[row]
            found.amount, found.base = amount / unit, base / unit
            found.recent_amount, found.recent_base = (
                key.recent_amount / unit,
                key.recent_base / unit,
            )
        believed = math.sqrt(weight)
        if weight < 1 and is_share:
            # Never more, or small windows without a failure would drag the normal down.
            margin = 0.5 / (key.base * key.windows + 1)
            usual = min(max(level, margin), 1 - margin)
            believed = min(believed, _trust_in_share(share, usual, weight))
        trust[row] = max(believed, LEAST_TRUST)
        _learn(key, share, min(base, GROWTH * size), level, dispersion, is_share)


@helper
def _learn(
    key: Record, share: float, base: float, level: float, dispersion: float, is_share: bool
) -> None:
    key.windows = min(key.windows + 1, MEMORY)
    pace, gap = 1 / key.windows, base * (share - level)
    if is_share:
        counting = base * level * (1 - level)
        reach = CLIP * math.sqrt(counting * dispersion) + 2
        gap = min(max(gap, -reach), reach)
        key.scatter += pace * (gap * gap - key.scatter)
        key.counting += pace * (counting - key.counting)
    key.base += pace * (base - key.base)
    key.squared_base += pace * (base * base - key.squared_base)
    key.amount += pace * (base * level + gap - key.amount)


@helper
def _surprise(amount: float, base: float, usual: float) -> float:
    """In deviations. Half an event of either kind is to be expected, whatever has been seen."""
    share, margin = min(max(amount / base, 0.0), 1.0), min(0.5 / base, 0.5)
    allowed = min(max(usual, margin), 1 - margin)
    if (share - allowed) * (share - usual) <= 0:
        return 0.0
    return math.sqrt(2 * base * _divergence(share, allowed))


@kernel
def _by_chance(counts: Array, usual: Floats, deviations: float, chance: Bools) -> None:
    for row in range(len(counts)):
        own = counts[row]
        chance[row] = (
            not math.isnan(own.base + usual[row])
            and _surprise(own.amount, own.base, usual[row]) < deviations
            and _surprise(own.recent_amount, own.recent_base, usual[row]) < deviations
        )
