"""Kinds of fault that the default settings must find."""

import numpy as np
import pytest

import stream_detect
from tests.scoring import streams
from tests.scoring.timed import DAY, HOUR, MONDAY, clock, ends, fired, scan

SEEDS = range(8)


@pytest.mark.parametrize("season", [{}, {"season": "1w"}], ids=["auto", "named"])
@pytest.mark.parametrize(("step", "opens", "day", "hour"), [(120, 8, 23, 14), (300, 7, 29, 10.25)])
def test_an_outage_in_office_hours_when_nights_are_as_low(season, step, opens, day, hour):
    random, t = np.random.default_rng(step), clock(day + 1, step)
    busy = (t // DAY % 7 < 5) & (t % DAY >= opens * HOUR) & (t % DAY < (opens + 10) * HOUR)
    bursts = np.repeat(random.lognormal(-2, 1.2, len(t) // 8), 8) * random.exponential(1, len(t))
    values = np.where(busy, random.normal(60, 9, len(t)), bursts)
    start = day * DAY + hour * HOUR
    out = (t >= start) & (t < start + HOUR / 2)
    values[out] = random.uniform(0, 4, out.sum())
    assert fired(scan(t, values, **season), start, start + HOUR / 2)


@pytest.mark.parametrize("season", [{}, {"season": "1d"}], ids=["auto", "named"])
@pytest.mark.parametrize(
    ("step", "minute", "minutes", "day"),
    [
        (60, 135, 5, 16),
        (60, 137, 10, 16),
        (30, 1380, 10, 10),
        (300, 750, 20, 18),
        (60, 137, 5, 16),
        (30, 362, 2, 11),
        (60, 1438, 4, 17),
    ],
)
def test_a_daily_job_that_does_not_run(season, step, minute, minutes, day):
    t = clock(day + 1, step)
    job = (t % DAY >= 60 * minute) & (t % DAY < 60 * (minute + minutes)) & (t // DAY != day)
    result = scan(t, streams.near(20, len(t), step) + 50 * job, **season)
    due = day * DAY + 60 * minute
    assert fired(result, due, due + HOUR / 2)
    assert len(fired(result, 4 * DAY, due)) <= 2


@pytest.mark.parametrize(("first", "length", "second"), [(150, 10, 300), (400, 50, 700)])
def test_a_huge_early_fault_hides_no_later_one(first, length, second):
    for seed in SEEDS:
        values = streams.near(30, second + 50, seed)
        values[first : first + length] = np.random.default_rng(seed).uniform(1e3, 3e3, length)
        values[second : second + 4] = 50
        assert streams.firing(streams.scan(values)).keys() & range(second, second + 4), seed


@pytest.mark.parametrize("row", [50, 55, 64, 70, 100])
def test_a_spike_just_after_warming_up(row):
    for seed in SEEDS:
        values = np.random.default_rng(seed).uniform(400, 600, 150)
        values[row] = 1200
        assert row in streams.firing(streams.scan(values)), seed


@pytest.mark.parametrize(("before", "factor"), [(1500, 10), (3000, 20), (6000, 100)])
def test_noise_that_collapses(before, factor):
    for seed in range(3):
        noise = streams.near(0, before + 600, seed)
        noise[before:] /= factor
        assert max(streams.firing(streams.scan(200 + 8 * noise)), default=0) >= before, seed


@pytest.mark.parametrize("rate", [0.003, 0.02, 0.1])
def test_zero_is_no_alert_in_sparse_counts(rate):
    for seed in range(3):
        counts = np.random.default_rng(seed).poisson(rate, 12_000)
        assert all(counts[row] for row in streams.firing(streams.scan(counts))), seed


@pytest.mark.parametrize(
    ("visitors", "bursts", "tries", "gap"),
    [(100, 2, 100, 2), (200, 3, 150, 1.5), (1500, 4, 120, 2)],
)
def test_password_guessing_among_strangers_who_mistype(visitors, bursts, tries, gap):
    for seed in range(4):
        random = np.random.default_rng(seed)
        counts = [*random.integers(1, 7, visitors), *random.integers(20, 32, bursts)]
        starts = [*random.uniform(0, 12 * DAY, visitors), *random.uniform(DAY, 6 * DAY, bursts)]
        rows = [
            (start + 3 * attempt, f"visitor{number}")
            for number, (start, count) in enumerate(zip(starts, counts, strict=True))
            for attempt in range(count)
        ]
        rows += [(10.4 * DAY + gap * attempt, "guesser") for attempt in range(tries)]
        events = [{"ts": MONDAY + second, "who": who} for second, who in sorted(rows)]
        result = stream_detect.scan(events, time="ts", key="who", features=["count(5m)"])
        assert "guesser" in {alert["key"] for alert in result.alerts}, seed


@pytest.mark.parametrize("detectors", [None, ["density"]], ids=["default", "density"])
@pytest.mark.parametrize(("width", "features"), [(0.05, 2), (0.2, 2), (0.1, 4)])
def test_a_point_beside_a_tight_cluster_scores_highest(detectors, width, features):
    for seed in range(3):
        random = np.random.default_rng(seed)
        noise = random.normal(size=(5000, features))
        points = np.where(random.random((5000, 1)) < 0.5, width * noise, 12 + 2 * noise)
        points[4500] = 0
        points[4500, -1] = -12 * width
        assert streams.scan(points, detectors=detectors).scores[2500:].argmax() == 2000, seed


@pytest.mark.parametrize(("features", "length"), [(1, 1), (1, 20), (3, 5)])
def test_missing_values_are_no_recovery(features, length):
    values = streams.near(50, (1800, features))
    values[1500 : 1500 + length, 0], values[1500 + length :, 0] = 300, np.nan
    result = streams.scan(values)
    assert not ends(result, streams.firing(result)[1500])


@pytest.mark.parametrize("step", [10, 300])
@pytest.mark.parametrize(("factor", "day"), [(3, 2.6), (0.3, 4.1)])
def test_a_lasting_shift_is_adopted_after_about_a_day(step, factor, day):
    t, start = clock(day + 2.5, step), day * DAY
    values = 80 * np.random.default_rng(step).lognormal(0, 0.06, len(t))
    result = scan(t, values * np.where(t >= start, factor, 1))
    [firing] = fired(result, start)
    [end] = ends(result, firing)
    assert firing["second"] < start + 3 * step and end["reason"] == "adopted"
    assert 0.7 * DAY < end["second"] - start < 1.7 * DAY
    [levels] = end["adopted"]
    assert [levels["old"], levels["new"]] == pytest.approx([80, 80 * factor], rel=0.07)


@pytest.mark.parametrize(
    ("step", "rhythm", "noise", "growth"),
    [(10, 1, 0.4, 10), (60, 0, 1, 15), (300, 2, 0.5, 12), (60, 0, 0.02, 5), (300, 0, 0.05, -5)],
    ids=["leak", "noisy leak", "leak read seldom", "filling disk", "shrinking free space"],
)
def test_a_leak_is_a_trend_that_keeps_its_band_and_never_ends_as_normal(
    step, rhythm, noise, growth
):
    t, start = clock(8, step), 4.3 * DAY
    values = 40 + rhythm * np.sin(2 * np.pi * t / DAY) + noise * streams.near(0, len(t), step)
    values += growth * np.maximum(t - start, 0) / DAY
    result = scan(t, values)
    alerts = fired(result, start)
    # A steep one alerts before it can be told from a step, and then says what it is.
    told = next(each for each in alerts[:2] if each["cause"] == "trend")
    assert told["second"] < start + DAY and told["incident"] == alerts[0]["incident"]
    assert len(alerts) <= 3
    assert "normal" not in {end["reason"] for alert in alerts for end in ends(result, alert)}
    last = fired(scan(t, values, emit="events", alpha=1e-4), start + 3 * DAY)[-1]
    [field] = last["fields"]
    assert field["high"] - field["low"] > 3 * noise
    assert abs(field["expected"] - 40) < abs(field["value"] - 40) / 3


@pytest.mark.parametrize("step", [10, 300])
@pytest.mark.parametrize("length", [3, 1000], ids=["spike", "shift"])
def test_a_much_worse_fault_fires_again_in_the_open_incident(step, length):
    t, start, worse = clock(4, step), 3 * DAY, 3.4 * DAY
    values = streams.near(50, len(t), step) + 20 * (t >= start)
    values[np.searchsorted(t, worse) :][:length] += 300
    result = scan(t, values)
    [first], [second] = fired(result, start, worse), fired(result, worse, worse + 3 * step)
    assert first["incident"] == second["incident"] and first["id"] != second["id"]


def test_another_feature_s_fault_fires_again_in_the_open_incident():
    values = streams.near(50, (3200, 2))
    values[3000:, 0] += 30
    values[3100:, 1] += 20
    alerts = streams.firing(streams.scan(values))
    assert alerts[3100]["incident"] == alerts[3000]["incident"]
    assert "f1" in [field["name"] for field in alerts[3100]["fields"]]


def test_a_fleet_s_first_rush_leaves_it_no_less_watchful():
    t = clock(10, 300)
    rush = np.exp(-(((t % DAY / HOUR - 8) / 1.5) ** 2)) * (t < 9 * DAY)
    noise = np.random.default_rng(0).lognormal(0, 0.04, (len(t), 150))
    result = scan(t, 1000 * (1 + 4 * rush[:, None]) * noise)
    missing = [alert for alert in fired(result, 9 * DAY) if alert["detectors"]["zscore"] > 4]
    assert len({alert["key"] for alert in missing if alert["second"] < 9 * DAY + 8 * HOUR}) > 140


def test_a_daily_drop_on_a_slow_rise_is_no_fault():
    t = clock(22, 90)
    days = t[:, None] / DAY
    values = 40 + 0.1 * days + 1.5 * (days % 1) + streams.near(0, (len(t), 6)) / 50
    assert not fired(scan(t, values), 8 * DAY)


def test_a_series_that_stops_for_good_is_one_incident():
    t = clock(9, 300)
    assert len(fired(scan(t, streams.near(20, len(t)) * (t < 5 * DAY)), DAY)) == 1


def test_an_incident_ends_soon_after_its_fault():
    t = clock(3, 60)
    result = scan(t, streams.near(20, len(t)) + 160 * (abs(t - 2.5 * DAY) < 1500))
    [alert] = fired(result, DAY)
    assert ends(result, alert)[0]["second"] < 2.5 * DAY + 1500 + 45 * 60


def test_a_flat_line_s_blips_stop_alerting_and_hide_no_fault():
    t = clock(2, 30)
    values = np.where(np.arange(len(t)) % 400 == 399, 136.5, 0)
    values[5000:5003] = 20_000
    result = scan(t, np.stack([np.roll(values, 30 * key) for key in range(12)], axis=1))
    assert len(fired(result, DAY, t[5000])) <= 2
    assert len({alert["key"] for alert in fired(result, t[5000], t[5000 + 12 * 30])}) == 12
