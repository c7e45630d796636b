import pytest
from msgspec.structs import replace

from stream_detect.engine.alerting.alerts import iso
from stream_detect.pages import members_of
from tests.pages.notes import HOSTS, Script, fleet, micros, pages_of


def keys(pages):
    return [page["key"] for page in pages if page["status"] == "firing"]


def test_a_slow_zone_is_one_page_that_resolves_with_its_last_member():
    script = Script()
    members = script.storm(0, script.where(zone="b"), over=59)
    for n, alert in enumerate(members):
        script.resolve(3000 + n, alert)
    firing, resolved = pages_of(script)
    assert firing["summary"] == (
        "latency is 2.5 times normal on 40 of 40 hosts in zone b, and on 0 of 80 elsewhere"
    )
    assert firing["labels"] == resolved["labels"] == {"zone": "b", "version": "v1"}
    assert firing["group"]["by"] == {"zone": "b"}
    assert (firing["group"]["size"], len(firing["group"]["members"])) == (40, 20)
    assert (resolved["incident"], resolved["time"]) == (firing["incident"], iso(micros(3039)))


def test_a_groups_end_tells_of_members_that_did_not_recover():
    script = Script()
    for n, alert in enumerate(script.storm(0, script.where(zone="b"))):
        script.resolve(3000, alert, "adopted" if n < 4 else "normal")
    assert "40 members in all, of which 4 ended as adopted;" in pages_of(script)[-1]["summary"]


def test_a_lone_incident_is_its_own_alerts():
    script = Script()
    first = script.fire(0, "host-1")
    further = [script.again(5, first), script.again(900, first, value=450.0)]
    alerts = [first, *further, script.resolve(999, first)]
    assert pages_of(script) == alerts


def test_a_further_alert_that_tells_nothing_new_is_no_page():
    script = Script()
    first = script.fire(0, "host-1")
    script.again(900, first, value=300.0)
    other = script.again(1800, first, feature="cpu")
    assert pages_of(script) == [first, other]


@pytest.mark.parametrize(("value", "is_news"), [(450.0, False), (800.0, True)])
def test_a_trend_pages_again_only_when_far_worse(value, is_news):
    script = Script()
    first = script.fire(0, "host-1", cause="trend")
    further = script.again(7200, first, value=value)
    assert pages_of(script) == [first] + [further] * is_news


def test_a_keys_open_page_stands_for_its_next_incident_and_outlasts_it():
    script = Script()
    drift = script.fire(0, "host-1", cause="peers")
    sequel = script.fire(7200, "host-1", value=300.0)
    ended = script.resolve(8000, drift)
    assert pages_of(script) == [drift]
    script.resolve(9000, sequel)
    assert pages_of(script) == [drift, ended]


@pytest.mark.parametrize("changes", [{"value": 900.0}, {"value": 10.0}, {"feature": "cpu"}])
def test_a_keys_open_page_hides_no_other_fault(changes):
    script = Script()
    drift = script.fire(0, "host-1", cause="peers")
    other = script.fire(7200, "host-1", **changes)
    assert pages_of(script, until=7300) == [drift, other]


def test_an_incident_that_ends_while_it_waits_is_not_lost():
    script = Script()
    first = script.fire(0, "host-1")
    assert [first, script.resolve(5, first)] == pages_of(script)


@pytest.mark.parametrize(
    "pace, wait", [(0.01, 2), (1, 2), (10, 20), (30, 30), (300, 300), (20_000, 300)]
)
def test_the_wait_follows_the_pace(pace, wait):
    script = Script(pace=pace)
    script.fire(0, "host-1")
    assert not pages_of(script, until=wait * 0.9)
    assert pages_of(script, until=wait)


@pytest.mark.parametrize(
    "at, key, changes",
    [
        (0, "host-0", {}),
        (120, "host-0", {}),
        (0, "host-1", {"feature": "cpu"}),
        (120, "host-1", {"feature": "cpu"}),
        (0, "host-1", {"value": 10.0}),
        (7200, "host-1", {}),
    ],
)
def test_an_unrelated_incident_is_never_swallowed(at, key, changes):
    script = Script()
    script.storm(0, script.where(zone="b")[1:])
    stray = script.fire(at, key, **changes)
    group, lone = pages_of(script)
    assert (group["key"], lone) == ("zone=b", stray)
    alerts = [note.alert for note in script.ordered()[-40:]]
    assert len(members_of(group, alerts)) == 39


