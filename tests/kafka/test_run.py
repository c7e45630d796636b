"""The service on Apache Kafka, when nothing goes wrong but its input."""

import base64
import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from kafka import KafkaProducer

import stream_detect
from stream_detect.config import sizes
from stream_detect.errors import UserError
from stream_detect.events.decoder import Decoder
from stream_detect.events.registry import RegistryUnavailable
from stream_detect.kafka import clients, task, transactions, verification
from stream_detect.kafka.service import Service
from stream_detect.kafka.state.maintenance import inspect
from stream_detect.kafka.topics import Cluster
from stream_detect.metrics import Metrics
from tests.apache_kafka import free_port
from tests.kafka.pipeline import LOAD, START_MS, TRAFFIC, generate, total, wait_until


def placeless(alerts):
    return [
        {**each, "id": None, "incident": None, "source": each["source"]["offset"]}
        for each in alerts
    ]


def test_run_gives_the_alerts_of_scan(pipeline, tmp_path):
    monitors = [LOAD, TRAFFIC | {"alpha": 1e-4}, {"name": "all", "features": ["cpu"]}]
    pipe, events = pipeline(monitors), generate(30_000)
    path = tmp_path / "events.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    pipe.produce(events, **{"compression.type": "lz4"})

    assert pipe.start("--until-end").wait(120) == 0

    alerts = pipe.alerts()
    scanned = stream_detect.scan(path, config=pipe.path).alerts
    assert placeless(alerts) == placeless(scanned[: len(alerts)])
    # The end of a file closes the last window, which a topic keeps open.
    assert all(each["time"] >= "2027-01-15T08:24:50" for each in scanned[len(alerts) :])
    assert {(each["monitor"], each["kind"]) for each in alerts} == {
        *(("load", "outlier"), ("all", "outlier"), ("traffic", "outlier"), ("traffic", "silence"))
    }
    assert list(map(json.loads, (tmp_path / "worker.out").read_text().splitlines())) == alerts
    first = pipe.read(pipe.alert_topic)[0]
    assert first.key().decode() == alerts[0]["key"]
    assert dict(first.headers())["ce_id"].decode() == alerts[0]["id"]


@pytest.mark.parametrize("payloads", [False, True])
def test_bad_records_are_reported_and_harm_no_neighbour(pipeline, payloads):
    pipe, events = pipeline(dead_letter_payloads=payloads), generate(6)
    bad = [None, b'{"ts": 1, "cpu"', b'{"host": "\xff"}', b"[1]", b"7"]
    pipe.produce(
        [*(each for pair in zip(events, bad, strict=False) for each in pair), events[5], None]
    )

    metrics = pipe.run()

    assert total(metrics, "events_total") == 6
    assert total(metrics, "rejects_total", reason="tombstone") == 2
    assert pipe.lag() == 0
    letters = [json.loads(each.value()) for each in pipe.read(f"{pipe.name}.dead-letters")]
    assert [(each["offset"], each["reason"]) for each in letters] == [
        *((3, "truncated"), (5, "invalid_utf8"), (7, "not_an_object"), (9, "not_an_object"))
    ]
    carried = [base64.b64decode(each["payload_base64"]) for each in letters if len(each) > 5]
    assert carried == (bad[1:] if payloads else [])


def test_nothing_usable_is_said_with_the_fields_found(pipeline, caplog):
    pipe = pipeline([LOAD | {"features": ["load"]}])
    pipe.produce(generate(5))
    pipe.run()
    assert "NOTHING IS USABLE" in caplog.text
    assert "Fields found: ts, host, cpu" in caplog.text


def test_a_wrong_keyed_by_stops_the_worker_but_a_few_strays_do_not(pipeline, caplog):
    pipe = pipeline(partitions=3, keyed_by="host")
    pipe.produce([b"not an event"])
    pipe.run()
    pipe.produce([{"ts": START_MS, "cpu": 1}] * 60, keyed=False)  # these prove nothing
    pipe.run()
    assert "keyed_by" not in caplog.text
    pipe.produce(generate(300))
    pipe.produce(generate(1) * 3, keyed=False)
    assert total(pipe.run(), "events_total") == 303
    assert "`keyed_by: host` does not hold: 2 of" in caplog.text
    pipe.produce(generate(300), keyed=False)
    with pytest.raises(UserError, match=r"does not hold.*Remove `kafka.keyed_by`"):
        pipe.run()
    assert pipe.lag() == 300


