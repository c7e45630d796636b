"""What a task keeps in the state topic, under keys that begin with `TOPIC/PARTITION/`.

    block/DIGEST   a piece of its state, written once and deleted when no manifest lists it
    manifest       the blocks that hold a `Manifest`, which lists those of its state as of offset S
    progress       the offset C up to which its output is committed, rewritten by each commit

A large snapshot takes many transactions. Until the last one, which holds the manifest, the
previous snapshot stays whole.
"""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec
from kafka import TopicPartition
from xxhash import xxh3_128_digest

from stream_detect.engine import upgrades
from stream_detect.events.records import Records
from stream_detect.kafka.state.task_specs import TaskSpec, software
from stream_detect.kafka.task import Progress, Task
from stream_detect.kafka.topics import Layout
from stream_detect.state import migrations, snapshot
from stream_detect.state.migrations import first_defaults
from stream_detect.state.snapshot import Blocks, DamagedError, SavedState

VERSION = 2  # it reads the earlier ones too
DIGEST_BYTES = 16
MANIFEST, PROGRESS, BLOCK = "manifest", "progress", "block/"
KEY = re.compile(r"([^/]+)/([0-9]{1,9})/(.+)")
# Alerts wait behind the part of a snapshot that shares their transaction. So while events are read
# as they come, the parts are smaller, as far as that takes no more than so many transactions.
BYTES_PER_TRANSACTION, LIVE_BYTES, MOST_LIVE_PARTS = 2 << 20, 1 << 18, 64

Entry = tuple[bytes, bytes | None]  # a key and its value, or None to delete it
Decoded = TypeVar("Decoded")


class Manifest(msgspec.Struct):
    offset: int
    spec: TaskSpec = msgspec.field(name="setup")  # as the first release stored it
    states: dict[str, SavedState]
    versions: dict[str, int] = {}  # by component
    labels: dict[str, list[str]] = {}  # of each monitor's detectors
    software: str = ""

    @property
    def replays_exactly(self) -> bool:
        return self.software == software() and not migrations.pending(self.versions)

    def with_migrated_settings(self) -> "Manifest":
        if not migrations.pending(self.versions):
            return self
        settings = msgspec.json.decode(self.spec.settings)
        monitors = settings["monitors"]
        labels = self.labels
        if not self.versions:
            labels = {each["name"]: first_defaults.labels(each) for each in monitors}
        monitors[:] = [migrations.migrate_settings(each, self.versions) for each in monitors]
        spec = msgspec.structs.replace(self.spec, settings=msgspec.json.encode(settings))
        return msgspec.structs.replace(self, spec=spec, labels=labels)


def seal(value: list[bytes] | Progress) -> bytes:
    body = msgspec.msgpack.encode(value)
    return bytes([VERSION]) + xxh3_128_digest(body) + body


def digest_of(sealed: bytes) -> bytes:
    return sealed[1 : 1 + DIGEST_BYTES]


def _unseal(sealed: bytes | None, name: str) -> bytes:
    if not sealed:
        raise DamagedError(f"its {name} is missing")
    if not 1 <= sealed[0] <= VERSION:
        raise DamagedError(f"it has format {sealed[0]}, and this version reads up to {VERSION}")
    body = sealed[1 + DIGEST_BYTES :]
    if xxh3_128_digest(body) != digest_of(sealed):
        raise DamagedError(f"its {name} fails its checksum")
    return body


def _decode(body: bytes, kind: type[Decoded], name: str) -> Decoded:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise DamagedError(f"its {name} cannot be read: {error}") from None


def key_of(partition: TopicPartition, name: str) -> bytes:
    return f"{partition.topic}/{partition.partition}/{name}".encode()


def progress_entry(task: Task) -> Entry:
    return key_of(task.partition, PROGRESS), seal(task.progress)


