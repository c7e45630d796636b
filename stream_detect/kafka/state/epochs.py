"""The snapshots of a task that compaction has not yet removed, and what followed each."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from kafka import TopicPartition

from stream_detect.engine.engine import CLOCK_STATE
from stream_detect.engine.time.clock import Clock
from stream_detect.events.records import Records
from stream_detect.kafka.state import store
from stream_detect.kafka.state.store import Manifest, Stored
from stream_detect.kafka.task import Progress
from stream_detect.state import migrations, snapshot
from stream_detect.state.snapshot import Blocks, DamagedError


@dataclass
class Epoch:
    manifest: Manifest
    time: int  # of the stream, at the snapshot
    complete_at: int  # the offset in the state topic before which all of it had been written
    first: Progress
    last: Progress

    def follows(self, earlier: "Epoch") -> bool:
        """Whether a replay of the earlier one runs on into this."""
        return self.manifest.spec == earlier.manifest.spec and earlier.manifest.replays_exactly


def epochs(log: Iterable[Records], partition: TopicPartition) -> tuple[list[Epoch], Stored]:
    """Oldest first, and what is stored now."""
    found: list[Epoch] = []
    stored, current, is_new = Stored(), None, False
    for offset, name, value in _entries(log, partition):
        if name == store.MANIFEST:
            _close(current, stored)
            current, is_new = None, value is not None
            if value is None:  # a reset, after which nothing from before holds
                found.clear()
        if value is None:
            stored.values.pop(name, None)
        else:
            stored.values[name] = value
        if is_new and name == store.PROGRESS:
            current, is_new = _opened(stored, offset + 1), False
            found += [current] if current else []
    _close(current, stored)
    return found, stored


def _opened(stored: Stored, complete_at: int) -> Epoch | None:
    """None if a part of it has been compacted away."""
    with suppress(DamagedError):
        (manifest, progress), blocks = stored.open(), stored.blocks
        if all(
            each in blocks for own in manifest.states.values() for each in snapshot.digests(own)
        ):
            return Epoch(manifest, _stream_time(manifest, blocks), complete_at, progress, progress)
    return None


def _close(epoch: Epoch | None, stored: Stored) -> None:
    if epoch:
        with suppress(DamagedError):
            epoch.last = stored.open()[1]


def _entries(
    log: Iterable[Records], partition: TopicPartition
) -> Iterator[tuple[int, str, bytes | None]]:
    prefix = store.key_of(partition, "")
    for records in log:
        for row, offset in enumerate(records.offsets.tolist()):
            if (key := records.key(row) or b"").startswith(prefix):
                yield offset, key[len(prefix) :].decode(errors="replace"), records.value(row)


def _stream_time(manifest: Manifest, blocks: Blocks) -> int:
    clock, tables = Clock(None), snapshot.read(manifest.states.get(CLOCK_STATE, {}), blocks)
    snapshot.carry(clock.state, migrations.migrate_partition(tables, manifest.versions))
    return clock.time
