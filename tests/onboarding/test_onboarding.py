import json
import random
import subprocess
import sys
import uuid

import pytest
from click.testing import CliRunner
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_detect import config
from stream_detect.cli import main
from stream_detect.errors import UserError
from stream_detect.onboarding.init import with_assignments
from tests.registry import Registry

TYPES = {"payment_id": "string", "seq": "long", "shop": "string", "amount": "double"}
TYPES |= {"at": {"type": "long", "logicalType": "timestamp-millis"}, "method": "string"}
TYPES |= {"status": "int", "note": "string"}
SCHEMA = {
    "type": "record",
    "name": "P",
    "fields": [{"name": n, "type": t} for n, t in TYPES.items()],
}
SPIKE = 1900


def payments():
    rng = random.Random(1)
    for at in range(2000):
        yield {
            "payment_id": str(uuid.UUID(int=rng.getrandbits(128))),
            "seq": at,
            "shop": f"shop-{rng.randrange(8)}",
            "amount": 9000.0 if at == SPIKE else round(rng.gauss(50, 5), 2),
            "at": 1_800_000_000_000 + 1000 * at,
            "method": rng.choice(["card", "cash"]),
            "status": rng.choice([200, 402]),
            "note": f"thanks for order number {at}",
        }


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def assert_sensible(path):
    loaded = config.load(path)
    [monitor] = loaded.monitors
    assert (loaded.time, monitor.key, monitor.features) == ("at", "shop", ["amount"])
    assert monitor.categories == ["method", "status"]
    return loaded


@pytest.fixture
def file(tmp_path):
    (tmp_path / "payments.jsonl").write_text("\n".join(map(json.dumps, payments())))
    return tmp_path / "payments.jsonl"


@pytest.fixture
def admin(brokers):
    return AdminClient({"bootstrap.servers": brokers})


@pytest.fixture
def produce(brokers, admin):
    def topic_of(values, keys):
        topic = f"payments-{uuid.uuid4().hex[:8]}"
        admin.create_topics([NewTopic(topic, 3)])[topic].result()
        producer = Producer({"bootstrap.servers": brokers})
        for value, key in zip(values, keys, strict=True):
            producer.produce(topic, value, key)
        assert producer.flush(30) == 0
        return topic

    return topic_of


def test_a_file_gives_a_configuration_that_finds_its_fault(file, tmp_path):
    assert command("init", file, "-o", tmp_path / "c.yaml").exit_code == 0
    assert_sensible(tmp_path / "c.yaml")
    assert command("check", tmp_path / "c.yaml", file).exit_code == 0
    alerts = command("scan", file, "--config", tmp_path / "c.yaml").stdout.splitlines()
    assert SPIKE in [json.loads(alert)["source"]["offset"] for alert in alerts]
    assert "already exists" in command("init", file, "-o", tmp_path / "c.yaml").stderr


def test_odd_field_names_survive_the_trip_through_yaml(tmp_path):
    names = ["no", "a: b #c", "x\nname: y", "${HOME}", "max(t)", "@größe", "null", "a,b"]
    rows = [json.dumps(dict.fromkeys(names, at % 7 * 1.5)) for at in range(20)]
    (tmp_path / "odd.jsonl").write_text("\n".join(rows))
    command("init", tmp_path / "odd.jsonl", "-o", tmp_path / "c.yaml")
    assert config.load(tmp_path / "c.yaml").fields.numbers == tuple(names)


def test_a_secret_is_written_only_as_a_variable(file):
    start = ("init", file, "--topic", "t", "--set")
    refused = command(*start, "sasl.password=hunter2")
    assert (refused.exit_code, "hunter2" in refused.output) == (2, False)
    refused = command(*start[:-1], "--registry", "http://me:hunter2@localhost:8081")
    assert (refused.exit_code, "hunter2" in refused.output) == (2, False)
    assert "username: '123'" in command(*start, "sasl.username=123").stdout
    assert "password: ${PASSWORD}" in command(*start, "sasl.password=${PASSWORD}").stdout