def test_a_member_with_a_second_fault_pages_and_does_not_keep_the_group_open():
    script = Script()
    first, *others = script.storm(0, script.where(zone="b"))
    script.again(300, others[0])
    second = script.again(600, first, "cpu")
    for alert in others:
        script.resolve(3000, alert)
    ended = script.resolve(9000, first)
    pages = pages_of(script)
    assert [page["key"] for page in pages[::2]] == ["zone=b", "zone=b"]
    assert pages[1::2] == [second, ended]


def test_of_members_that_worsen_one_by_one_only_the_first_and_the_far_worse_page():
    script = Script()
    members = script.storm(0, script.where(zone="b"))
    for turn, value in enumerate([800.0, 900.0, 1000.0, 5000.0]):
        script.again(7200 * (turn + 1), members[turn], value=value)
    for alert in members[4:]:
        script.again(50_000, alert, value=900.0)
    assert keys(pages_of(script)) == ["zone=b", members[0]["key"], members[3]["key"], "zone=b"]


def test_members_page_again_only_if_they_become_far_worse():
    script = Script()
    for alert in script.storm(0, script.where(zone="b")):
        script.again(3600, alert, value=400.0)
        script.again(7200, alert, value=2000.0)
    assert [page["summary"][:20] for page in pages_of(script)] == [
        "latency is 2.5 times",
        "latency is 20 times ",
    ]


@pytest.mark.parametrize(
    "moved_at, keys_moved, named",
    [(-60, 1, "version=v2"), (-7200, 1, "host-1"), (-60, 2, "host-1")],
)
def test_a_lone_canary_is_paged_by_its_new_label(moved_at, keys_moved, named):
    script = Script()
    script.count(moved_at, script.hosts["host-1"], 5 - keys_moved, joined=0)
    script.hosts["host-1"] = script.hosts["host-1"] | {"version": "v2"}
    script.count(moved_at, script.hosts["host-1"], keys_moved, joined=0)
    script.fire(0, "host-1")
    assert keys(pages_of(script)) == [named]


def test_a_label_of_its_own_makes_no_key_a_canary():
    script = Script({key: own | {"version": key} for key, own in fleet().items()})
    script.count(-60, script.hosts["host-1"], 0, joined=0)
    script.hosts["host-1"] = script.hosts["host-1"] | {"zone": "c"}
    script.count(-60, script.hosts["host-1"], 1, joined=0)
    assert [script.fire(0, "host-1")] == pages_of(script)


def test_a_slight_sign_that_members_share_is_part_of_the_fault_when_it_grows():
    script = Script()
    slight = {"name": "cpu", "value": 125.0, "expected": 100.0, "low": 80.0, "high": 120.0}
    first, *rest, late = script.where(service="mail")
    for alert in script.storm(0, [first, *rest]):
        alert["fields"].append(slight)
        script.again(7200, alert, "cpu")
    script.fire(600, late, "cpu")
    assert keys(pages_of(script)) == ["service=mail"]


def test_a_trickle_is_stopped_by_a_group():
    script = Script()
    members = script.storm(0, script.where(service="mail"), over=7200)
    ends = [script.resolve(9000, alert) for alert in members]
    pages = pages_of(script)
    assert keys(pages) == ["host-3", "service=mail"]
    assert pages[-1]["group"]["size"] == 15
    assert members_of(pages[1], members + ends) == members_of(pages[-1], members + ends)
    assert members_of(pages[1], members + ends) == members + ends


def test_the_whole_fleet_is_a_group_without_labels():
    script = Script({key: own | {"version": key} for key, own in fleet().items()})
    script.storm(0, script.where()[::-1][:100])
    (page,) = pages_of(script)
    assert (page["key"], page["labels"]) == ("*", {})
    assert page["summary"] == "latency is 2.5 times normal on 100 of 120 hosts"


