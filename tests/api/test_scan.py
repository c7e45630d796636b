from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import stream_detect
from stream_detect import UserError
from stream_detect.api.evaluation import ranking
from stream_detect.config import Fields
from stream_detect.engine.alerting.alerts import iso
from stream_detect.events import frames
from stream_detect.events.columns import Columns
from stream_detect.events.frames import Frame
from tests.api.hosts import FAULT, hosts

SETTINGS = {"key": "host", "time": "ts", "features": ["cpu"], "detectors": ["zscore"]}


def test_every_kind_of_source_gives_the_same_alerts_and_scores(tmp_path):
    frame = hosts()
    frame.write_csv(tmp_path / "a.csv")
    frame.write_ndjson(tmp_path / "a.jsonl")
    frame.write_parquet(tmp_path / "a[1].parquet")
    expected = stream_detect.scan(frame, **SETTINGS)
    assert FAULT in [alert["source"]["offset"] for alert in expected.alerts]
    for source in [*tmp_path.iterdir(), frame.to_dict(as_series=False), frame.to_dicts()]:
        result = stream_detect.scan(source, **SETTINGS)
        assert result.alerts == expected.alerts
        np.testing.assert_array_equal(result.scores, expected.scores)


def test_scores_line_up_with_rows_despite_rejects():
    frame = hosts().with_columns(ts=pl.when(pl.col("id") != 5).then("ts"))
    result = stream_detect.scan(frame, **SETTINGS)
    assert (len(result.scores), np.nanargmax(result.scores)) == (len(frame), FAULT)
    assert result.rejects == {"missing_time": 1}


def test_without_features_ids_times_and_labels_are_left_out(caplog):
    frame = hosts().with_columns(t=pl.col("id") / 8)
    with caplog.at_level("INFO", "stream_detect"):
        stream_detect.scan(frame, key="host", detectors=["zscore"])
    assert "Features: cpu. Left out: id (id), ts (time), label (label), t (id)" in caplog.messages


def test_settings_may_be_numpy_and_pandas_values():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 2)))
    result = stream_detect.scan(frame, features=frame.columns, detectors=np.array(["zscore"]))
    assert np.isfinite(result.scores[-1])


def test_doubtful_input_gets_a_warning(caplog):
    columns = {"ts": [1, 2], "host": [None] * 2, "cpu": ["1", "12 ms"]}
    stream_detect.scan(columns, **SETTINGS)
    for part in ("host has no value", "'12 ms' in row 1"):
        assert part in caplog.text


@pytest.mark.parametrize(
    ("first", "form"), [(46389.5, "excel"), (20270102, "%Y%m%d"), (202701020930, "%Y%m%d%H%M")]
)
def test_a_date_in_digits_is_not_taken_for_an_epoch(first, form):
    columns = {"ts": [first], "host": ["a"], "cpu": [1]}
    with pytest.raises(UserError, match=f"--time-format .* {form}$"):
        stream_detect.scan(columns, **SETTINGS)
    [row] = Frame(columns).read(Columns(Fields(time="ts", time_format=form)))
    assert iso(int(row.batch.times[0])).startswith("2027-01-02")
    for written in ("1970-01-01T12:00:00", datetime(1970, 1, 1, 12)):
        assert stream_detect.scan(columns | {"ts": [written]}, **SETTINGS).rows == 1


def test_one_stray_time_is_not_taken_for_dates_in_digits():
    columns = {"ts": [46389, 1_800_000_000, 1_800_000_001], "host": ["a"] * 3, "cpu": [1, 2, 3]}
    assert stream_detect.scan(columns, **SETTINGS).rows == 3


def test_rows_in_another_order_than_time_are_refused_where_it_matters():
    by_host, windows = hosts().sort("host", "ts"), SETTINGS | {"features": None, "window": "10s"}
    with pytest.raises(UserError, match="newest rows first"):
        stream_detect.scan(hosts().reverse(), **SETTINGS)
    with pytest.raises(UserError, match=r"too late for a window.*Sort the rows by ts"):
        stream_detect.scan(by_host, **windows)
    assert stream_detect.scan(by_host, **SETTINGS).alerts


def test_a_first_row_of_values_is_not_taken_for_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("web-1,eu,41.5\nweb-2,us,39.0\n")
    with pytest.raises(UserError, match="needs a first line that names its columns"):
        stream_detect.scan(tmp_path / "a.csv")


def test_top_is_the_highest_scores_across_batches(monkeypatch):
    monkeypatch.setattr(frames, "ROWS_AT_ONCE", 300)
    result = stream_detect.scan(hosts(), top=7, include=["id"], **SETTINGS)
    best = np.argsort(-np.nan_to_num(result.scores), kind="stable")[:7].tolist()
    assert [alert["source"]["offset"] for alert in result.top] == best
    assert [int(alert["include"]["id"]) for alert in result.top] == best


def test_a_label_is_measured_and_changes_no_score():
    labelled = stream_detect.scan(hosts(), label="label", **SETTINGS)
    assert labelled.alerts == stream_detect.scan(hosts(), **SETTINGS).alerts
    assert labelled.metrics["roc_auc"] == labelled.metrics["recall"] == 1


def test_ranking_agrees_with_scikit_learn_on_tied_scores():
    rng = np.random.default_rng(1)
    truth = rng.random(500) < 0.2
    scores = (rng.normal(size=500) + truth).round(1)
    expected = roc_auc_score(truth, scores), average_precision_score(truth, scores)
    assert ranking(scores, truth) == pytest.approx(expected)


def test_keywords_override_a_configuration():
    monitors = [
        {"name": "load", "key": "host", "features": ["cpu"], "detectors": ["zscore"]},
        {"name": "traffic", "window": "1m"},
    ]
    config = {"time": "ts", "monitors": monitors}
    loose = stream_detect.scan(hosts(), config, monitor="load", alpha=0.05, emit="events")
    assert {alert["monitor"] for alert in loose.alerts} == {"load"}
    assert len(loose.alerts) > 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": ["cpuu"]}, "no field 'cpuu'. Did you mean 'cpu'"),
        ({"feature": ["cpu"]}, "unknown setting 'feature'. Did you mean 'features'"),
        ({"features": ["host"]}, "host holds no numbers"),
        ({"time": "host"}, "no row of the data can be used.*'web-0'"),
        ({"label": "cpu"}, "cannot also be a feature"),
        ({"label": "id"}, "use 1 or true for an anomaly"),
        ({"alpha": 2}, "^alpha"),
        ({"top": 0}, "at least 1"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        stream_detect.scan(hosts(), **SETTINGS | settings)
