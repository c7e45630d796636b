import numpy as np
import pytest

from stream_detect.engine.control.selection import text_hash
from stream_detect.engine.fleet.comparison import Means, compare
from tests.engine.fleets import DAY, HOUR, events, grid, only
from tests.engine.streams import engine_of, feed, second_of

HOSTS = 16
SERVICE = np.repeat(["small", "large"], HOSTS // 2)
LEVEL = np.where(SERVICE == "small", 20, 200) * np.random.default_rng(1).normal(1, 0.03, HOSTS)


def watch(seconds, sending=True, version="v1", peers="service", **features):
    batch = events(seconds, sending, service=SERVICE, version=version, **features)
    labels = ["service", "version"]
    return feed(engine_of(key="host", features=[*features], labels=labels, peers=peers), batch)


def load(seconds, noise):
    return LEVEL * (1.5 + np.sin(2 * np.pi * seconds / DAY)) * (1 + noise / 25)


def test_a_host_that_was_born_unlike_its_peers_alerts_once():
    seconds, noise = grid(4, HOSTS)
    [alert] = watch(seconds, x=load(seconds, noise) * (1 + only(3, HOSTS))).alerts
    assert (alert["key"], alert["cause"], alert["labels"]["service"]) == ("h3", "peers", "small")
    assert second_of(alert) < 4 * HOUR
    [field] = alert["fields"]
    assert field["value"] / field["expected"] == pytest.approx(2, rel=0.15)


def test_a_drift_too_slow_for_the_hosts_own_model_alerts_once():
    seconds, noise = grid(30, HOSTS, step=900)
    x = load(seconds, noise) * (1 + only(3, HOSTS) * seconds / DAY / 60)
    assert "h3" not in {alert["key"] for alert in watch(seconds, x=x, peers=None).firing}
    assert [(each["key"], each["cause"]) for each in watch(seconds, x=x).firing] == [
        ("h3", "peers")
    ]


def test_a_drift_shows_in_a_small_group_whose_hosts_differ():
    seconds, noise = grid(9, HOSTS)
    sizes = np.tile([0.86, 0.9, 0.95, 1.05, 0.93, 1.07, 1.1, 1.14], 2)
    drift = only(3, HOSTS) * np.clip(seconds / DAY - 4, 0, None) / 10
    firing = watch(seconds, x=load(seconds, noise) * sizes * (1 + drift)).firing
    assert [each["key"] for each in firing if each["cause"] == "peers"] == ["h3"]


def test_a_host_that_is_always_a_little_slower_is_not_told_of_by_chance():
    seconds, noise = grid(6, HOSTS)
    x = np.where(SERVICE == "small", 20, 200) * (1 + only(3, HOSTS) / 8) * (1 + noise / 12)
    assert "peers" not in {alert["cause"] for alert in watch(seconds, x=x).firing}


def test_a_canary_does_not_make_the_next_restart_look_unusual():
    seconds, noise = grid(9, HOSTS)
    deploys = np.array([2.1, 3.5, 5.2, 8.3]) * DAY
    number = np.searchsorted(deploys, seconds, "right")
    warming = seconds - np.r_[-DAY, deploys][number] < 600
    on_canary = only(3, HOSTS) & (abs(seconds - 6.6 * DAY) < 2 * HOUR)
    version = np.where(on_canary, "canary", number.astype(str))
    firing = watch(seconds, True, version, x=LEVEL * (1 + noise / 25 + warming)).firing
    assert not [alert for alert in firing if abs(second_of(alert) - deploys[-1]) < HOUR]


@pytest.mark.parametrize(("lasts", "alerts"), [(300, False), (900, True)])
def test_beside_an_ordinary_restart_a_moderate_move_must_last(lasts, alerts):
    seconds, noise = grid(9, HOSTS)
    deploys = np.array([2.1, 3.5, 5.2, 8.3]) * DAY
    number = np.searchsorted(deploys, seconds, "right")
    age = seconds - np.r_[-DAY, deploys][number]
    is_off = only(3, HOSTS) & (number == 4) & (age >= 300) & (age < 300 + lasts)
    x, y = LEVEL * (1 + noise / 25 + (age < 1200)), 50 + np.where(is_off, 6, noise[::-1])
    firing = watch(seconds, True, number.astype(str), x=x, y=y).firing
    later = [alert["key"] for alert in firing if abs(second_of(alert) - deploys[-1]) < HOUR]
    assert later == ["h3"] * alerts


def test_last_weeks_deploy_is_not_missed_this_week():
    seconds, noise = grid(12, HOSTS)
    deployed = seconds >= 3.7 * DAY
    refilling = deployed * np.exp(-abs(seconds - 3.7 * DAY) / (4 * HOUR))
    rhythm = np.sin(2 * np.pi * seconds / DAY) / 50 - (seconds // DAY % 7 < 2) / 40
    x = LEVEL * (1 + noise / 100 - refilling / 20 + rhythm)
    firing = watch(seconds, True, deployed.astype(str), x=x).firing
    assert not [alert for alert in firing if 10.6 * DAY < second_of(alert) < 11.2 * DAY]


def test_a_sudden_shift_is_not_told_again_as_unlike_peers():
    seconds, noise = grid(7, HOSTS)
    x = load(seconds, noise) * (1 + 2 * only(3, HOSTS) * (seconds > 4 * DAY))
    firing = watch(seconds, x=x).firing
    assert firing and "peers" not in {alert["cause"] for alert in firing}


def test_a_new_host_knows_its_peers_rhythm_and_finds_its_own_level():
    seconds, noise = grid(11, HOSTS)
    sending = (seconds >= 9 * DAY) | ~only(3, HOSTS)
    x, disk = load(seconds, noise), LEVEL + noise / 100
    batch = events(seconds, sending, service=SERVICE, x=x, disk=disk)
    engine = engine_of(key="host", features=["x", "disk"], labels=["service"], peers="service")
    output = engine.process(batch)
    assert "h3" not in {alert["key"] for alert in output.alerts if second_of(alert) < 10 * DAY}
    expected = np.concatenate([each.verdicts.expected for each in output.scored["default"]])
    own = expected[batch.texts["host"].hashes == text_hash("h3")]
    first_day = slice(24, 288)  # from its second hour
    true = load(seconds, 0)[seconds[:, 0] >= 9 * DAY, 3]
    np.testing.assert_allclose(own[first_day, 0], true[first_day], atol=0.15 * LEVEL[3])
    np.testing.assert_allclose(own[first_day, 1], LEVEL[3], atol=0.02)


def test_a_new_host_that_is_unlike_its_peers_alerts_at_once():
    seconds, noise = grid(6, HOSTS)
    sending = (seconds >= 4 * DAY) | ~only(3, HOSTS)
    alert = watch(seconds, sending, x=load(seconds, noise) * (1 + 3 * only(3, HOSTS))).firing[0]
    assert (alert["key"], alert["cause"]) == ("h3", "peers")
    assert 0 <= second_of(alert) - 4 * DAY <= 300


@pytest.mark.parametrize("peers", ["service", None])
def test_a_restart_is_learned_as_ordinary_and_a_bad_version_is_not(peers):
    seconds, noise = grid(12, HOSTS)
    deploys = np.array([2.1, 3.5, 5.2, 6.9, 8.3, 10.6]) * DAY
    number = np.searchsorted(deploys, seconds, "right")
    warming = seconds - np.r_[-DAY, deploys][number] < 600
    errors = 5 + noise[::-1] + 30 * (seconds >= deploys[-1]) * (SERVICE == "small")
    x = LEVEL * (1 + noise / 25 + warming)
    firing = watch(
        seconds, True, np.char.add("v", number.astype(str)), peers, x=x, errors=errors
    ).firing
    later = [a for a in firing if (abs(second_of(a) - deploys[1:]) < 2 * HOUR).any()]
    assert {alert["key"] for alert in later} == {f"h{host}" for host in range(8)}
    assert {(a["labels"]["version"], a["fields"][0]["name"]) for a in later} == {("v6", "errors")}
    assert all(second_of(alert) - deploys[-1] < 300 for alert in later)


@pytest.mark.parametrize("seed", range(3))
def test_the_groups_normal_is_the_median_of_its_own_members(seed):
    random = np.random.default_rng(seed)
    cells, means = random.integers(9, size=61), random.normal(size=61)
    means += np.where(cells % 2, 10, 0)
    found = compare(Means(cells, means, np.ones(61), np.ones(61)))
    for row, cell in enumerate(cells):
        own = means[cells == cell]
        median = np.exp(np.median(np.log(own))) if own.min() > 0 else np.median(own)
        assert found.expected[row] == pytest.approx(median)


def test_a_label_that_changes_every_quarter_hour_does_not_blind_its_key():
    seconds, noise = grid(1, HOSTS, step=60)
    x = LEVEL * (1 + noise / 25 + 20 * only(3, HOSTS) * (seconds == 20 * HOUR))
    firing = watch(seconds, version=(seconds // 900).astype(str), peers=None, x=x).firing
    assert ("h3", 20 * HOUR) in [(alert["key"], second_of(alert)) for alert in firing]


def test_a_group_that_sends_seldom_is_compared_beside_one_that_sends_often():
    seconds, noise = grid(2, HOSTS)
    sending = (seconds % 1200 == 0) | (SERVICE == "large")
    x = LEVEL * (1 + noise / 25 + 3 * only(3, HOSTS))
    assert ("h3", "peers") in [(a["key"], a["cause"]) for a in watch(seconds, sending, x=x).firing]


def test_a_key_that_pauses_and_comes_back_unlike_its_peers_is_told_of_again():
    seconds, noise = grid(2, HOSTS)
    sending = (abs(seconds - DAY) > 2 * HOUR) | ~only(3, HOSTS)
    alerts = watch(seconds, sending, x=LEVEL * (1 + noise / 25 + 3 * only(3, HOSTS))).alerts
    assert [a.get("reason") for a in alerts if a["cause"] == "peers"] == [None, "idle", None]
