"""Inputs on which streaming detectors are known to crash, fall silent or cry wolf."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import stream_detect
from tests.detectors.harness import Rig
from tests.scoring.streams import FLAGGED, firing, near, scan


@pytest.mark.parametrize(("last", "alerts"), [(500, [200]), (5.0000001, [])])
def test_a_change_after_a_constant(last, alerts):
    result = scan([5.0] * 200 + [last])
    assert np.isfinite(result.scores[100:]).all()
    assert list(firing(result)) == alerts


@pytest.mark.parametrize("detectors", [None, ["density"]])
def test_a_tiny_step_away_from_duplicates(detectors):
    assert 0 <= scan([(3, 7)] * 50 + [(3.001, 7)], detectors=detectors).scores[-1] < 2


@pytest.mark.parametrize(
    "bad", [{"x": each} for each in (np.nan, np.inf, None, "-")] + [{}], ids=str
)
def test_an_event_s_other_features_are_scored_and_its_bad_one_is_not_learned(bad, tmp_path):
    events = [{"x": x, "y": y} for x, y in near(10, (1000, 2)).tolist()]
    for row in range(5, 1000, 10):
        events[row] = {"y": events[row]["y"], **bad}
    events[805]["y"] = events[900]["x"] = 50
    path = tmp_path / "events.jsonl"
    path.write_text("\n".join(map(json.dumps, events)))
    result = stream_detect.scan(path, features=["x", "y"], alpha=1e-5)
    assert np.isfinite(result.scores[100:]).all() and not result.rejects
    [y], [x] = (firing(result)[row]["fields"] for row in (805, 900))
    assert (x["name"], y["name"], len(firing(result))) == ("x", "y", 2)
    assert [x["low"], x["high"]] == pytest.approx([7, 13], abs=0.3)


def test_a_small_spike_among_large_values():
    values = 1e9 + np.random.default_rng(0).integers(2, size=1001)
    values[-1] += 20
    assert list(firing(scan(values))) == [1000]


@pytest.mark.parametrize("row", [0, 1, 2, 50, 500])
def test_a_huge_spike_hides_no_later_fault(row):
    for seed in range(10):
        values = near(10, 1500, seed)
        values[row], values[-1] = 1e12, 25
        assert scan(values).scores[-1] > FLAGGED, f"seed {seed}"


def test_the_order_of_fields_and_extra_fields_change_nothing(tmp_path):
    rows, scores = near(0, (500, 3)).tolist(), []
    plain = [{"x": x, "y": y} for x, y, _ in rows]
    mixed = [{"z": z, "y": y, "x": x} if z > 0 else {"x": x, "w": [z], "y": y} for x, y, z in rows]
    for events in plain, mixed:
        path = tmp_path / "events.jsonl"
        path.write_text("\n".join(map(json.dumps, events)))
        scores.append(stream_detect.scan(path, features=["x", "y"]).scores)
    assert np.nanstd(scores[0]) > 0
    assert_array_equal(*scores)


def test_scoring_a_point_twice_without_learning_changes_nothing():
    rig = Rig(None, 2)
    rig.scores(near(0, (1000, 2)))
    before = rig.arrays()
    first, second = (rig.scores([[9, 0]], learn=False) for _ in range(2))
    assert first == second > FLAGGED and rig.arrays() == before


def test_an_event_has_no_score_exactly_when_its_key_is_said_to_be_warming():
    rig, random, warming, unscored = Rig(None, 1), np.random.default_rng(0), [], []
    rig.state.keys.reserve(100)
    for slot in np.minimum(random.zipf(1.4, (600, 1)), 99):
        warming.append(rig.scorer.warming(slot)[0])
        unscored.append(np.isnan(rig.scores(random.normal(size=(1, 1)), slots=slot)[0]))
    assert warming == unscored and warming[0] and not all(warming)


@pytest.mark.parametrize("earlier", [0, 1, 3, 8])
def test_a_young_key_is_scored_against_the_population(earlier):
    ordinary, odd = [-1] * (earlier + 1), [-2] * (earlier + 1)
    keys = np.r_[np.arange(10_000) % 2000, ordinary, odd]
    values = near(50, len(keys))
    values[-1] = 80
    scores = scan(values, keys).scores
    assert scores[-len(odd) - 1] < 2 and scores[-1] > FLAGGED