def test_what_a_quiet_partition_holds_from_before_the_keying_stops_no_worker(pipeline, caplog):
    pipe, events = pipeline(partitions=2, keyed_by="host"), generate(1800, hosts=1)
    before = [each | {"ts": each["ts"] - 86_400_000} for each in events[:600]]
    pipe.produce([each | {"host": "only"} for each in before], keyed=False)
    pipe.produce([each | {"host": "only"} for each in events[600:]])
    assert total(pipe.run(), "events_total") == 1800
    assert "keyed_by" not in caplog.text


def test_verifying_keyed_by_does_not_wait_for_the_registry(pipeline, monkeypatch):
    class Cold(Decoder):  # unlike the worker's own, it has yet to fetch the schema
        def decode_quietly(self, records):
            if outages:
                raise outages.pop()
            return super().decode_quietly(records)

    monkeypatch.setattr(verification, "Decoder", Cold)
    pipe, outages = pipeline(partitions=2, keyed_by="host"), [RegistryUnavailable("no answer")]
    pipe.produce(generate(100))
    metrics = pipe.run()
    assert not outages
    assert (total(metrics, "events_total"), total(metrics, "restarts_total")) == (100, 0)


def test_keyed_by_is_verified_again_once_events_have_come(pipeline, monkeypatch):
    monkeypatch.setattr(verification, "FIRST_WAIT_SECONDS", 0)
    pipe, newest_records = pipeline(partitions=2, keyed_by="host"), verification.newest_records

    def produce_afterwards(*arguments):
        sample = newest_records(*arguments)
        pipe.produce(generate(300), keyed=False)
        return sample

    monkeypatch.setattr(verification, "newest_records", produce_afterwards)
    stop = threading.Event()
    deadline = threading.Timer(30, stop.set)
    deadline.start()
    with pytest.raises(UserError, match="does not hold"):
        Service(pipe.config, Metrics(pipe.config), stop).run()
    deadline.cancel()


def test_events_too_late_for_their_windows_are_reported(pipeline, caplog):
    pipe, events = pipeline([LOAD, TRAFFIC]), generate(1000)
    pipe.produce(events)
    pipe.run()
    assert "left out" not in caplog.text
    pipe.produce(events[:3], **{"linger.ms": 1000})
    pipe.run()
    [warning] = [each for each in caplog.messages if "left out" in each]
    assert "Monitor traffic left out 3 events" in warning
    assert "`lateness` from 1s" in warning


def test_partitions_share_the_default_memory_and_evictions_are_reported(
    pipeline, caplog, monkeypatch
):
    monkeypatch.setattr(sizes, "MONITOR_BYTES", 4 << 20)
    pipe = pipeline(partitions=4, keyed_by="host")
    pipe.produce(generate(20_000, hosts=10**6))
    pipe.run()
    assert "to stay within its `memory`" in caplog.text
    assert sum(each.engine.gauges()["load"]["bytes"] for each in inspect(pipe.config)) <= 4 << 20


def test_start_latest_holds_only_for_a_new_group(pipeline):
    pipe = pipeline(start="latest")
    pipe.produce(generate(10))
    assert total(pipe.run(), "events_total") == 0
    pipe.produce(generate(7))
    assert total(pipe.run(), "events_total") == 7


def test_sigterm_delivers_what_is_in_flight(pipeline, tmp_path):
    pipe = pipeline([LOAD | {"alpha": 0.05, "emit": "events"}])
    pipe.produce(generate(100_000))
    worker = pipe.start()
    try:
        wait_until(lambda: (tmp_path / "worker.out").stat().st_size)
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0
    finally:
        worker.kill()
    printed = list(map(json.loads, (tmp_path / "worker.out").read_text().splitlines()))
    assert printed == pipe.alerts() == pipe.alerts("read_uncommitted")
    pipe.run()
    assert pipe.alerts() == pipe.undisturbed()


def test_more_alerts_at_once_than_the_transaction_timeout_allows(pipeline, monkeypatch):
    """One event makes all keys silent, so their alerts cannot be spread over transactions."""
    keys, send = 1000, KafkaProducer.send

    def slowly(producer, *message):
        time.sleep(0.003)
        return send(producer, *message)

    def give_up(service, error):
        raise error

    monkeypatch.setattr(KafkaProducer, "send", slowly)
    monkeypatch.setattr(transactions, "MS_PER_MESSAGE", 30)
    monkeypatch.setattr(Service, "_recover", give_up)
    pipe = pipeline([{"key": "host", "silence": "10s"}], client={"transaction_timeout_ms": 2000})
    events = [
        {"ts": START_MS + 1000 * n, "host": f"h{key}"} for n in range(3) for key in range(keys)
    ]
    pipe.produce(events + [{"ts": START_MS + 1000 * n, "host": "h0"} for n in range(3, 20)])
    pipe.run()
    assert len(pipe.alerts()) == keys - 1


