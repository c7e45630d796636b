import msgspec
import numpy as np
import pytest

from stream_detect.config.commands import Feedback, Mute, Withdraw
from tests.engine.fleets import DAY, HOUR, events, grid, instant, micros, only
from tests.engine.streams import batch_of, engine_of, feed, gather, monitor, second_of

SERVICE = np.array(["mail", "mail", "cart"])
HOSTS = {"key": "host", "features": ["x"], "labels": ["service"], "season": "none"}
SECONDS, NOISE = grid(5, 3)
MAINTENANCE = {"match": {"service": "mail"}, "from": instant(3 * DAY), "until": instant(3.5 * DAY)}


def during(start, hours):
    return (start * DAY <= SECONDS) & (start * DAY + hours * HOUR > SECONDS)


def hosts(change=0, sending=True):
    return events(SECONDS, sending, x=100 + NOISE + change, service=SERVICE)


def told(result):
    return [(alert["key"], second_of(alert) / DAY) for alert in result.firing]


def obeying(engine, batch, commands):
    """`commands` has, by the day, a function from the alerts so far to a command."""

    def outputs():
        start, alerts = 0, []
        for day, command in commands.items():
            stop = np.searchsorted(batch.times, micros(day * DAY))
            yield (output := engine.process(batch.take(slice(start, stop))))
            alerts, start = alerts + output.alerts, stop
            yield engine.command(command(alerts))
        yield engine.process(batch.take(slice(start, None)))

    return gather(outputs())


def verdict(word, labels=None):
    return lambda alerts: Feedback(id="f", incident="", verdict=word, alerts=alerts, labels=labels)


def test_a_muted_key_neither_alerts_nor_learns_and_the_others_do():
    engine = engine_of(**HOSTS, mutes=[MAINTENANCE])
    result = feed(engine, hosts(50 * during(3, 12)))
    assert told(result) == [("h2", 3)]
    assert engine.describe("default", "h0")["events"] == len(SECONDS) - 12 * 12


def test_a_fault_that_outlasts_its_mute_alerts_then():
    settings = HOSTS | {"features": {"x": {"above": 140}}, "silence": "20m"}
    batch = hosts(50 * during(3.2, 12) * only(0, 3), ~(during(3.2, 12) & only(1, 3)))
    result = feed(engine_of(**settings, mutes=[MAINTENANCE]), batch)
    assert sorted((a["key"], a["kind"], second_of(a) / DAY) for a in result.firing) == [
        *[("h0", "limit", 3.5), ("h0", "outlier", 3.5), ("h1", "silence", 3.5)]
    ]
    assert len(result.resolved) == 3


def test_a_silence_within_a_mute_is_never_told():
    engine = engine_of(**HOSTS, silence="20m", mutes=[MAINTENANCE])
    assert not feed(engine, hosts(sending=~(during(3.1, 2) & only(1, 3)))).alerts


@pytest.mark.parametrize("match", [{"key": "h0"}, {"host": "h0"}, {"service": "mail"}, {}])
def test_a_mute_by_command_holds_until_it_is_withdrawn(match):
    mute = Mute(id="m", since=micros(3 * DAY), until=micros(9 * DAY), match=match)
    commands = {3: lambda _: mute, 3.25: lambda _: Withdraw(id="m")}
    result = obeying(engine_of(**HOSTS), hosts(50 * during(3.1, 6) * only(0, 3)), commands)
    assert told(result) == [("h0", 3.25)]


@pytest.mark.parametrize(
    ("mute", "muted"),
    [
        ({"days": "Sat, sunday"}, ["2027-01-01T23:00", "2027-01-03T22:59"]),
        (
            {"days": ["sat"], "from": "23:00", "until": "2:00"},
            ["2027-01-02T22:00", "2027-01-03T00:59"],
        ),
        ({"holidays": "de-by"}, ["2027-01-05T23:00", "2027-01-06T22:59"]),
    ],
)
def test_weekly_windows_and_holidays_go_by_the_monitors_zone(mute, muted):
    minutes = np.arange("2027-01-01T23:00", "2027-01-08", dtype="datetime64[m]")
    seconds = minutes.astype("datetime64[s]").astype(int) - micros(0) // 10**6
    engine = engine_of(features=["x"], timezone="Europe/Berlin", mutes=[mute])
    [scored] = engine.process(batch_of(seconds, x=np.ones(len(seconds)))).scored["default"][-1:]
    found = minutes[-len(scored.times) :][scored.held["mutes"]]
    assert len(found) == (found[-1] - found[0]).astype(int) + 1
    assert [str(found[0]), str(found[-1])] == muted


