import numpy as np
import pytest

from stream_detect.metrics import bands
from stream_detect.metrics.worst import HOLD_SECONDS
from tests.metrics.worker import FLEET, Worker

PARTS = ("value", "expected", "low", "high")


def test_bands_agree_with_a_walk_through_the_events():
    worker, random = Worker(export_bands=True), np.random.default_rng(1)
    shown = {}  # by key and field: the score if flagged, when it was read, and the figures
    for size in [3000, *random.integers(1, 60, 40)]:
        worker.now += 4
        b = random.choice([np.nan, 0, 30], size, p=[0.2, 0.79, 0.01]) + random.normal(50, 1, size)
        [scored] = worker.feed(list(random.choice(FLEET, size)), b).scored["m"]
        figures, best = np.stack([scored.values, *scored.band()], axis=2), {}
        for row, column in zip(*np.nonzero(np.isfinite(scored.values)), strict=True):
            score = scored.verdicts.scores[row] if scored.flagged[row] else 0
            cell = scored.key(row), "ab"[column]
            if score >= best.get(cell, [0])[0]:
                best[cell] = score, worker.now, figures[row, column].tolist()
        for cell, new in best.items():
            old = shown.get(cell, new)
            shown[cell] = new if new[0] >= old[0] or new[1] - old[1] > HOLD_SECONDS else old
        for index, part in enumerate(PARTS):
            samples = worker.samples(f"band_{part}")
            exported = {(s.labels["key"], s.labels["field"]): s.value for s in samples}
            assert exported == {cell: each[2][index] for cell, each in shown.items()}


def test_a_spike_shows_once_committed_and_for_a_scrape_interval():
    worker = Worker(export_bands={"key": "host-3"})
    worker.metrics.tally(0, worker.process(FLEET), worker.engine)
    assert not worker.keys()
    worker.feed(["host-3"], b=500)
    worker.feed(FLEET)
    assert worker.value("band_value", field="b") == 500
    assert 45 < worker.value("band_low", field="b") < worker.value("band_high", field="b") < 55
    assert worker.value("band_score") > 4
    worker.now += HOLD_SECONDS + 1
    worker.feed(FLEET)
    assert worker.value("band_value", field="b") < 55
    assert worker.value("band_score") < 4
    worker.metrics.revoked(0)
    assert not worker.keys() | worker.keys("band_score")


def test_keys_are_selected_by_their_present_labels():
    selection = {"zone": "b", "team": "x"}
    worker = Worker(labels=["zone"], fixed_labels={"team": "x"}, export_bands=selection)
    for zones in ({"host-1": "b", "host-2": "b"}, {"host-2": "b", "host-3": "b"}):
        worker.zones = zones
        worker.now += bands.REVIEW_SECONDS + 1
        worker.feed(FLEET)
        assert worker.keys() == zones.keys()


def test_the_cap_holds_and_idle_keys_make_room(monkeypatch):
    monkeypatch.setattr(bands, "MOST_BANDS", 8)
    worker = Worker(export_bands=True)
    worker.feed(FLEET)
    first = worker.keys()
    assert (len(first), worker.value("bands_full")) == (4, 1)
    worker.now += bands.IDLE_SECONDS + 1
    others = sorted(set(FLEET) - first)[:3]
    worker.feed(others)
    assert (worker.keys(), worker.value("bands_full")) == (set(others), 0)


def test_a_key_that_takes_anothers_slot_is_not_taken_for_it():
    worker = Worker(export_bands={"key": "mine"})
    [before] = worker.feed(["mine"], b=1).scored["m"]
    worker.engine.forget("m", "mine")
    [after] = worker.feed(["secret"], b=2).scored["m"]
    assert before.slots.tolist() == after.slots.tolist()
    assert worker.value("band_value", field="b") == 1


def test_known_keys_cost_no_look_at_their_labels(monkeypatch):
    worker = Worker(labels=["zone"], export_bands={"zone": "a"})
    worker.feed(FLEET)
    monkeypatch.setattr(worker.engine, "matching", pytest.fail)
    worker.feed(FLEET)
    assert worker.keys() == set(FLEET)


@pytest.mark.thorough
def test_a_monitor_of_categories_exports_only_scores():
    worker = Worker(features=[], categories=["zone"], detectors=None, export_bands=True)
    worker.feed(FLEET)
    assert (worker.keys(), worker.keys("band_score")) == (set(), set(FLEET))