def test_a_fault_that_spreads_is_paged_again():
    script = Script()
    script.storm(0, script.where(zone="a"))
    script.storm(300, script.where(zone="b") + script.where(zone="c"))
    assert keys(pages_of(script)) == ["zone=a", "*"]


def test_two_faults_at_once_are_two_pages():
    script = Script()
    script.storm(0, sorted({*script.where(zone="b"), *script.where(service="mail")}))
    assert keys(pages_of(script)) == ["zone=b", "service=mail"]


def test_most_of_a_service_is_one_page_though_a_zone_is_spared():
    script = Script(fleet(2400))
    script.storm(0, script.where(service="mail", zone="a") + script.where(service="mail", zone="b"))
    assert keys(pages_of(script)) == ["service=mail"]


def test_two_labels_are_named_only_if_both_are_needed():
    racks = {key: own | {"version": own["zone"] + own["service"]} for key, own in fleet().items()}
    for hosts, named in (fleet(), "service=mail,zone=b"), (racks, "version=bmail"):
        script = Script(hosts)
        script.storm(0, script.where(zone="b", service="mail"))
        assert keys(pages_of(script)) == [named]


def test_a_few_scattered_incidents_stay_alone():
    script = Script()
    alerts = script.storm(0, ["host-0", "host-4", "host-8", "host-9"])
    assert pages_of(script) == alerts


def test_a_flood_of_scattered_incidents_is_one_page_that_hides_no_outage():
    script = Script(fleet(2400))
    script.storm(0, script.where()[::97])
    script.storm(300, script.where(zone="b"))
    assert keys(pages_of(script)) == ["*", "zone=b"]


def test_a_small_fleet_is_grouped_too():
    script = Script(fleet(6))
    script.storm(0, script.where(zone="c"))
    assert keys(pages_of(script)) == ["zone=c"]


def test_keys_that_lack_a_label_are_not_in_its_group():
    hosts = fleet() | {"bare": {}}
    script = Script(hosts)
    script.storm(0, [*script.where(zone="b"), "bare"])
    assert keys(pages_of(script)) == ["zone=b", "bare"]


@pytest.mark.parametrize("later", [0, 100])
def test_monitors_share_a_page_unless_their_fixed_labels_differ(later):
    zones = replace(HOSTS, name="zones", key="zone", labels=["zone"])
    for fixed, expected in ({}, ["zone=b"]), ({"team": "edge"}, ["zone=b", "b"]):
        hosts = Script()
        hosts.storm(0, hosts.where(zone="b"))
        other = Script({z: {"zone": z} for z in "abc"}, 60, replace(zones, fixed_labels=fixed))
        other.fire(later, "b", "errors")
        assert keys(pages_of(hosts, other)) == expected


def test_a_monitor_without_labels_is_passed_on_at_once():
    plain = Script(monitor=replace(HOSTS, name="plain", labels=[]))
    alerts = plain.storm(0, plain.where())
    assert pages_of(Script(), plain, until=0) == alerts


def test_events_that_never_resolve_form_a_group_that_does():
    script = Script(monitor=replace(HOSTS, emit="events"))
    for minute in range(300):
        script.storm(60 * minute, script.where(zone="b"))
    strays = [script.fire(at, "host-0") for at in (600, 660)]
    firing, *lone, resolved = pages_of(script)
    assert (firing["key"], lone, resolved["incident"]) == ("zone=b", strays, firing["incident"])
    assert resolved["time"] == iso(micros(60 * (299 + 20)))


def test_a_storm_of_ten_thousand_keys_is_one_page_in_two_seconds():
    hosts = {key: own | {"version": key} for key, own in fleet(30_000).items()}
    script = Script(hosts, pace=1)
    script.storm(0, script.where(zone="b"), over=1)
    (page,) = pages_of(script, until=2)
    assert "10,000 of 10,000 hosts in zone b" in page["summary"]


def test_of_members_whose_fault_spreads_to_another_feature_only_the_first_pages():
    script = Script()
    members = script.storm(0, script.where(zone="b"))
    for turn, member in enumerate(members[:3]):
        script.again(7200 * (turn + 1), member, "cpu")["fields"] += member["fields"]
    assert keys(pages_of(script)) == ["zone=b", members[0]["key"]]
