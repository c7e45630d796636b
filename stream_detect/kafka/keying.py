"""A loud word when `keyed_by` is wrong, which would otherwise split models unnoticed."""

import logging
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream_detect.engine.keys import SEPARATOR, key_hashes
from stream_detect.events.batch import Batch
from stream_detect.wording import listing

log = logging.getLogger(__name__)

ROUND_SECONDS = 60
SAMPLED_EVENTS = 1000  # of each partition in a round


class KeyingWatch:
    """Compares samples of the partitions that one worker reads. It changes no output."""

    def __init__(self, fields: Sequence[str]) -> None:
        self._fields = list(fields)
        self._homes: dict[int, int] = {}  # a partition by the hash of a key
        self._sampled: Counter[int] = Counter()
        self._has_spoken = False
        self._round_ends = 0.0

    def note(self, partition: int, batch: Batch) -> None:
        if (now := time.monotonic()) >= self._round_ends:
            self._homes, self._sampled = {}, Counter()
            self._has_spoken, self._round_ends = False, now + ROUND_SECONDS
        room = SAMPLED_EVENTS - self._sampled[partition]
        if self._has_spoken or not room:
            return
        sample = batch.take(slice(room))
        self._sampled[partition] += len(sample)
        # Producers spread events that have no key over all partitions.
        keyed = np.flatnonzero(np.all([sample.texts[each].hashes for each in self._fields], axis=0))
        hashes = key_hashes(sample, self._fields)[keyed]
        for row, key in zip(keyed.tolist(), hashes.tolist(), strict=True):
            if (home := self._homes.setdefault(key, partition)) != partition:
                name = SEPARATOR.join(sample.texts[each][row] or "" for each in self._fields)
                self._speak(name, *sorted((home, partition)))
                return

    def _speak(self, key: str, first: int, second: int) -> None:
        self._has_spoken = True
        log.error(
            "KEYED_BY IS WRONG: %s %s is in partitions %d and %d, so it has a model in each, and "
            "its windows and silences are false. Remove `kafka.keyed_by`, unless partitions have "
            "just been added.",
            *(listing(self._fields), listing([key]), first, second),
        )
