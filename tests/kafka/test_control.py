"""Commands to running workers."""

import json
import random
import time
from copy import deepcopy

import msgspec
import pytest
from click.testing import CliRunner

from stream_detect.cli import main
from stream_detect.config import parse
from stream_detect.engine import Engine
from stream_detect.engine.alerting.alerts import iso
from stream_detect.events.decoder import Decoder
from stream_detect.events.records import Records
from stream_detect.kafka import task
from stream_detect.kafka.control import console, entries, evidence
from stream_detect.kafka.state.maintenance import inspect
from stream_detect.kafka.worker import Worker
from tests.kafka.fleet import FLEET, HOSTS, STEP_MS, fleet, pages_of, told
from tests.kafka.pipeline import START_MS, open_incidents, total, wait_until
from tests.kafka.test_state import learned

CALM = fleet(range(300))
FIELD = {"name": "latency", "value": 300.0, "expected": 100.0, "low": 94.0, "high": 106.0}
ALERT = {"monitor": "hosts", "key": "host0", "kind": "outlier", "incident": "i", "fields": [FIELD]}
ALERT |= {"farthest": FIELD, "duration": 5, "status": "firing", "score": 9.0}


def say(pipe, *words, code=0):
    """Runs a command. CONFIG goes before the options, and before an incident."""
    at = 2 if words[0] == "state" else 1
    result = CliRunner().invoke(main, [*words[:at], pipe.path, *words[at:]], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def listed(pipe, command):
    return json.loads(say(pipe, command, "--list").stdout)


def at_step(step, start=START_MS):
    return iso(1000 * (start + step * STEP_MS))


def consume(pipe, events):
    pipe.produce(events)
    wait_until(lambda: pipe.lag() == 0, 180)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(console, "CONFIRM_SECONDS", 120)


@pytest.fixture
def unsaved(monkeypatch):
    """Workers end as if they were killed after a commit, with only their first snapshot."""
    save = Worker._save
    monkeypatch.setattr(Worker, "_save", lambda w, task: task.progress.snapshot or save(w, task))


@pytest.mark.thorough
def test_no_record_that_is_accepted_can_stop_an_engine():
    config, chance = parse({"time": "ts", "monitors": [FLEET]}), random.Random(0)
    engine, decoder = Engine(config.monitors), Decoder(config)

    def batch(events):
        return decoder.decode(Records.of([json.dumps(each).encode() for each in events])).batch

    def places(data):
        for name, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield data, name
            if isinstance(value, dict | list):
                yield from places(value)

    engine.process(batch(CALM))
    samples = [
        {"type": "mute", "since": 0, "until": 2**61, "match": {"zone": "b", "key": "host1"}},
        {"type": "forget", "monitor": "hosts", "key": "host9"},
        {"type": "feedback", "incident": "i", "verdict": "real", "alerts": [ALERT]},
        {"type": "feedback", "incident": "i", "verdict": "false", "alerts": [ALERT]}
        | {"labels": {"zone": "a"}},
    ]
    odd = [None, "", "a|b", "x" * 70_000, "silence", -1, 0, 1e30, 2**70, True, [], {}, [{}]]
    accepted = 0
    for step in range(300, 700):
        command = deepcopy(chance.choice(samples))
        container, name = chance.choice(list(places(command)))
        container[name] = chance.choice(odd)
        if chance.random() < 0.2:
            del container[name]
        for value in ({"type": "withdraw", "id": "c"}, command | {"id": "c"}):
            if found := entries.decode(json.dumps(value).encode()).command:
                engine.command(found)
        if found:
            accepted += 1
            engine.process(batch(fleet([step], lone=[step])))
    assert 50 < accepted < 350
    for value in (None, b"\xff", b"[" * 100_000, b" " * entries.MOST_BYTES + b"{}"):
        assert entries.decode(value).problem


def test_feedback_on_a_storm_keeps_the_strongest_alert_of_as_many_incidents_as_fit():
    storm = [ALERT | {"incident": f"{n % 5000}", "score": float(n)} for n in range(10_000)]
    kept = evidence.fitted(storm)
    assert entries.MOST_BYTES * 0.8 < len(msgspec.json.encode(kept)) < entries.MOST_BYTES
    assert [each["incident"] for each in kept] == [f"{n}" for n in range(5000 - len(kept), 5000)]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("mute --match zone=b", "give one of --for"),
        ("mute --match zones=b --for 1h", "Did you mean 'zone'"),
        ("mute --match monitor=host --for 1h", "Did you mean 'hosts'"),
        ("mute --match zone --for 1h", "NAME=VALUE"),
        ("mute --match zone=a --match zone=b --for 1h", "two values"),
        ("mute --for soon", "not a duration"),
        ("mute --until 2001-01-01", "must be after"),
        ("feedback abc", "false or real"),
    ],
)
def test_a_mistaken_command_is_refused_before_it_is_sent(tmp_path, words, complaint):
    (path := tmp_path / "config.yaml").write_text(json.dumps({"monitors": [FLEET]}))
    command, *options = words.split()
    result = CliRunner().invoke(main, [command, str(path), *options])
    assert result.exit_code == 2
    assert complaint in result.stderr


