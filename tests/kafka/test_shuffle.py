import json
import random
from collections import Counter
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from confluent_kafka.admin import NewPartitions
from kafka import TopicPartition

import stream_detect
from stream_detect.config import Monitor, parse
from stream_detect.config.kafka import Kafka
from stream_detect.engine.time.clock import EARLY
from stream_detect.errors import UserError
from stream_detect.events.batch import Batch
from stream_detect.events.records import Records
from stream_detect.events.values.texts import texts_of
from stream_detect.kafka import task
from stream_detect.kafka.shuffle import blocks, merge
from stream_detect.kafka.shuffle.blocks import ACTIVE, Mark, Timed
from stream_detect.kafka.shuffle.merge import Merge, Watermarks
from stream_detect.kafka.shuffle.packing import pack_ints, unpack_ints
from stream_detect.kafka.state.maintenance import inspect
from stream_detect.kafka.state.task_specs import TaskSpec
from stream_detect.kafka.topics import placement
from stream_detect.state import State, snapshot
from tests.engine.streams import START, batch_of
from tests.kafka.pipeline import LOAD, TRAFFIC, generate, total, wait_until

MONITORS = [Monitor(key="host", features=["cpu"])]


def timed(source, times):
    times = np.array(times)
    hosts = texts_of([None if time % 7 == 0 else f"höst{time % 50}" for time in times])
    batch = Batch(times * 0 + source, times + 1, times, {"cpu": times / 2}, {"host": hosts})
    return Timed(batch, times, times)


def test_only_monitors_whose_keys_are_spread_out_are_shuffled():
    keys = {
        "same": "host",
        "finer": ["disk", "host"],
        "ab": ["a", "b"],
        "ba": ["b", "a"],
        "all": None,
    }
    monitors = [LOAD | {"name": name, "key": key} for name, key in keys.items()]
    config = parse({"kafka": {"topic": "t", "keyed_by": "host"}, "monitors": monitors})
    placed = [[each.name for each in group] for group in placement(config, 4).values()]
    assert placed == [["same", "finer"], ["ab", "ba"], ["all"]]
    assert list(placement(config, 1)) == ["t"]


def test_blocks_carry_each_event_once_and_never_ahead_of_its_time():
    parts = [timed(0, range(0, 1000, 2)), timed(1, range(1, 1500, 2))]
    marks = [Mark(0, 998, ACTIVE), Mark(1, 1499, ACTIVE)]
    heard, reached, owners, seen = [Watermarks(State()) for _ in range(3)], [EARLY] * 3, {}, []
    for partition, value in blocks.route(parts, marks, 2, MONITORS, 3, 3000):
        assert len(value) < 3300
        block, (batch, _, _) = blocks.decode(value, MONITORS)
        assert batch.times.min() >= reached[partition]
        reached[partition] = heard[partition].hear(block.sources, block.marks)
        for row, time in enumerate(batch.times.tolist()):
            host = batch.texts["host"][row]
            assert host == (None if time % 7 == 0 else f"höst{time % 50}")
            assert (batch.partitions[row], batch.numbers["cpu"][row]) == (time % 2, time / 2)
            assert owners.setdefault(host, partition) == partition
            seen.append(time)
    assert sorted(seen) == sorted([*range(0, 1000, 2), *range(1, 1500, 2)])
    assert reached == [998] * 3


def test_texts_that_never_repeat_still_fit_their_blocks():
    part = timed(0, range(200))
    hosts = [f"{row:0300}" for row in range(200)]
    part = part._replace(batch=replace(part.batch, texts={"host": texts_of(hosts)}))
    values = [v for _, v in blocks.route([part], [Mark(0, 199, ACTIVE)], 1, MONITORS, 1, 3000)]
    decoded = [blocks.decode(value, MONITORS) for value in values]
    assert max(map(len, values)) < 3100
    assert [host for _, each in decoded for host in _hosts(each.batch)] == hosts
    assert [block.marks[0].time for block, _ in decoded] == [e.clock[-1] for _, e in decoded]


def _hosts(batch):
    return [batch.texts["host"][row] for row in range(len(batch))]


@pytest.mark.parametrize("ends", [(5, 5), (-3, 252), (-3, 253), (0, 2**32), (-(2**63), 2**63 - 1)])
def test_integers_of_any_range_survive_packing(ends):
    assert unpack_ints(pack_ints(np.array(ends))).tolist() == list(ends)