def test_a_producer_that_cannot_abort_is_closed_all_the_same(pipeline, monkeypatch):
    pipe = pipeline()
    with closing(Cluster(pipe.config)) as cluster:
        writer = transactions.Transactions(cluster.layout())
    producer = writer._producer
    monkeypatch.setattr(producer._accumulator, "begin_flush", lambda: None)  # a broker that stalls
    producer.begin_transaction()
    producer.send(pipe.alert_topic, b"never sent")
    writer.close()
    assert producer._closed
    wait_until(lambda: not producer._sender.is_alive())


def test_time_passes_on_a_quiet_topic_and_a_replay_agrees(pipeline, monkeypatch):
    monkeypatch.setattr(task, "GRACE_US", 0)
    pipe = pipeline([{"name": "alive", "key": "host", "silence": "1s"}])
    events = generate(2000, hosts=2, step_ms=10)[:1000]
    pipe.produce(events)
    assert total(pipe.run(), "alerts_total") == 0  # --until-end lets no time pass

    def crash(alerts):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        Service(pipe.config, Metrics(pipe.config), threading.Event(), crash).run()
    pipe.produce([event | {"ts": event["ts"] + 20_000} for event in events])
    pipe.run()

    firing, resolved = pipe.alerts()
    assert (firing["kind"], firing["status"], resolved["status"]) == (
        "silence",
        "firing",
        "resolved",
    )
    assert (resolved["incident"], resolved["time"]) == (
        firing["incident"],
        "2027-01-15T08:00:20.000Z",
    )


def test_time_stands_still_behind_an_open_transaction(pipeline, monkeypatch):
    monkeypatch.setattr(task, "GRACE_US", 0)
    pipe = pipeline([{"name": "alive", "key": "host", "silence": "1s"}])
    pipe.produce(generate(2000, hosts=2, step_ms=10)[:1000])
    producer = pipe.producer(**{"transactional.id": f"{pipe.name}-upstream"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(pipe.topic, json.dumps({"ts": START_MS + 10_000, "host": "host0"}))
    producer.flush()
    with pipe.running() as metrics:
        wait_until(lambda: total(metrics, "events_total") == 1000)
        time.sleep(4.5)
        assert pipe.alerts() == []
        producer.abort_transaction()
        wait_until(pipe.alerts)


def test_a_registry_outage_blocks_and_rejects_nothing(pipeline, monkeypatch):
    pipe, decode, outages = pipeline(), Decoder.decode, [RegistryUnavailable("no answer")]

    def flaky(self, records):
        if records.offsets[0] > 0 and outages:
            raise outages.pop()
        return decode(self, records)

    monkeypatch.setattr(Decoder, "decode", flaky)
    pipe.produce(generate(40_000))
    metrics = pipe.run()
    assert not outages
    assert (total(metrics, "events_total"), total(metrics, "restarts_total")) == (40_000, 0)


def test_a_missing_topic_gets_a_suggestion(pipeline):
    pipe = pipeline()
    pipe.settings["kafka"]["topic"] += "s"
    with pytest.raises(UserError, match=f"does not exist. Did you mean '{pipe.topic}'"):
        pipe.run()


def test_a_state_topic_that_would_lose_data_is_refused(pipeline):
    pipe = pipeline()
    pipe.create(pipe.state_topic)
    with pytest.raises(UserError, match=r"--add-config cleanup\.policy=compact"):
        pipe.run()


def test_an_unreachable_broker_gives_one_message(tmp_path):
    kafka = {"brokers": f"127.0.0.1:{free_port()}", "topic": "t"}
    kafka["client"] = {"bootstrap_timeout_ms": 300}
    path = tmp_path / "config.yaml"
    settings = {"kafka": kafka, "metrics": {"listen": "127.0.0.1:0"}, "monitors": [LOAD]}
    path.write_text(json.dumps(settings))
    command = [sys.executable, "-m", "stream_detect", "run", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert f"cannot reach Kafka at {kafka['brokers']}" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_misspelt_client_setting_gets_a_suggestion():
    settings = {"kafka": {"topic": "t", "client": {"session.timeout.ms": 1}}, "monitors": [LOAD]}
    with pytest.raises(UserError, match="Did you mean 'session_timeout_ms'"):
        clients.admin(stream_detect.config.parse(settings).kafka)
