"""The features of a window: each keeps one array of the table of open windows."""

import math
from abc import ABC, abstractmethod

import numpy as np

from stream_detect.arrays import Array, Floats, Ints, record
from stream_detect.compiled import kernel
from stream_detect.config.features import Feature
from stream_detect.config.monitor import Monitor
from stream_detect.config.quotients import counts_of_share
from stream_detect.engine.features import sketches
from stream_detect.engine.features.counters import Counters
from stream_detect.engine.features.filters import inputs, passes
from stream_detect.engine.points import Events
from stream_detect.engine.stored_rows import as_records, width
from stream_detect.state import State

SUMMARY = record(count="f8", total="f8", least="f8", most="f8")
RATE = record(increase="f8", seconds="f8")


class Aggregate(ABC):
    shape: tuple[int, ...]
    dtype: type = np.float64

    def __init__(self, state: State, name: str, feature: Feature) -> None:
        self._table, self._name, self._feature = state.tables["windows"], name, feature
        self._table.declare(name, self.shape, self.dtype)

    @property
    def _array(self) -> Array:
        return self._table[self._name]

    @abstractmethod
    def add(self, rows: Ints, events: Events) -> None:
        """Add each event to the open window in that row."""

    @abstractmethod
    def read(self, rows: Ints) -> Floats:
        """The feature of these windows; NaN where it has no meaning."""

    def readings(self, rows: Ints) -> dict[Feature, Floats]:
        """The feature, and any totals of which it is made."""
        return {self._feature: self.read(rows)}


class Summary(Aggregate):
    """Count, sum, mean, min or max."""

    shape = (width(SUMMARY),)

    @property
    def _summaries(self) -> Array:
        return as_records(self._array, SUMMARY)

    def add(self, rows: Ints, events: Events) -> None:
        _summarise(rows, inputs(self._feature, events.batch), self._summaries)

    def read(self, rows: Ints) -> Floats:
        counts, sums, least, most = self._array[rows].T
        match self._feature.function:
            case "count":
                return np.array(counts)
            case "sum":
                return np.array(sums)
            case "min" | "max" as end:
                return np.where(counts > 0, least if end == "min" else most, np.nan)
        return _ratio(sums, counts)


class Share(Summary):
    def add(self, rows: Ints, events: Events) -> None:
        assert self._feature.where
        _summarise(rows, passes(self._feature.where, events.batch).astype(float), self._summaries)

    def readings(self, rows: Ints) -> dict[Feature, Floats]:
        passed, every = counts_of_share(self._feature)
        counts = {passed: self._summaries["total"][rows], every: self._summaries["count"][rows]}
        return super().readings(rows) | counts


class Rate(Aggregate):
    """The increase per second of a key's counters, over the steps that ended in the window."""

    shape = (width(RATE),)

    def __init__(self, state: State, name: str, feature: Feature, monitor: Monitor) -> None:
        super().__init__(state, name, feature)
        self.counters = Counters(state, name, feature, monitor)
        self.increases = np.empty(0)  # by the events that were last added

    def add(self, rows: Ints, events: Events) -> None:
        steps = self.counters.take(events)
        self.increases = steps["increase"]
        add = _add_sums if self.counters.are_summed else _add_steps
        add(rows, steps, as_records(self._array, RATE))

    def read(self, rows: Ints) -> Floats:
        return np.maximum(_ratio(*self._array[rows].T), 0)


class Quantile(Aggregate):
    shape, dtype = sketches.HISTOGRAM_SHAPE, np.int64

    def add(self, rows: Ints, events: Events) -> None:
        sketches.add_to_histograms(rows, inputs(self._feature, events.batch), self._array)

    def read(self, rows: Ints) -> Floats:
        values = np.empty(len(rows))
        sketches.read_quantiles(rows, self._feature.quantile or 0.0, self._array, values)
        return values


class Distinct(Aggregate):
    shape, dtype = sketches.DISTINCT_SHAPE, np.int64

    def add(self, rows: Ints, events: Events) -> None:
        assert self._feature.field
        where = self._feature.where
        counted = passes(where, events.batch) if where else True
        hashes = events.batch.texts[self._feature.field].hashes * counted
        sketches.add_to_distinct(rows, hashes, self._array)

    def read(self, rows: Ints) -> Floats:
        return sketches.read_distinct(rows, self._array)


def aggregate(state: State, name: str, feature: Feature, monitor: Monitor) -> Aggregate:
    if feature.function == "rate":
        return Rate(state, name, feature, monitor)
    kinds: dict[str, type[Aggregate]]
    kinds = {"share": Share, "quantile": Quantile, "distinct": Distinct}
    return kinds.get(feature.function, Summary)(state, name, feature)


def _ratio(amounts: Floats, units: Floats) -> Floats:
    """NaN where there are no units."""
    with np.errstate(over="ignore", invalid="ignore"):
        return amounts / np.where(units > 0, units, np.nan)


@kernel
def _summarise(rows: Ints, values: Floats, summaries: Array) -> None:
    for event in range(len(rows)):
        summary, value = summaries[rows[event]], values[event]
        if not math.isnan(value):
            summary.least = min(summary.least, value) if summary.count else value
            summary.most = max(summary.most, value) if summary.count else value
            summary.count += 1
            summary.total += value


@kernel
def _add_steps(rows: Ints, steps: Array, rates: Array) -> None:
    for event in range(len(rows)):
        rates[rows[event]].increase += steps[event].increase
        rates[rows[event]].seconds += steps[event].seconds


@kernel
def _add_sums(rows: Ints, steps: Array, rates: Array) -> None:
    """The key's rate has held since its last one, but for a change that began a step ago."""
    for event in range(len(rows)):
        step, window = steps[event], rates[rows[event]]
        if not math.isnan(step.rate):
            window.seconds += step.elapsed
            further = min(max(step.seconds, step.elapsed), window.seconds) - step.elapsed
            window.increase += step.rate * step.elapsed + step.change * further
