"""The features of a monitor without a window."""

from collections import defaultdict

import numpy as np

from stream_detect.arrays import Floats, Ints
from stream_detect.config.features import Feature
from stream_detect.config.monitor import Monitor
from stream_detect.engine.features.bucket_quantiles import BucketQuantiles
from stream_detect.engine.features.counters import Counters
from stream_detect.engine.features.velocity import EventFeature
from stream_detect.engine.points import Events
from stream_detect.state import State


class EventFeatures:
    def __init__(self, state: State, monitor: Monitor) -> None:
        self._width = len(monitor.measures)
        self._plain: dict[int, Counters | EventFeature] = {}  # by column
        by_histogram: dict[object, dict[int, Feature]] = defaultdict(dict)
        for column, feature in enumerate(monitor.measures):
            if feature.function == "rate":
                self._plain[column] = Counters(state, f"feature{column}", feature, monitor)
            elif feature.reads_text:
                by_histogram[feature.field, feature.where][column] = feature
            else:
                self._plain[column] = EventFeature(state.keys, f"feature{column}", feature)
        self._histograms = [BucketQuantiles(state.keys, each) for each in by_histogram.values()]
        self._counters = [each for each in self._plain.values() if isinstance(each, Counters)]
        self._has_only_quantiles = not (self._plain or monitor.categories)

    def measure(self, events: Events) -> tuple[Events, Floats]:
        """The events to score, and their values as [event, feature]."""
        values = np.empty((len(events.slots), self._width))
        for column, feature in self._plain.items():
            values[:, column] = feature.values(events)
        parts = [each.fill(events, values) for each in self._histograms]
        # Most of Prometheus's buckets only wait for the rest of their scrape.
        if self._has_only_quantiles and (is_part := np.logical_and.reduce(parts)).any():
            rows = np.flatnonzero(~is_part)
            return events.take(rows), values.take(rows, axis=0)
        return events, values

    def bytes(self, slots: Ints) -> Ints:
        """What each key holds beyond its row."""
        return sum((each.bytes(slots) for each in self._counters), np.zeros_like(slots))

    def forget(self, slots: Ints) -> None:
        for each in self._counters:
            each.forget(slots)

    def restored(self) -> None:
        for each in self._counters:
            each.restored()
