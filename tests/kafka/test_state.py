"""State in Kafka: crashes, changed settings, mishaps, and the commands that mend them."""

import json
from datetime import UTC, datetime

import confluent_kafka
import msgspec
import pytest
from click.testing import CliRunner
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions
from kafka import KafkaProducer
from kafka.errors import KafkaError

from stream_detect.cli import main
from stream_detect.detectors.kmeans import KMeans
from stream_detect.engine.keys.names import Keys
from stream_detect.engine.time.clock import EARLY
from stream_detect.errors import UserError
from stream_detect.kafka.state import store
from stream_detect.kafka.state.maintenance import inspect
from stream_detect.kafka.state.restore import StateError
from stream_detect.kafka.worker import Worker
from tests.kafka.pipeline import LOAD, TRAFFIC, generate, open_incidents, total, wait_until

EVENTS = generate(24_000)
FIRST, SECOND, THIRD = EVENTS[:8000], EVENTS[8000:16_000], EVENTS[16_000:]


def state(pipe, action, *options, code=0):
    result = CliRunner().invoke(
        main, ["state", action, pipe.path, *options], catch_exceptions=False
    )
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if result.stdout else result.stderr


def learned(pipe, monitor="load", key="host3"):
    """How many events a key's model has seen."""
    return state(pipe, "show", "--key", key)[monitor]["events"]


def sent(events, key="host3"):
    return sum(event["host"] == key for event in events)


@pytest.fixture
def crashed(pipeline):
    """A snapshot after FIRST, and commits up to the end of SECOND."""
    pipe = pipeline([LOAD, TRAFFIC], keyed_by="host")
    pipe.produce(FIRST)
    pipe.run()
    pipe.produce(SECOND)
    pipe.crash()
    assert pipe.lag() == 0
    return pipe


def test_a_crash_after_a_commit_changes_nothing(crashed):
    assert learned(crashed) == sent(FIRST + SECOND)
    crashed.produce(THIRD)
    assert total(crashed.run(), "records_total") == len(THIRD)
    assert crashed.alerts() == crashed.undisturbed()


def test_a_failure_between_an_alert_and_its_commit(pipeline, monkeypatch):
    pipe, commit = pipeline(), KafkaProducer.commit_transaction
    failures = [None, KafkaError("lost the coordinator")][::-1]  # the first commit has no alerts

    def flaky(producer):
        if failures and (failure := failures.pop()):
            raise failure
        commit(producer)

    monkeypatch.setattr(KafkaProducer, "commit_transaction", flaky)
    pipe.produce(FIRST)
    assert total(pipe.run(), "restarts_total") == 1
    assert len(pipe.alerts("read_uncommitted")) > len(pipe.alerts())
    assert pipe.alerts() == pipe.undisturbed()
    assert learned(pipe) == sent(FIRST)


def test_a_snapshot_that_is_cut_short_leaves_the_last_one_whole(pipeline, monkeypatch):
    pipe, next_entries = pipeline(), store.Upload.next_entries
    pipe.produce(FIRST)
    pipe.run()
    pipe.produce(SECOND)

    def die_before_the_manifest(upload):
        entries = next_entries(upload)
        if upload.done:
            raise InterruptedError
        return entries

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(store, "BYTES_PER_TRANSACTION", 1)
        patch.setattr(store.Upload, "next_entries", die_before_the_manifest)
        pipe.run()
    assert b"/block/" in pipe.read(pipe.state_topic)[-1].key()
    pipe.produce(THIRD)
    pipe.run()
    assert pipe.alerts() == pipe.undisturbed()
    latest = {each.key(): each.value() for each in pipe.read(pipe.state_topic)}
    stored = store.Stored({key.decode().split("/", 2)[2]: it for key, it in latest.items() if it})
    listed = stored.values["manifest"] + msgspec.msgpack.encode(stored.open()[0])
    assert all(digest in listed for digest in stored.blocks)


def test_state_of_a_single_event_is_restored(pipeline):
    pipe = pipeline()
    for count in (1, 2):
        pipe.produce([FIRST[0] | {"host": "host3"}])
        pipe.run()
        assert learned(pipe) == count