def test_commands_reach_running_workers_and_are_replayed_where_they_came(pipeline, unsaved):
    pipe = pipeline([FLEET], partitions=2, keyed_by="host", snapshot_seconds=1e9)
    control = f"{pipe.name}.control"
    with pipe.running() as metrics:
        consume(pipe, CALM)
        assert listed(pipe, "mute") == []
        assert not pipe.partitions(control)

        muted = say(pipe, "mute", "--match", "zone=b", "--from", at_step(300), "--for", "1d")
        assert "All workers have taken it" in muted.stderr
        (producer := pipe.producer()).produce(control, b'{"type": "mute"}')
        producer.flush()
        consume(pipe, fleet(range(300, 303), slow=range(300, 303), lone=range(300, 303)))
        assert "All workers" in say(pipe, "state", "forget", "--key", "host0").stderr
        consume(pipe, fleet(range(303, 305), slow=range(303, 305)))
        wait_until(lambda: total(metrics, "rejected_commands_total") == 1)
    assert (learned(pipe, "hosts", "host0"), learned(pipe, "hosts", "host1")) == (2, 300)
    assert told(pipe.alerts()) == [("firing", "host0"), ("resolved", "host0")]

    with console.connected(pipe.config) as group:
        wait_until(lambda: not group.has_workers())
    assert "No worker is running" in say(pipe, "mute", "--end", muted.stdout.strip()).stderr
    pipe.produce(fleet(range(305, 307), slow=range(305, 307)))
    pipe.run()
    assert told(pages_of(pipe)) == [*told(pipe.alerts()[:2]), ("firing", "zone=b")]


@pytest.mark.thorough
def test_an_alert_of_idle_time_is_not_sent_again_after_a_kill(pipeline, unsaved, monkeypatch):
    monkeypatch.setattr(task, "GRACE_US", 0)
    pipe = pipeline([{"key": "host", "silence": "2s"}], snapshot_seconds=1e9)
    pipe.produce(fleet(range(300), step_ms=100))
    with pipe.running():
        before = wait_until(pipe.alerts)
    pipe.run()
    ids = [each["id"] for each in pipe.alerts()]
    assert len(set(ids)) == len(ids) >= len(before)


@pytest.mark.thorough
def test_tasks_that_start_later_obey_and_a_lost_topic_stops_nobody(pipeline, unsaved, caplog):
    pipe = pipeline([FLEET], partitions=2, keyed_by="host", snapshot_seconds=1e9)
    pipe.produce(CALM)
    pipe.run()
    say(pipe, "mute", "--match", "key=host0", "--from", at_step(600), "--for", "1d")
    pipe.settings["monitors"] = [FLEET, FLEET | {"name": "shuffled", "peers": "service"}]
    pipe.produce(fleet(range(300, 603), lone=range(600, 603)))
    pipe.run()
    assert pipe.alerts() == []

    pipe.delete(f"{pipe.name}.control")
    say(pipe, "mute", "--match", "zone=b", "--from", at_step(600), "--for", "1d")
    pipe.run()
    assert "cannot be read again" in caplog.text
    matches = [
        [mute.match for mute in t.engine.commands] for t in inspect(pipe.config) if t.monitors
    ]
    assert matches == [[{"zone": "b"}]] * 4