def test_an_avro_topic_goes_through_init_and_check_unwritten(brokers, admin, produce, tmp_path):
    with Registry() as registry:
        serialize = AvroSerializer(registry.client(), json.dumps(SCHEMA))
        context = SerializationContext("payments", MessageField.VALUE)
        values = [serialize(each, context) for each in payments()]
        topic = produce(values, [each["shop"] for each in payments()])
        start = ("init", "--brokers", brokers, "--topic", topic, "-o", tmp_path / "c.yaml")
        assert "--registry" in command(*start).stderr
        command(*start, "--registry", registry.url)
        kafka = assert_sensible(tmp_path / "c.yaml").kafka
        assert (kafka.format, kafka.keyed_by) == ("avro", "shop")
        checked = command("check", tmp_path / "c.yaml")
    assert checked.exit_code == 0
    assert "2,000 of 2,000 sampled records are usable" in checked.stdout
    assert [name for name in admin.list_topics().topics if topic in name] == [topic]


def test_check_finds_a_wrong_keyed_by_a_misspelt_field_and_rejects(brokers, produce, tmp_path):
    values = [*map(json.dumps, payments()), "{"]
    topic, path = produce(values, map(str, range(len(values)))), tmp_path / "c.yaml"
    command("init", "--brokers", brokers, "--topic", topic, "-o", path)
    assert assert_sensible(path).kafka.keyed_by != "shop"
    kafka = {"brokers": brokers, "topic": topic, "keyed_by": "shop"}
    monitor = {"key": "shop", "features": ["amount", "statos"]}
    path.write_text(json.dumps({"kafka": kafka, "monitors": [monitor]}))
    checked = command("check", path)
    assert checked.exit_code == 1
    for part in (
        "`keyed_by: shop` does not hold",
        "Did you mean 'status'",
        "1 rejected, truncated",
    ):
        assert part in checked.stdout
    path.write_text(path.read_text().replace(topic, topic[1:]))
    assert f"Did you mean '{topic}'" in command("check", path).stdout


def test_check_refuses_a_river_model_that_run_could_not_sign(brokers, tmp_path):
    monitor = {"features": ["amount"], "detectors": [{"name": "river", "model": "LODA"}]}
    path = tmp_path / "c.yaml"
    path.write_text(
        json.dumps({"kafka": {"brokers": brokers, "topic": "t"}, "monitors": [monitor]})
    )
    checked = command("check", path)
    assert checked.exit_code == 2
    assert "state_secret" in checked.stderr


def test_check_finds_a_filter_that_passes_nothing(file, tmp_path):
    def checked(where):
        monitor = {"features": ["amount"], "where": where}
        (tmp_path / "c.yaml").write_text(json.dumps({"monitors": [monitor]}))
        return command("check", tmp_path / "c.yaml", file).stdout

    assert "`method == CARD` passes none" in checked("method == CARD")
    assert "passes none" not in checked("method == card")


def test_init_says_why_a_field_is_left_out_and_when_a_time_needs_a_format(tmp_path):
    rows = [f"01.02.2027 10:{at:02},prod,r{at},{at % 7}.5" for at in range(60)]
    (tmp_path / "t.csv").write_text("\n".join(["when,env,request,cpu", *rows]))
    draft = command("init", tmp_path / "t.csv", "--time", "when").stdout
    for part in ("env: never changes", "request: too many values", "# time_format:"):
        assert part in draft


def test_a_pipe_is_sampled_as_fully_as_a_file(file):
    init = [sys.executable, "-m", "stream_detect", "init", "-"]
    draft = subprocess.run(init, input=file.read_text(), capture_output=True, text=True).stdout
    assert "from 1,000 rows" in draft


@pytest.mark.parametrize("header", ["Authorization", "X-Api-Key"])
def test_a_registrys_secret_header_is_not_written_out(header):
    with pytest.raises(UserError, match="in clear"):
        with_assignments({}, [f"registry.headers.{header}=abc"])
    assert with_assignments({}, [f"registry.headers.{header}=${{TOKEN}}", "registry.headers.Org=a"])