def test_a_restore_after_real_compaction(pipeline):
    pipe = pipeline([LOAD, TRAFFIC])
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "100"}
    pipe.create(pipe.state_topic, **{"cleanup.policy": "compact"}, **eager)
    for part in (FIRST, SECOND[:4000], SECOND[4000:]):
        pipe.produce(part)
        pipe.run()

    def compacted():
        producer = pipe.producer()  # a new segment lets the cleaner at the previous one
        producer.produce(pipe.state_topic, b"", b"filler")
        producer.flush()
        records = pipe.read(pipe.state_topic)
        manifests = [each for each in records if each.key().endswith(b"manifest")]
        return len(manifests) == 1 and all(each.value() is not None for each in records)

    wait_until(compacted)
    pipe.produce(THIRD)
    pipe.run()
    assert pipe.alerts() == pipe.undisturbed()


def test_new_rules_and_a_new_monitor_keep_the_models(crashed):
    rules = {"alpha": 0.02, "direction": "up", "persistence": "2/3", "min_change": "1%"}
    rules |= {"silence": "1h", "resolve_after": 5, "memory": "64MiB"}
    crashed.settings["monitors"] = [LOAD | rules, TRAFFIC, LOAD | {"name": "new"}]
    crashed.produce(THIRD)
    crashed.run()
    assert learned(crashed) == sent(EVENTS)
    assert learned(crashed, "new") == sent(THIRD)
    assert len(open_incidents(crashed.alerts())) == sum(
        each["incidents"] for each in state(crashed, "show").values()
    )


def test_reordering_detectors_and_spelling_out_defaults_keep_the_models(pipeline, caplog):
    pipe = pipeline([LOAD | {"detectors": ["zscore", "kmeans"]}])
    pipe.produce(FIRST)
    pipe.run()
    spelled = [{"name": "KMeans", **msgspec.structs.asdict(KMeans())}, {"zscore": {}}]
    pipe.settings["monitors"] = [LOAD | {"detectors": spelled, "features": {"cpu": "cpu"}}]
    pipe.produce(SECOND)
    pipe.run()
    assert "anew" not in caplog.text
    assert pipe.alerts() == pipe.undisturbed()


def test_turning_silence_off_resolves_the_silences(crashed):
    def open_silences():
        return open_incidents([each for each in crashed.alerts() if each["kind"] == "silence"])

    assert open_silences()
    crashed.settings["monitors"] = [LOAD, TRAFFIC | {"silence": None}]
    crashed.run()
    assert not open_silences()
    assert state(crashed, "show")["traffic"]["keys"] == 8


def test_a_new_model_relearns_only_its_monitor_and_says_so(crashed, caplog):
    assert open_incidents(crashed.alerts())
    crashed.settings["monitors"] = [LOAD, TRAFFIC | {"window": "20s"}]
    crashed.run()
    assert "monitor traffic learns anew, because its window changed" in caplog.text
    assert learned(crashed) == sent(FIRST + SECOND)
    assert state(crashed, "show")["traffic"]["keys"] == 0
    assert not open_incidents([each for each in crashed.alerts() if each["monitor"] == "traffic"])


def test_the_last_monitor_to_leave_a_shuffle_resolves_its_incidents(pipeline):
    pipe = pipeline([TRAFFIC], partitions=2)
    pipe.produce(generate(4000), keyed=False)
    pipe.run()
    assert open_incidents(pipe.alerts())
    [shuffle] = [name for name in pipe.admin.list_topics().topics if f"{pipe.name}.shuffle" in name]
    pipe.settings["kafka"]["keyed_by"] = "zone"
    pipe.settings["monitors"] = [LOAD | {"key": "zone"}]
    pipe.run()
    assert not open_incidents(pipe.alerts())

    pipe.delete(shuffle)  # as the log says that one may
    pipe.settings["monitors"] = [TRAFFIC]
    pipe.produce(SECOND, keyed=False)
    assert total(pipe.run(), "events_total") == len(SECOND)


