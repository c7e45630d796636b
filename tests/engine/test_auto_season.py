"""What `season: auto` may cost: nothing where there is no rhythm, no room or no steady key."""

import numpy as np
import pytest

from benchmarks import routines
from stream_detect.config.sizes import MONITOR_BYTES
from stream_detect.engine.keys.names import BYTES_PER_NAME
from stream_detect.engine.keys.retirement import FULL
from tests.engine.streams import batch_of, engine_of, feed
from tests.scoring.timed import DAY, clock, fired, scan


@pytest.mark.parametrize("routine", [routines.noise, routines.skewed_noise, routines.random_walk])
def test_without_a_rhythm_it_is_no_worse_than_none(routine):
    random, t = np.random.default_rng(0), clock(10, 300)
    values = routine(random, t[:, None], 10)
    rows, keys = random.integers(3 * 288, len(t), 60), np.arange(60) % 10
    values[rows, keys] += 2 * np.quantile(np.abs(np.diff(values, axis=0)), 0.999)
    faulty = np.isin(np.arange(values.size), 10 * rows + keys)
    found, false = {}, {}
    for season in "auto", "none":
        result = scan(t, values, season=season, alpha=1e-3)
        found[season] = np.count_nonzero(result.scores[faulty] > 3)
        false[season] = sum(not faulty[alert["source"]["offset"]] for alert in fired(result))
    assert found["auto"] >= 0.9 * found["none"] > 0
    assert false["auto"] <= 1.25 * false["none"] + 3


def readings(keys, step, days):
    t = clock(days, step)
    names, x = [f"k{key}" for key in range(keys)], np.random.default_rng(0).normal
    return batch_of(np.repeat(t, keys), key=names * len(t), x=x(size=keys * len(t)))


def profiles(engine):
    return np.count_nonzero(engine.states["default"].keys["history"]["profile"])


@pytest.mark.parametrize(("step", "expected"), [(3600, 5), (DAY // 4, 0), (DAY, 0)])
def test_only_keys_that_send_steadily_get_a_profile(step, expected):
    engine = engine_of(key="key", features=["x"])
    feed(engine, readings(5, step, 100))
    assert profiles(engine) == expected


@pytest.mark.parametrize("late", [False, True], ids=["from the start", "joining later"])
def test_it_never_causes_an_eviction(late):
    batch = readings(600, 900, 2)
    if late:
        rows = np.arange(len(batch))
        batch = batch.take(rows[(rows % 600 < 200) | (rows > len(batch) / 2)])
    settings = {"key": "key", "features": ["x"], "detectors": None}
    plain = engine_of(season="none", **settings)
    feed(plain, batch)
    memory = int(1.4 * plain.gauges()["default"]["bytes"])
    assert not feed(engine_of(season="none", memory=memory, **settings), batch).counts["evicted"]
    engine = engine_of(memory=memory, **settings)
    assert not feed(engine, batch).counts["evicted"]
    assert 0 < profiles(engine) < 600


def test_100_000_seasonal_series_fit_in_the_default_cap_and_in_a_gibibyte():
    engine = engine_of(key="key", features=["x"], detectors=None)
    feed(engine, readings(3, 300, 1))
    tables = engine.states["default"].tables
    assert profiles(engine) == 3
    each = BYTES_PER_NAME + sum(tables[name].row_bytes for name in tables.keys() - {"shared"})
    assert 100_000 * each <= min(FULL * MONITOR_BYTES, 2**30)
