"""What `init` makes of records as their producers' manuals show them."""

import json
from datetime import UTC, datetime

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

import stream_detect
from tests.feeds import producers
from tests.feeds.commands import command, draft_of, written
from tests.feeds.producers import START

SECONDS = range(START + 86_400, START + 86_400 + 600, 10)
MESSAGE = "Processed order 17 in time"


def moment(second):
    return datetime.fromtimestamp(second, UTC)


def names(draft):
    return [each.name for each in draft.monitors if not each.silence]


@pytest.mark.parametrize(
    "header",
    [
        "[%a %b %d %H:%M:%S.%f %Y] ",
        "I%m%d %H:%M:%S.%f    4121 server.go:81] ",
        "%Y-%m-%d %H:%M:%S.123 UTC ",
        "INFO:%Y-%m-%d %H:%M:%S,123:",
        "[INFO] %Y-%m-%d %H:%M:%S ",
        'time="%Y-%m-%dT%H:%M:%SZ" ',
        "level=info ts=%Y-%m-%dT%H:%M:%S.123Z ",
    ],
)
def test_a_line_has_a_time_wherever_its_logger_puts_it(header, tmp_path):
    path = written(tmp_path, "app.log", (f"{moment(s):{header}}{MESSAGE}" for s in SECONDS))
    draft = draft_of(path)
    assert (draft.time, names(draft)) == ("time", ["new-lines", "surges"])
    assert not stream_detect.scan(path, draft).rejects


@pytest.mark.parametrize(
    ("field", "others"),
    [
        ("message", {"log": {"file": {"inode": "131090", "device_id": "2049"}}}),
        ("short_message", {"version": "1.1", "level": 6}),
        ("MESSAGE", {"PRIORITY": "6", "_UID": "0"}),
        ("@m", {}),
        ("textPayload", {}),
    ],
)
def test_a_shippers_numbers_are_no_features(field, others, tmp_path):
    records = ({"timestamp": second, field: MESSAGE, **others} for second in SECONDS)
    draft = draft_of(written(tmp_path, "log.jsonl", records))
    assert names(draft) == ["new-lines", "surges"]
    assert draft.monitors[0].categories == [f"template({field})"]
    assert not draft.has_labels


@pytest.mark.parametrize("as_json", [False, True])
def test_an_otlp_body_may_be_a_map_with_the_message(as_json, tmp_path):
    body = {"kvlist_value": {"values": producers.attributes(level="info", message=MESSAGE)}}
    lines = [{"time_unix_nano": second * 10**9, "body": body} for second in SECONDS]
    request = LogsData(resource_logs=[{"scope_logs": [{"log_records": lines}]}])
    record = (
        MessageToJson(request, indent=None).encode() if as_json else request.SerializeToString()
    )
    assert names(draft_of(producers.write(tmp_path / "logs", [record]))) == ["new-lines", "surges"]


def test_an_access_log_is_watched_by_its_statuses(tmp_path):
    def line(second):
        status = 502 if second >= START + 2 * 3600 else 200
        time = f"{moment(second):%d/%b/%Y:%H:%M:%S} +0000"
        return f'192.0.2.7 - - [{time}] "GET /a\\"b HTTP/1.1" {status} 612 "-" "curl/8.5.0"'

    path = written(tmp_path, "access.log", map(line, range(START, START + 7500, 2)))
    [alert] = stream_detect.scan(path, draft_of(path)).alerts
    assert (alert["time"], alert["fields"][0]["name"]) == ("2027-01-01T02:01:00.000Z", "errors")


def test_a_date_in_a_change_log_is_no_amount(tmp_path):
    def change(second):
        row = {"total": second % 997, "ship_on": second // 86_400 + second % 3}
        return {"after": row, "op": "c", "source": {"ts_ms": second * 1000}}

    draft = draft_of(written(tmp_path, "orders.jsonl", map(change, SECONDS)))
    assert draft.monitors[0].feature_names == ["after.total"]


@pytest.mark.parametrize(("errors_per_step", "persistence"), [(0, 2), (1, None)])
def test_clocks_are_ignored_and_an_idle_counter_needs_two_steps(
    errors_per_step, persistence, tmp_path
):
    def samples(second):
        values = {"head_max_time": second * 1000, "free_bytes": START}
        values["errors_total"] = errors_per_step * (second - START)
        return [
            json.dumps({"name": name, "labels": {"job": "a"}, "value": value, "timestamp": second})
            for name, value in values.items()
        ]

    draft = draft_of(written(tmp_path, "m.jsonl", (each for s in SECONDS for each in samples(s))))
    assert draft.input.series.ignored == ["head_max_time"]
    assert [each.persistence for each in draft.monitors if each.name == "counters"] == [persistence]


@pytest.mark.parametrize(
    ("monitor", "advice"),
    [
        ({"categories": ["msg"]}, "Watch template(msg)"),
        ({"key": "name", "where": "type == counter", "features": ["value"]}, "Watch rate(value)"),
    ],
)
def test_check_fails_what_could_never_be_normal(monitor, advice, tmp_path):
    rows = ({"name": "a_total", "value": s, "msg": f"Order {s} is paid"} for s in SECONDS)
    settings = {"input": {"series": {"name": "name", "counters": ["*"]}}, "monitors": [monitor]}
    files = written(tmp_path, "c.yaml", [settings]), written(tmp_path, "rows.jsonl", rows)
    checked = command("check", *files)
    assert checked.exit_code == 1
    assert advice in checked.output


def test_a_date_in_an_unknown_form_is_asked_about(tmp_path):
    rows = (f"{day % 28 + 1}. März 2026,{day % 7}.5" for day in range(100))
    drafted = command("init", written(tmp_path, "rows.csv", ["Date,kw", *rows])).stdout
    assert "time: Date" in drafted
    assert "# time_format:" in drafted


def test_prometheus_text_is_no_log(tmp_path):
    lines = ["# TYPE up gauge", 'up{job="a b"} 1', "requests_total 1027 1395066363000"] * 9
    assert "line protocol" in command("init", written(tmp_path, "scrape.txt", lines)).stderr