@pytest.mark.parametrize(
    ("partitions", "wrong", "right"),
    [
        (1, {"time": "due"}, {"time": "ts"}),
        (2, *({"time": "day", "time_format": f"%Y {each} %T"} for each in ("%d %m", "%m %d"))),
    ],
)
def test_corrected_times_owe_nothing_to_the_wrong_ones(pipeline, partitions, wrong, right):
    def dated(event):
        day = datetime.fromtimestamp(event["ts"] / 1000 - 10 * 86_400, UTC)  # 5 January
        return event | {"due": event["ts"] + 10**9, "day": f"{day:%Y %m %d %T}"}

    pipe = pipeline([TRAFFIC], partitions)
    pipe.settings |= wrong
    pipe.produce(map(dated, FIRST[:2000]), keyed=False)

    def commit_and_die(worker, outboxes):
        if any(each.records for each in outboxes):
            raise InterruptedError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Worker, "_report", commit_and_die)  # which leaves blocks in the shuffle
        pipe.run()
    pipe.settings |= right
    state(pipe, "resume")
    assert all(task.progress.newest == EARLY for task in inspect(pipe.config))
    pipe.produce(map(dated, FIRST[2000:4000]), keyed=False)
    metrics = pipe.run()
    assert total(metrics, "late_events_total") == 0
    assert total(metrics, "events_total") >= 2000


def test_expired_offsets_change_nothing(crashed):
    crashed.admin.delete_consumer_groups([crashed.name])[crashed.name].result()
    crashed.produce(THIRD)
    crashed.run()
    assert crashed.alerts() == crashed.undisturbed()


def test_an_offset_moved_on_skips_events_and_says_so(crashed, caplog):
    crashed.produce(THIRD)
    crashed.move_offset(20_000)
    crashed.run()
    assert "moved on from 16000 to 20000" in caplog.text
    assert learned(crashed) == sent(FIRST + SECOND + EVENTS[20_000:])


@pytest.mark.parametrize(("mend", "kept"), [("resume", EVENTS[:16_000]), ("reset", SECOND)])
def test_an_offset_moved_back_stops_until_it_is_mended(crashed, mend, kept):
    crashed.move_offset(8000)
    with pytest.raises(StateError, match=f"moved back from 16000 to 8000.*state {mend}"):
        crashed.run()
    assert "nothing" not in state(crashed, mend)
    crashed.run()
    assert learned(crashed) == sent(kept)


@pytest.mark.parametrize(
    ("deleted_to", "said"),
    [(12_000, "4000 records since the snapshot are gone"), (20_000, "16000 to 19999 were deleted")],
)
def test_deleted_input_is_reported_and_passed(crashed, caplog, deleted_to, said):
    crashed.produce(THIRD)
    [deletion] = crashed.admin.delete_records(
        [confluent_kafka.TopicPartition(crashed.topic, 0, deleted_to)]
    ).values()
    deletion.result()
    assert total(crashed.run(), "lost_records_total") == max(deleted_to - 16_000, 0)
    assert said in caplog.text
    assert learned(crashed) == sent(FIRST + EVENTS[deleted_to:])


def test_compacted_input_is_reported_and_passed(crashed, caplog):
    eager = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.01"}
    entries = [
        ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in eager.items()
    ]
    resource = ConfigResource("topic", crashed.topic, incremental_configs=entries)
    crashed.admin.incremental_alter_configs([resource])[resource].result()

    def compacted():
        crashed.produce(THIRD[:1])
        return len(crashed.read(crashed.topic)) < 1000

    wait_until(compacted)
    crashed.run()
    assert "records since the snapshot are gone" in caplog.text
    assert crashed.lag() == 0


def test_added_partitions_stop_keyed_monitors_until_that_is_accepted(crashed):
    crashed.admin.create_partitions([NewPartitions(crashed.topic, 2)])[crashed.topic].result()
    wait_until(lambda: len(crashed.partitions(crashed.topic)) == 2)
    crashed.produce(THIRD)
    with pytest.raises(StateError, match=r"from 1 to 2 partitions.*state resume"):
        crashed.run()
    state(crashed, "resume")
    assert total(crashed.run(), "records_total") == len(THIRD)


