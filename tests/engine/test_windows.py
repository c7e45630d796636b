from collections import defaultdict

import numpy as np
import pytest

from stream_detect.errors import UserError
from tests.engine.streams import batch_of, engine_of, feed, gather, run, second_of

FEATURES = {
    "count": "count",
    "errors": {"value": "count", "where": "status >= 500"},
    "ratio": {"value": "share", "where": "status >= 500"},
    **{name: f"{name}(x)" for name in ("sum", "mean", "min", "max", "median", "p95")},
    "users": "distinct(user)",
}


def slow_window(events):
    x = [event["x"] for event in events if not np.isnan(event["x"])]
    errors = sum(event["status"] >= 500 for event in events)
    spread = [np.mean(x), min(x), max(x), *np.quantile(x, [0.5, 0.95])] if x else [np.nan] * 5
    users = {event["user"] for event in events} - {None}
    return [
        len(events),
        errors,
        errors / len(events) if events else np.nan,
        sum(x),
        *spread,
        len(users),
    ]


def test_windows_agree_with_their_slow_twin():
    random = np.random.default_rng(0)
    size = 5000
    seconds = np.arange(size) - random.uniform(0, 50, size)
    columns = {
        "key": [f"k{number}" for number in random.zipf(2, size)],
        "user": [f"u{number}" if number else None for number in random.integers(20, size=size)],
        "status": random.choice([200, 404, 503], size),
        "x": np.where(random.random(size) < 0.1, np.nan, random.normal(0, 100, size)),
    }
    groups = defaultdict(list)
    for row, second in enumerate(seconds):
        event = {name: column[row] for name, column in columns.items()}
        groups[event["key"], second // 60 * 60 + 60].append(event)

    result = run(batch_of(seconds, **columns), key="key", window="1m", features=FEATURES)

    windows = list(zip(result.keys, result.seconds, strict=True))
    assert len(set(windows)) == len(windows) and set(groups) < set(windows)
    np.testing.assert_allclose(result.values, [slow_window(groups[each]) for each in windows])


@pytest.mark.parametrize("law", ["lognormal", "normal", "standard_cauchy"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_quantiles_of_a_large_window_are_close_in_rank(law, offset):
    x = getattr(np.random.default_rng(0), law)(size=50_000) + offset
    result = run(batch_of(np.zeros(len(x)), x=x), window="1m", features=["p50(x)", "p99(x)"])
    median, high = ((x <= value).mean() for value in result.values[0])
    assert median == pytest.approx(0.5, abs=0.02) and high == pytest.approx(0.99, abs=0.002)


@pytest.mark.parametrize(("users", "error"), [(255, 0), (20_000, 0.2)])
def test_distinct_counts_are_exact_and_then_close(users, error):
    batch = batch_of(np.zeros(2 * users), user=[str(number) for number in range(users)] * 2)
    result = run(batch, window="1m", features=["distinct(user)"])
    assert result.values[0, 0] == pytest.approx(users, rel=error)


def test_a_rate_survives_a_reset_and_readings_out_of_order():
    seconds = np.arange(0, 600, 10)
    total = np.where(seconds < 250, 7000 + 5 * seconds, 5 * (seconds - 240))
    order = np.r_[0:40, 41, 40, 42:60]
    result = run(batch_of(seconds[order], n=total[order]), window="1m", features=["rate(n)"])
    assert result.values.tolist() == [[5]] * 10


def poisson_seconds(rate, length, seed=0):
    random = np.random.default_rng(seed)
    return np.sort(random.uniform(0, length, random.poisson(rate * length)))


def test_a_burst_alerts_with_its_window():
    seconds = np.sort(np.r_[poisson_seconds(1, 30_000), 24_000 + poisson_seconds(2, 60)])
    (alert,) = run(batch_of(seconds), window="1m").firing
    assert second_of(alert) == 24_060 and alert["window"]["end"] == alert["time"]
    assert alert["fields"][0]["expected"] == pytest.approx(60, abs=2)
    assert alert["source"]["offset"] == np.searchsorted(seconds, 24_060) - 1


def test_an_empty_window_of_an_active_key_counts_as_zero():
    seconds = poisson_seconds(2, 30_000)
    keys = ["ab"[row % 2] if second < 24_000 else "a" for row, second in enumerate(seconds)]
    result = run(batch_of(seconds, key=keys), key="key", window="1m", direction="down")
    (alert,) = result.firing
    assert (alert["key"], second_of(alert), alert["fields"][0]["value"]) == ("b", 24_060, 0)


def test_sparse_keys_cost_nothing_per_tick():
    keys = [str(number % 5000) for number in range(10_000)]
    result = run(batch_of(np.arange(10_000) * 30, key=keys), key="key", window="1s")
    assert result.counts["windows"] == 10_000


@pytest.mark.parametrize(("season", "most"), [("none", 500), ("auto", 500 + 8 * 100)])
def test_a_long_gap_makes_a_bounded_number_of_empty_windows(season, most):
    result = run(batch_of(np.r_[0:100, 10**8 : 10**8 + 100]), window="1s", season=season)
    assert 200 < result.counts["windows"] < most


def test_the_cut_off_window_at_the_end_of_a_file_can_only_be_too_full():
    steady = poisson_seconds(2, 30_005)
    assert not run(batch_of(steady), window="1m").firing
    assert run(batch_of(np.r_[steady, np.full(500, 30_005)]), window="1m").firing


def test_windows_close_on_an_idle_topic_at_the_deadline_and_not_before():
    engine = engine_of(window="1m")
    feed(engine, batch_of(np.arange(50)), finish=False)
    deadline = int(batch_of([120]).times[0])
    assert not gather([engine.advance(deadline - 1)]).counts["windows"]
    assert engine.next_deadline() == deadline
    assert gather([engine.advance(deadline)]).values.tolist() == [[50]]


def test_windows_need_times():
    with pytest.raises(UserError, match="window needs the events' times"):
        engine_of(window="1m", timed=False)


@pytest.mark.parametrize("shape", [1e6, 2], ids=["poisson", "bursty"])
def test_the_false_alarm_rate_holds_for_counts(shape):
    random = np.random.default_rng(0)
    counts = random.poisson(np.geomspace(0.2, 20, 20) * random.gamma(shape, 1 / shape, (9000, 20)))
    minutes, keys = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 20)
    batch = batch_of(minutes * 60, key=keys.astype(str).tolist())
    result = run(batch, key="key", window="1m", alpha=1e-3, detectors=None)
    assert result.counts["scored"] > 150_000
    assert result.counts["flagged"] <= 1.5e-3 * result.counts["scored"]


@pytest.mark.parametrize(("season", "last_minute"), [("auto", 480 + 1440), ("none", 480 + 256)])
def test_a_key_that_is_busy_by_day_stays_active_through_the_night(season, last_minute):
    seconds = np.sort(np.r_[np.arange(480), np.arange(2400)]) * 60.0
    keys = ["shop" if row < 960 and row % 2 else "always" for row in range(len(seconds))]
    settings = {"key": "key", "window": "1m", "season": season, "detectors": ["zscore"]}
    result = run(batch_of(seconds, key=keys), **settings)
    assert result.seconds[np.array(result.keys) == "shop"].max() == 60 * last_minute
