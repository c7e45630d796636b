"""Verifying `keyed_by`. If it is wrong, a key has a model and false windows in each partition."""

import logging
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from stream_detect.engine.keys import key_hashes
from stream_detect.errors import UserError
from stream_detect.events.batch import Batch, concat
from stream_detect.events.decoder import Decoder
from stream_detect.events.registry import RegistryUnavailable
from stream_detect.kafka.sampling import newest_records
from stream_detect.kafka.topics import Cluster, Layout
from stream_detect.wording import listing

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 15, 600
# Up to this many are somebody's test records, or one odd producer: no reason to stop alerting.
TOLERATED_STRAYS, TOLERATED_SHARE = 20, 0.1
RECENT_US, FEWEST_JUDGED = 3_600_000_000, 1000


class Spread(NamedTuple):
    repeats: int  # events beyond their key's first
    strays: int  # those outside the partition that has most of their key's


def spread(events: Batch, fields: list[str]) -> Spread:
    # Producers send events that have no key to any partition.
    keyed = np.all([events.texts[field].hashes for field in fields], axis=0)
    names, keys = np.unique(key_hashes(events, fields)[keyed], return_inverse=True)
    places, counts = np.unique([keys, events.partitions[keyed]], axis=1, return_counts=True)
    at_home = np.zeros(len(names), np.int64)
    np.maximum.at(at_home, places[0], counts)
    return Spread(len(keys) - len(names), len(keys) - int(at_home.sum()))


def recent(events: Batch) -> Batch:
    """A quiet partition's newest records may date from before the topic was keyed as it is now."""
    newest = np.sort(events.times)[-FEWEST_JUDGED:]
    if not len(newest):
        return events
    return events.take(np.flatnonzero(events.times >= min(newest[0], newest[-1] - RECENT_US)))


class KeyingCheck:
    """Samples all partitions, since a worker's own may be only one."""

    def __init__(self, layout: Layout, cluster: Cluster) -> None:
        self._layout, self._cluster = layout, cluster
        self._decoder = Decoder(layout.config)
        self._due_at, self._wait = 0.0, FIRST_WAIT_SECONDS

    def run_if_due(self) -> None:
        layout, topic = self._layout, self._layout.source.topic
        if topic.partitions == 1 or not layout.source.monitors or time.monotonic() < self._due_at:
            return
        if sample := newest_records(self._cluster, layout.kafka, topic):
            with suppress(RegistryUnavailable):  # the worker may have all the schemas it needs
                batches = [self._decoder.decode_quietly(each).batch for each in sample]
                self._judge(recent(concat(batches)))
        self._due_at = time.monotonic() + self._wait
        self._wait = min(2 * self._wait, LONGEST_WAIT_SECONDS)

    def _judge(self, events: Batch) -> None:
        layout, fields = self._layout, list(self._layout.kafka.partition_key)
        repeats, strays = spread(events, fields)
        if not strays:
            return
        problem = (
            f"`keyed_by: {listing(fields)}` does not hold: {strays:,} of the topic's newest "
            f"{len(events):,} events are in another partition than the rest of their key's, which "
            "splits its model, windows and silences"
        )
        if layout.source.topic.partitions > layout.state.partitions:
            log.warning("%s. That passes if it comes from the partitions that were added", problem)
        elif strays > max(TOLERATED_STRAYS, TOLERATED_SHARE * repeats):
            raise UserError(f"{problem}. Remove `kafka.keyed_by`")
        else:
            log.warning("%s. If they keep coming, remove `kafka.keyed_by`", problem)