@pytest.mark.parametrize(
    ("mute", "cause"),
    [
        ({"match": {"zone": "a"}, "days": "sat"}, "'zone' is not one of service"),
        ({"from": "2027-01-02"}, "needs `until`"),
        ({"from": "2027-01-02", "until": "2027-01-01"}, "is not after"),
        ({"days": "someday"}, "not a day"),
        ({"holidays": "Atlantis"}, "ISO 3166"),
    ],
)
def test_mistakes_in_a_mute_are_named(mute, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        monitor(**HOSTS, mutes=[mute])


def test_false_resolves_an_incident_and_stops_its_like_but_nothing_else():
    own = 20 * during(2.5, 2) + 20 * during(3, 1) + 60 * during(3.5, 1) - 20 * during(4, 1)
    batch = hosts(own * only(0, 3) + 20 * during(4.5, 1) * only(1, 3))
    result = obeying(engine_of(**HOSTS, alpha=1e-5), batch, {2.55: verdict("false")})
    assert told(result) == [("h0", 2.5), ("h0", 3.5), ("h0", 4), ("h1", 4.5)]
    assert result.resolved[0]["reason"] == "dismissed"


def test_false_goes_by_how_far_an_incident_went_and_holds_for_its_group():
    ramp = 40 * during(2.5, 2) * (SECONDS / DAY - 2.5) * 12
    batch = hosts(ramp * only(0, 3) + 40 * during(4, 1))
    commands = {3: verdict("false", {"service": "mail"})}
    result = obeying(engine_of(**HOSTS, alpha=1e-5), batch, commands)
    assert [each for each in told(result) if each[1] > 3] == [("h2", 4)]


def test_a_false_silence_may_recur_but_not_last_longer():
    sending = ~((during(2, 1) | during(3, 1) | during(4, 5)) & only(0, 3))
    result = obeying(engine_of(**HOSTS, silence="20m"), hosts(0, sending), {2.5: verdict("false")})
    assert [round(day, 2) for _, day in told(result)] == [2.01, 4.05]


@pytest.mark.parametrize(("commands", "reasons"), [({}, ["adopted"]), ({2.1: verdict("real")}, [])])
def test_a_real_fault_is_never_taken_as_the_new_normal(commands, reasons):
    result = obeying(engine_of(**HOSTS), hosts(20 * during(2, 72) * only(0, 3)), commands)
    assert [alert["reason"] for alert in result.resolved] == reasons


def test_a_real_fault_is_not_adopted_when_it_ends():
    result = obeying(
        engine_of(**HOSTS), hosts(20 * during(2, 48) * only(0, 3)), {2.1: verdict("real")}
    )
    assert [alert["reason"] for alert in result.resolved] == ["normal"]
    assert told(result) == [("h0", 2)]


def test_a_real_fault_at_night_leaves_the_daytime_to_be_learned():
    seconds, noise = grid(12, 1)
    by_day = (seconds % DAY >= 8 * HOUR) & (seconds % DAY < 20 * HOUR)
    fault = (seconds >= 5 * DAY + HOUR) & (seconds < 5 * DAY + 2 * HOUR)
    growth = np.maximum(seconds / DAY - 5, 0)
    batch = events(seconds, x=20 + noise + by_day * (80 + growth) + 40 * fault)
    engine = engine_of(key="host", features=["x"], season="1d")

    def of_the_night(alerts):
        return verdict("real")([each for each in alerts if second_of(each) >= 5 * DAY])

    result = obeying(engine, batch, {5.2: of_the_night})
    assert [day for _, day in told(result) if day >= 5] == [pytest.approx(5 + 1 / 24)]


def test_a_groups_feedback_resolves_the_members_that_its_sample_leaves_out():
    def sampled(alerts):
        return verdict("false", {"service": "mail"})([a for a in alerts if a["key"] == "h0"])

    result = obeying(engine_of(**HOSTS), hosts(30 * during(3, 3)), {3.05: sampled})
    reasons = {alert["key"]: alert["reason"] for alert in result.resolved}
    assert reasons == {"h0": "dismissed", "h1": "dismissed", "h2": "normal"}


@pytest.mark.parametrize("wrong", [{"fields": [{"name": "x"}]}, {"duration": 1e300}, {"key": 7}])
def test_malformed_feedback_is_refused_when_it_is_read(wrong):
    alert = {"monitor": "m", "key": "k", "kind": "outlier", "incident": "i", "fields": []}
    command = {"id": "f", "incident": "i", "verdict": "real", "alerts": [alert]}
    msgspec.convert(command, Feedback)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(command | {"alerts": [alert | wrong]}, Feedback)


def test_a_false_spike_does_not_excuse_a_stuck_value():
    x = np.where(during(4, 10) & only(0, 3), 100, 100 + NOISE + 30 * during(2, 0.1) * only(0, 3))
    engine = engine_of(**HOSTS, detectors=["zscore", "stillness"])
    result = obeying(engine, events(SECONDS, x=x, service=SERVICE), {3: verdict("false")})
    assert [alert["cause"] for alert in result.firing] == ["value", "shape"]


def test_a_rare_value_that_was_real_never_becomes_usual():
    kinds = np.where((SECONDS >= 2 * DAY) & (SECONDS % (3 * HOUR) == 0), "odd", "usual")
    batch = events(SECONDS, kind=kinds)

    def alerts_of_the_last_day(commands):
        result = obeying(engine_of(categories=["kind"], alpha=0.005), batch, commands)
        return sum(day >= 4 for _, day in told(result))

    assert (alerts_of_the_last_day({}), alerts_of_the_last_day({2.05: verdict("real")})) == (0, 8)