def test_a_recreated_topic_stops_until_that_is_accepted(crashed):
    crashed.run()
    crashed.delete(crashed.topic)
    crashed.create(crashed.topic)
    crashed.produce(THIRD)
    with pytest.raises(StateError, match=r"created again.*state resume"):
        crashed.run()
    state(crashed, "resume")
    crashed.run()
    assert learned(crashed) == sent(EVENTS)


def test_a_deleted_state_topic_is_no_silent_reset(crashed):
    crashed.delete(crashed.state_topic)
    crashed.produce(THIRD)
    with pytest.raises(StateError, match=r"it is gone.*state reset"):
        crashed.run()
    state(crashed, "reset")
    crashed.run()
    assert learned(crashed) == sent(THIRD)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda sealed: sealed[:-1], "fails its checksum"),
        (lambda sealed: b"\x09" + sealed[1:], "format 9"),
    ],
)
def test_an_unreadable_manifest_stops_until_a_reset(crashed, damage, said):
    *_, last = (each for each in crashed.read(crashed.state_topic) if b"manifest" in each.key())
    producer = crashed.producer()
    producer.produce(crashed.state_topic, damage(last.value()), last.key())
    producer.flush()
    with pytest.raises(StateError, match=said):
        crashed.run()
    state(crashed, "reset", "--rewind")
    crashed.run()
    assert learned(crashed) == sent(FIRST + SECOND)


def test_arrays_of_another_version_stop_until_that_monitor_is_reset(crashed, monkeypatch):
    original = Keys.__init__

    def upgraded(self, learned_state, fields):
        original(self, learned_state, fields)
        learned_state.keys.declare("new_in_this_version")

    monkeypatch.setattr(Keys, "__init__", upgraded)
    crashed.settings["monitors"] = [LOAD]
    with pytest.raises(StateError, match=r"new_in_this_version.*reset CONFIG --monitor load"):
        crashed.run()
    state(crashed, "reset", "--monitor", "load")
    crashed.produce(THIRD)
    crashed.run()
    assert learned(crashed) == sent(THIRD)


def test_forgetting_a_key_and_resetting_resolve_incidents(crashed):
    silent = open_incidents([each for each in crashed.alerts() if each["key"] == "host0"])
    assert silent
    assert "nothing to mend" in state(crashed, "resume")
    assert "in load, traffic" in state(crashed, "forget", "--key", "host0")
    assert not silent & open_incidents(crashed.alerts())
    assert "no monitor knows" in state(crashed, "show", "--key", "host0", code=2)
    assert state(crashed, "show")["load"]["keys"] == 7

    state(crashed, "reset", "--monitor", "traffic")
    assert {name: each["keys"] for name, each in state(crashed, "show").items()} == {
        "load": 7,
        "traffic": 0,
    }
    state(crashed, "reset")
    assert not open_incidents(crashed.alerts())
    assert state(crashed, "show")["load"]["keys"] == 0


def test_state_can_be_shown_but_not_changed_under_a_worker(pipeline):
    pipe = pipeline()
    pipe.produce(FIRST)
    with pipe.running() as metrics:
        wait_until(lambda: total(metrics, "records_total") == len(FIRST))
        assert learned(pipe) == sent(FIRST)
        assert "Stop them first" in state(pipe, "reset", code=2)


def test_river_models_need_the_secret_that_signed_them(pipeline):
    pipe = pipeline([LOAD | {"detectors": [{"name": "river", "model": "HalfSpaceTrees"}]}])
    pipe.produce(FIRST[:500])
    with pytest.raises(UserError, match="state_secret"):
        pipe.run()
    pipe.settings["kafka"]["state_secret"] = "the first secret"
    pipe.run()
    assert learned(pipe) == sent(FIRST[:500])
    pipe.settings["kafka"]["state_secret"] = "another secret"
    with pytest.raises(UserError, match="sign"):
        pipe.run()
