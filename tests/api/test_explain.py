import json
from datetime import UTC, datetime

import numpy as np
import pytest

from stream_detect import UserError, explain, scan

START, SPIKE, DIP = 1_800_000_000, 700, 800
SETTINGS = {"time": "ts", "key": "host", "features": ["cpu", "load"], "detectors": ["zscore"]}


def when(minute):
    return datetime.fromtimestamp(START + 60 * minute, UTC)


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    cpu, load = random.normal(50, 1, (2, 900, 2))
    cpu[SPIKE, 1], cpu[DIP, 1] = 90, 10
    return {
        "ts": np.repeat(START + 60 * np.arange(900), 2),
        "host": ["a", "b"] * 900,
        "cpu": cpu.ravel(),
        "load": load.ravel(),
    }


def test_it_tells_what_the_alert_told(rows):
    alert = next(each for each in scan(rows, **SETTINGS).alerts if each["key"] == "b")
    told = explain(rows, at=when(SPIKE + 0.5).isoformat(), of="b", **SETTINGS)
    assert told["flagged"] and told["held_back_by"] == [] and told["incidents"] == [alert]
    assert all(told[name] == alert[name] for name in ("time", "score", "summary", "cause"))
    assert told["fields"][:1] == alert["fields"] and told["fields"][1]["name"] == "load"
    assert json.loads(json.dumps(told, allow_nan=False)) == told


def test_an_alert_for_one_event_does_not_stay_open(rows):
    told = explain(rows, at=when(DIP), of="b", emit="events", **SETTINGS)
    assert [each["time"] for each in told["incidents"]] == [told["time"]]


def test_a_quiet_key_has_its_score_and_band(rows):
    told = explain(rows, at=when(SPIKE), of="a", **SETTINGS)
    assert told["score"] == pytest.approx(scan(rows, **SETTINGS).scores[2 * SPIKE], abs=1e-3)
    assert told["held_back_by"] == ["alpha"] and told["cause"] is None and not told["incidents"]
    assert all(each["low"] < each["value"] < each["high"] for each in told["fields"])


@pytest.mark.parametrize(
    "setting",
    [
        {"direction": "up"},
        {"min_change": 60},
        {"persistence": 3},
        {"alpha": 1e-300},
        {"where": "cpu > 20"},
        {"mutes": [{"from": when(DIP - 5).isoformat(), "until": when(DIP + 5).isoformat()}]},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_it_names_the_setting_that_held_an_alert_back(rows, setting):
    told = explain(rows, at=when(DIP), of="b", **SETTINGS, **setting)
    assert told["held_back_by"] == list(setting) and not told["flagged"]
    assert datetime.fromisoformat(told["time"]) == when(DIP)


def test_a_key_that_is_warming_up_has_values_and_no_score(rows):
    told = explain(rows, at=when(1), of="b", **SETTINGS)
    assert told["warming"] and told["score"] is None and told["held_back_by"] == []
    assert {each["value"] for each in told["fields"]} == {rows["cpu"][3], rows["load"][3]}


def test_a_window_holds_its_start_and_not_its_end(rows):
    settings = SETTINGS | {"window": "10m", "features": ["max(cpu)"]}
    highest = [
        explain(rows, at=when(minute), of="b", **settings)["fields"][0]["value"]
        for minute in (SPIKE - 0.01, SPIKE, SPIKE + 9.99, SPIKE + 10)
    ]
    assert [value == 90 for value in highest] == [False, True, True, False]
    assert explain(rows, at=when(5000), of="b", **settings)["fields"] == []


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"of": "c"}, "no usable event of the key 'c'"),
        ({}, "name the key to explain: a value of host"),
        ({"of": "a", "key": None}, "no monitor has a `key`"),
        ({"of": "a", "at": when(-1)}, "came after"),
        ({"of": "a", "at": "noon"}, "not a time"),
        ({"of": "a", "time": None}, "needs the events' times"),
    ],
)
def test_a_question_without_an_answer_says_why(rows, question, message):
    with pytest.raises(UserError, match=message):
        explain(rows, **SETTINGS | question)


def test_an_ordinary_event_lies_within_the_range_that_is_shown():
    random = np.random.default_rng(0)
    rows = {"ts": 1_800_000_000 + np.arange(400), "x": random.uniform(45, 55, 400), "y": [5] * 400}
    for at in rows["ts"][-5:]:
        told = explain(rows, at=str(at), time="ts", detectors=["knn"])
        assert all(each["low"] <= each["value"] <= each["high"] for each in told["fields"])
