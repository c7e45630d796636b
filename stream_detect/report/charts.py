"""Where a chart's lines go. The templates make SVG of that, and the style sheet colours it.

A drawing is twice the size at which it is shown, so whole numbers are precise enough.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints
from stream_detect.config.units import DAY, HOUR, MINUTE, SECOND
from stream_detect.report import formats, traces
from stream_detect.report.summary import MonitorSummary
from stream_detect.report.timeline import Timeline

TIME_STEPS = [
    *(count * SECOND for count in (1, 2, 5, 10, 15, 30)),
    *(count * MINUTE for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 7, 14, 28, 91, 364)),
]
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Scale:
    """Maps the values from `low` to `high` onto the pixels from `first` to `last`."""

    low: float
    high: float
    first: float
    last: float

    @classmethod
    def around(cls, values: Floats, first: float, last: float) -> "Scale":
        finite = values[np.isfinite(values)].clip(-1e300, 1e300)
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        margin = max((high - low) * 0.06, abs(low) * 1e-12) if high > low else abs(low) * 0.1 or 1
        return cls(low - margin, high + margin, first, last)

    def __call__(self, values: Array | float) -> Ints:
        share = (np.clip(values, self.low, self.high) - self.low) / (self.high - self.low)
        return np.asarray(np.rint(self.first + share * (self.last - self.first)), np.int64)

    def ticks(self, most: int) -> Ticks:
        least = max((self.high - self.low) / most, 1e-300)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * times for times in (1, 2, 5, 10, 20) if power * times >= least)
        return [(value, formats.number(value, step)) for value in self.multiples(step)]

    def time_ticks(self, most: int) -> Ticks:
        least = (self.high - self.low) / most
        step = next((each for each in TIME_STEPS if each >= least), int(least))
        form = "%H:%M:%S" if step < MINUTE else "%H:%M" if step < DAY else "%Y-%m-%d"
        return [
            (at, formats.moment(int(at), True, "%Y-%m-%d" if at % DAY == 0 else form))
            for at in self.multiples(step)
        ]

    def multiples(self, step: float) -> list[float]:
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [count * step for count in counts]


class Chart(NamedTuple):
    x: Scale
    y: Scale
    across: Ticks
    up: Ticks
    paths: list[tuple[str, str]]  # each one's class and outline
    incidents: list[tuple[int, int]]  # each one's left edge and width


def track(timeline: Timeline) -> tuple[Scale, Ticks]:
    """The timeline of pages, in hundredths of a per cent."""
    entries = timeline.entries()
    axes = [summary.axis for summary in timeline.summaries.values() if summary.axis]
    start = min([entries[0].start, *(axis.start for axis in axes)])
    end = max([entries[-1].start, start + 1, *(axis.end for axis in axes)])
    scale = Scale(start, end, 0, 10_000)
    return scale, scale.time_ticks(5) if entries[0].firing["time"] else scale.ticks(5)


def series(summary: MonitorSummary, key: str, feature: str) -> Chart:
    """One feature of one key: its range in each bucket, over its normal band."""
    axis, trace = summary.axis, summary.traces.by_key[key]
    assert axis is not None
    planes = summary.traces.planes[trace, :, :, summary.monitor.feature_names.index(feature)]
    least, greatest = -planes[:, traces.LEAST], planes[:, traces.GREATEST]
    low, high = -planes[:, traces.BAND_LOW], planes[:, traces.BAND_HIGH]
    if not (least < 0).any():
        low = np.maximum(low, 0)
    banded = np.isfinite(low) & np.isfinite(high)
    # A young key's band may be very wide, so only the usual band has a say in the scale.
    usual = [np.median(edge[banded]) for edge in (low, high) if banded.any()]
    y = Scale.around(np.concatenate([least, greatest, usual]), 236, 40)
    x = Scale(axis.start, max(axis.end, axis.start + 1), 130, 1970)
    width = 1 << axis.shift
    edges, middles = axis.starts(), x(axis.starts() + (width - 1) / 2)
    incidents = []
    for run in _runs(summary.traces.incidents[trace] == 1, gap=1):
        left, right = int(x(edges[run[0]])), int(x(edges[run[-1]] + width))
        incidents.append((left, max(right - left, 8)))
    paths = [
        ("band", _ribbon(middles, y, low, high, banded)),
        ("value", _ribbon(middles, y, least, greatest, np.isfinite(least))),
    ]
    for flagged in (-planes[:, traces.LEAST_FLAGGED], planes[:, traces.GREATEST_FLAGGED]):
        marked = np.isfinite(flagged)
        paths.append(("flagged", _dots(middles[marked], y(flagged[marked]))))
    across = x.time_ticks(9) if summary.timed else x.ticks(8)
    return Chart(x, y, across, y.ticks(4), paths, incidents)


def scatter(summary: MonitorSummary) -> tuple[str, str, Chart]:
    """The two features most often at fault, or a lone one and the score, with their names."""
    names, samples = summary.monitor.feature_names, (summary.ordinary, summary.outliers)
    pair = sorted(range(len(names)), key=lambda each: -summary.blamed[names[each]])
    pair = [*pair, len(names)][:2]
    points = []
    for sample in samples:
        # Keys differ in level and spread, so their raw values would not share one picture.
        features = sample.deviations if summary.has_many_keys else sample.values
        own = np.column_stack([features, sample.scores])[:, pair]
        points.append(own[np.isfinite(own).all(axis=1)])
    every = np.concatenate(points)
    x, y = Scale.around(every[:, 0], 130, 950), Scale.around(every[:, 1], 560, 50)
    paths = [
        (kind, _dots(x(own[:, 0]), y(own[:, 1])))
        for kind, own in zip(("ordinary", "flagged"), points, strict=True)
    ]
    across, up = ([*names, "score"][each] for each in pair)
    return across, up, Chart(x, y, x.ticks(6), y.ticks(6), paths, [])


def _runs(present: Bools, gap: int | None = None) -> list[Ints]:
    """The buckets that hold data, split where there is more than the usual gap between them."""
    buckets = np.flatnonzero(present)
    if len(buckets) < 2:
        return [buckets] if len(buckets) else []
    steps = np.diff(buckets)
    return np.split(buckets, np.flatnonzero(steps > (gap or 4 * np.median(steps))) + 1)


def _ribbon(xs: Ints, y: Scale, low: Floats, high: Floats, present: Bools) -> str:
    """The area between two lines. Where they are the same line, its stroke still shows."""
    shapes = []
    for run in _runs(present):
        back = run[::-1]
        points = np.column_stack([xs[np.r_[run, back]], y(np.r_[high[run], low[back]])]).tolist()
        moves = " ".join(f"{b[0] - a[0]} {b[1] - a[1]}" for a, b in pairwise(points))
        shapes.append(f"M{points[0][0]} {points[0][1]}l{moves.replace(' -', '-')}z")
    return "".join(shapes)


def _dots(xs: Ints, ys: Ints) -> str:
    """Each dot is a line of no length with round caps."""
    dots = sorted(set(zip(xs.tolist(), ys.tolist(), strict=True)))
    return "".join(f"M{x} {y}h0" for x, y in dots)