@pytest.mark.thorough
def test_a_monitor_is_reset_under_a_running_worker(pipeline):
    pipe = pipeline([FLEET, FLEET | {"name": "other"}], partitions=2)
    with pipe.running():
        consume(pipe, fleet(range(303), slow=range(300, 303)))
        wait_until(lambda: len(pipe.alerts()) == 2 * HOSTS // 3)
        assert "knows" in say(pipe, "state", "forget", "--key", "host99", code=2).stderr
        assert "All workers" in say(pipe, "state", "reset", "--monitor", "hosts").stderr
        keys = json.loads(say(pipe, "state", "show").stdout)
    assert (keys["hosts"]["keys"], keys["other"]["keys"]) == (0, HOSTS)
    assert len(open_incidents(pipe.alerts())) == HOSTS // 3


@pytest.mark.thorough
def test_a_day_on_call_with_two_workers_that_are_killed(pipeline):
    client = {"session_timeout_ms": 6000, "heartbeat_interval_ms": 300}
    pipe = pipeline([FLEET | {"detectors": None}], 6, keyed_by="host", client=client)
    start = int(time.time() * 1000) - 500 * STEP_MS
    steps = iter(range(10**6))

    def send(count, factor=1, hosts=()):
        events = fleet([next(steps) for _ in range(count)], start=start)
        for event in events:
            event["latency"] *= factor if event["host"] in hosts else 1
        consume(pipe, events)

    def kill():
        for name, worker in workers.items():
            worker.kill()
            worker.wait()
            workers[name] = pipe.start("--worker", name, label=name)
        send(1)

    def new_pages(count):
        """After as many as are expected have come. Any others show up at the next call."""
        pages = wait_until(lambda: len(found := pages_of(pipe)) >= len(seen) + count and found, 180)
        seen.extend(fresh := pages[len(seen) :])
        return fresh

    seen, zone = [], [f"host{n}" for n in range(1, HOSTS, 3)]
    with pipe.workers("a", "b") as workers:
        send(300)
        # A maintenance neither pages nor is learned.
        span = "--from", at_step(300, start), "--until", at_step(361, start)
        say(pipe, "mute", "--match", "zone=b", *span)
        kill()
        send(60, 5, zone)
        send(5)
        assert pipe.alerts() == []
        assert learned(pipe, "hosts", "host1") == 305

        # A false page is resolved and does not return. A larger fault of the same keys does.
        send(4, 1.5, zone)
        [page] = new_pages(1)
        say(pipe, "feedback", page["incident"], "false")
        kill()
        assert told(new_pages(1)) == [("resolved", "zone=b")]
        assert [each["labels"]["zone"] for each in listed(pipe, "feedback")] == ["b"]
        send(30)
        send(4, 1.5, zone)
        send(30)
        send(4, 4, ["host1"])
        [real] = new_pages(1)
        assert told([real]) == [("firing", "host1")]

        # A real one stays open, and `explain` answers for a quiet key.
        say(pipe, "feedback", real["incident"], "real")
        kill()
        send(20, 4, ["host1"])
        quiet = say(pipe, "explain", "--key", "host2", "--at", at_step(440, start))
        assert "latency" in quiet.stdout

        # Once it is withdrawn, the false page's like alerts again.
        say(pipe, "feedback", page["incident"], "--withdraw")
        kill()
        send(4, 1.5, zone[1:])
        assert told(new_pages(1)) == [("firing", "zone=b")]
    ids = [each["id"] for each in pipe.alerts() + seen[:2]]
    assert len(ids) == len(set(ids))
    assert real["incident"] in open_incidents(pipe.alerts())


@pytest.mark.thorough
def test_a_mute_acts_at_once_on_events_that_are_delayed(pipeline):
    pipe, start = pipeline([FLEET]), int(time.time() * 1000) - 400 * STEP_MS
    pipe.produce(fleet(range(300), start=start))
    pipe.run()
    say(pipe, "mute", "--match", "zone=b", "--for", "1h", "--reason", "rack move")
    [mute] = listed(pipe, "mute")
    assert (mute["from"], mute["reason"]) == (at_step(299, start), "rack move")
    pipe.produce(fleet(range(300, 303), slow=range(300, 303), lone=range(300, 303), start=start))
    pipe.run()
    assert told(pipe.alerts()) == [("firing", "host0")]
