import numpy as np

from tests.engine.streams import batch_of, run

FEATURES = ["count(10m)", "sum(amount, 10m)", "time_since_last"]


def slow_velocity(seconds, keys, amounts):
    rows = []
    for row, (second, key) in enumerate(zip(seconds, keys, strict=True)):
        own = np.flatnonzero(keys[: row + 1] == key)
        recent = own[seconds[own] > second - 600]
        gap = second - seconds[own[-2]] if len(own) > 1 else np.nan
        rows.append([len(recent), np.nansum(amounts[recent]), gap])
    return np.array(rows)


def compare(cards):
    random = np.random.default_rng(0)
    seconds = np.cumsum(random.integers(0, 8, 2000))
    keys = random.integers(cards, size=2000).astype(str)
    amounts = np.where(random.random(2000) < 0.05, np.nan, random.uniform(5, 50, 2000))
    result = run(batch_of(seconds, key=keys.tolist(), amount=amounts), key="key", features=FEATURES)
    return result.values, slow_velocity(seconds, keys, amounts)


def test_velocity_is_exact_for_sparse_keys():
    np.testing.assert_allclose(*compare(cards=150))


def test_velocity_is_close_for_busy_keys():
    fast, slow = compare(cards=1)
    assert np.nanmax(np.abs(fast - slow)[1:, :2] / slow[1:, :2]) < 0.1
    np.testing.assert_array_equal(fast[:, 2], slow[:, 2])


def test_a_stray_time_leaves_no_trace():
    batch = batch_of([0, 10, 20, 4e7, 30], amount=np.ones(5))
    values = run(batch, features=FEATURES).values
    assert np.isnan(values[3]).all() and values[4].tolist() == [4, 4, 10]


def test_a_feature_s_filter_picks_what_it_counts():
    features = {"failures": {"value": "count(1m)", "where": "result == failed"}}
    batch = batch_of([0, 1, 2, 3, 62], result=["ok", "failed", "ok", "failed", "ok"])
    assert run(batch, features=features).values.ravel().tolist() == [0, 1, 1, 2, 1]


def test_a_burst_of_small_payments_is_flagged_at_the_payment():
    random = np.random.default_rng(0)
    size, burst = 20_000, slice(15_000, 15_010)
    cards = random.integers(2000, size=size)
    amounts = random.lognormal(3, 0.5, size)
    cards[burst], amounts[burst] = 7, 15
    batch = batch_of(np.arange(size) * 20, card=cards.astype(str).tolist(), amount=amounts)
    result = run(batch, key="card", features=["amount", "count(10m)"], detectors=None)
    (alert,) = [each for each in result.firing if each["key"] == "7"]
    assert 15_000 < alert["source"]["offset"] < 15_006
    assert alert["fields"][0]["name"] == "count(10m)"