def test_a_block_of_the_first_release_is_read():
    events = timed(1, range(1, 5))
    batch, hosts = events.batch, events.batch.texts["host"]
    integers = np.r_[batch.partitions, batch.offsets, batch.times, events.clock + 1, events.heard]
    texts = hosts.data, (hosts.ends - hosts.starts).astype(np.uint16), hosts.hashes
    columns = {"cpu": batch.numbers["cpu"].data}, {"host": [each.data for each in texts]}
    _, read = blocks.decode(msgspec.msgpack.encode((1, 2, [], integers.data, *columns)), MONITORS)
    assert _hosts(read.batch) == _hosts(batch)
    assert (read.batch.offsets.tolist(), read.clock.tolist()) == ([2, 3, 4, 5], [2, 3, 4, 5])


def test_a_damaged_block_is_read_or_refused():
    [(_, value)] = blocks.route([timed(0, range(9))], [Mark(0, 8, ACTIVE)], 1, MONITORS, 1, 3000)
    chance, refused = random.Random(0), 0
    for _ in range(3000):
        damaged = bytearray(value)
        damaged[chance.randrange(len(value))] = chance.randrange(256)
        try:
            _, (batch, _, _) = blocks.decode(bytes(damaged), MONITORS)
        except UserError:
            refused += 1
        else:
            hosts = batch.texts["host"]
            assert len(hosts.ends) == len(batch)
            assert hosts.ends.max() <= len(hosts.data)
    assert refused


def test_time_waits_for_the_slowest_source():
    marks = Watermarks(State())
    assert marks.hear(2, [Mark(0, 500, ACTIVE)]) == EARLY
    assert marks.hear(2, [Mark(1, 100, ACTIVE)]) == 100


def test_a_quiet_source_vouches_only_for_the_time_it_has_seen():
    marks = Watermarks(State())
    assert marks.hear(2, [Mark(0, 500, ACTIVE), Mark(1, EARLY, 9000)]) == 500
    assert marks.hear(2, [Mark(0, 800, ACTIVE)]) == 500  # its worker may be dead
    assert marks.hear(2, [Mark(1, EARLY, 9100)]) == 800
    assert marks.hear(2, [Mark(0, 800, 30), Mark(1, EARLY, 9200)]) == 830  # all are quiet


def test_a_source_that_is_ahead_waits_also_across_a_snapshot(monkeypatch):
    monkeypatch.setattr(merge, "SLACK_US", 0)
    state, copy, stored = State(), State(), {}
    before, after = Merge(state, MONITORS), Merge(copy, MONITORS)
    before.add(timed(0, range(0, 100, 2)))
    assert before.release(EARLY) is None
    before.add(timed(1, range(1, 30, 2)))
    assert before.release(29).batch.times.tolist() == list(range(30))
    before.flush()
    snapshot.fill(copy, snapshot.read(snapshot.save(state, (), stored), stored))
    after.restored()
    after.add(timed(1, range(31, 100, 2)))
    rest = after.release(99).batch
    assert rest.times.tolist() == list(range(30, 100))
    assert rest.texts["host"][0] == "höst30"


def test_no_more_is_held_than_the_limit(monkeypatch):
    monkeypatch.setattr(merge, "MOST_HELD", 250)
    waiting = Merge(State(), MONITORS)
    for first in (100, 0):
        waiting.add(timed(0, range(first, first + 100)))
    assert waiting.release(EARLY).batch.times.tolist() == list(range(100))


def test_a_restored_shuffle_times_an_incident_out_as_an_unbroken_one_does():
    settings = {"time": "ts", "monitors": [LOAD]}
    spec = TaskSpec(json.dumps(settings).encode(), ("load",), None, 1, feeds_shuffle=False)
    unbroken, restored = (
        task.ShuffleTask(TopicPartition("shuffle", 0), spec, Kafka(topic="t")) for _ in range(2)
    )

    def feed(each, seconds, reached):
        cpu = np.random.default_rng(0).normal(size=len(seconds)) + 1000 * (seconds == 499)
        batch = batch_of(seconds, cpu=cpu, host=["a"] * len(seconds))
        marks = [Mark(0, (START + reached) * 10**6, ACTIVE)]
        block = blocks.encode(Timed(batch, batch.times, batch.times), np.arange(len(cpu)), marks, 1)
        each.feed(Records.of([block]), 0)

    feed(unbroken, np.arange(500), reached=499)
    unbroken.flush()
    unbroken.outbox.alerts.clear()
    for name, state in unbroken.states.items():
        stored = {}
        tables = snapshot.read(snapshot.save(state, (), stored), stored)
        snapshot.fill(restored.states[name], tables)
    restored.restored()
    for each in (unbroken, restored):
        feed(each, np.arange(0), reached=600)
        feed(each, np.array([500]), reached=600)  # from a source that had been taken for quiet
        feed(each, np.arange(0), reached=2000)
    assert [alert["reason"] for alert in unbroken.outbox.alerts] == ["idle"]
    assert restored.outbox.alerts == unbroken.outbox.alerts