@dataclass
class Stored:
    """The latest value of each of a task's keys."""

    values: dict[str, bytes] = field(default_factory=dict)

    @property
    def exists(self) -> bool:
        return MANIFEST in self.values or PROGRESS in self.values

    @property
    def blocks(self) -> Blocks:
        names = (name for name in self.values if name.startswith(BLOCK))
        return {bytes.fromhex(name.removeprefix(BLOCK)): self.values[name] for name in names}

    def open(self) -> tuple[Manifest, Progress]:
        body = _unseal(self.values.get(MANIFEST), MANIFEST)
        if self.values[MANIFEST][0] > 1:  # in format 1, the record itself held the manifest
            body = snapshot.join(_decode(body, list[bytes], MANIFEST), self.blocks)
        manifest = _decode(body, Manifest, MANIFEST)
        progress = _decode(_unseal(self.values.get(PROGRESS), PROGRESS), Progress, PROGRESS)
        if progress.snapshot != digest_of(self.values[MANIFEST]):
            raise DamagedError("its progress belongs to another snapshot")
        return manifest.with_migrated_settings(), progress


def collect(
    log: Iterable[Records], wanted: Iterable[TopicPartition] | None = None
) -> dict[TopicPartition, Stored]:
    """Read a partition of the state topic, as compaction would leave it. By default, all of it."""
    found = {partition: Stored() for partition in wanted or ()}
    for records in log:
        for row in range(len(records)):
            if not (key := KEY.fullmatch((records.key(row) or b"").decode(errors="replace"))):
                continue
            partition, name = TopicPartition(key[1], int(key[2])), key[3]
            if wanted is not None and partition not in found:
                continue
            values = found.setdefault(partition, Stored()).values
            if (value := records.value(row)) is None:
                values.pop(name, None)
            else:
                values[name] = value
    return found


class Upload:
    """A copy of a task's state on its way to the state topic, while the task works on."""

    def __init__(self, task: Task, layout: Layout, is_live: bool = False) -> None:
        started = time.monotonic()
        self.task = task
        self.done = False
        self._fresh: Blocks = {}
        task.flush()
        size = snapshot.block_bytes(layout.sizes.room(layout.state.name))
        states = {
            name: snapshot.save(state, task.stored, self._fresh, size)
            for name, state in task.states.items()
        }
        labels = {monitor.name: upgrades.labels(monitor) for monitor in task.monitors}
        versions = migrations.current_versions()
        manifest = Manifest(task.progress.offset, task.spec, states, versions, labels, software())
        packed = memoryview(msgspec.msgpack.encode(manifest))
        own = snapshot.cut(packed, task.stored, self._fresh, size)
        self._manifest = seal(own)
        self._listed = set(own).union(*map(snapshot.digests, states.values()))
        self._covered = task.progress.records, len(task.progress.advances), len(task.progress.walls)
        self.size = len(self._manifest) + sum(map(len, self._fresh.values()))
        small = min(max(self.size // MOST_LIVE_PARTS, LIVE_BYTES), BYTES_PER_TRANSACTION)
        self._part_bytes = small if is_live else BYTES_PER_TRANSACTION
        self.seconds = time.monotonic() - started

    def next_entries(self) -> list[Entry]:
        """What the next transaction is to write. The task counts on that one's success."""
        entries: list[Entry] = []
        room = self._part_bytes
        while self._fresh and room > 0:
            digest, block = self._fresh.popitem()
            entries.append(self._block(digest, block))
            self.task.stored.add(digest)
            room -= len(block)
        return entries if self._fresh else entries + self._finish()

    def _finish(self) -> list[Entry]:
        task, (records, advances, walls) = self.task, self._covered
        unlisted = [self._block(digest, None) for digest in task.stored - self._listed]
        task.stored = self._listed
        task.progress.snapshot = digest_of(self._manifest)
        task.progress.records -= records
        del task.progress.advances[:advances], task.progress.walls[:walls]
        self.done = task.changed = True
        return [(key_of(task.partition, MANIFEST), self._manifest), *unlisted]

    def _block(self, digest: bytes, block: bytes | None) -> Entry:
        return key_of(self.task.partition, BLOCK + digest.hex()), block