def test_catching_up_is_not_taken_for_silence(pipeline):
    """Each partition alone has gaps far longer than `silence`, and they are read one by one."""
    small = {"fetch_max_bytes": 1, "max_partition_fetch_bytes": 1}
    pipe = pipeline([{"key": "host", "silence": "1m"}], partitions=3, client=small)
    events = [{"ts": 10**12 + 15_000 * n, "host": f"host{n % 2}"} for n in range(3000)]
    pipe.produce(events, keyed=False, **{"batch.num.messages": 200})
    assert total(pipe.run(), "events_total") == len(events)
    assert pipe.alerts() == []


def test_a_key_in_many_partitions_has_one_model_and_whole_windows(pipeline, tmp_path):
    everything = {"name": "all", "window": "10s", "detectors": ["zscore"]}
    pipe, events = pipeline([LOAD, TRAFFIC, everything], partitions=3), generate(30_000)
    events[20_000:20_000] = [events[20_000]] * 3000  # a burst
    pipe.produce(events[:12_000], keyed=False)
    pipe.crash()
    pipe.produce(events[12_000:], keyed=False)
    assert total(pipe.run(), "late_events_total", monitor="traffic") == 0

    learned = Counter()
    for restored in inspect(pipe.config):
        for host in {event["host"] for event in events} if "load" in restored.states else ():
            if known := restored.engine.describe("load", host):
                assert host not in learned
                learned[host] = known["events"]
    assert learned == Counter(event["host"] for event in events)

    def whole_topic(alerts):
        return [(a["time"], a["status"], a["summary"]) for a in alerts if a["monitor"] == "all"]

    path = tmp_path / "events.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    scanned = whole_topic(stream_detect.scan(path, config=pipe.path).alerts)
    assert whole_topic(pipe.alerts()) == scanned != []


def test_added_partitions_do_not_disturb_shuffled_monitors(pipeline):
    pipe, events = pipeline(partitions=2, start="latest"), generate(2000)
    pipe.run()
    pipe.admin.create_partitions([NewPartitions(pipe.topic, 3)])[pipe.topic].result()
    wait_until(lambda: len(pipe.partitions(pipe.topic)) == 3)
    pipe.produce(events, keyed=False)
    assert total(pipe.run(), "events_total") == len(events)


@pytest.mark.parametrize("until_end", [False, True])
def test_an_empty_partition_holds_no_window_back(pipeline, monkeypatch, until_end):
    monkeypatch.setattr(task, "GRACE_US", 0)
    pipe = pipeline([{"name": "all", "window": "1s", "detectors": ["zscore"]}], partitions=2)
    pipe.produce([event | {"host": "one"} for event in generate(1000)])

    def windows():
        tasks = [each for each in inspect(pipe.config) if "all" in each.states]
        return sum((each.engine.describe("all", "") or {}).get("events", 0) for each in tasks)

    if until_end:
        pipe.run()
        assert windows() == 48  # the last two may still get events
        return
    with pipe.running() as metrics:
        wait_until(lambda: total(metrics, "records_total"))
        wait_until(lambda: windows() >= 50)


def test_a_block_carries_the_elements_of_records_that_have_several():
    events = timed(0, range(9))
    unnested = events._replace(batch=replace(events.batch, elements=np.arange(9) % 4))
    plain, numbered = (
        blocks.decode(blocks.encode(each, np.arange(3, 9), [], 1), MONITORS)[1].batch
        for each in (events, unnested)
    )
    assert plain.elements is None
    assert numbered.elements.tolist() == [3, 0, 1, 2, 3, 0]
