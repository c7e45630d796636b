"""Pages are delivered once, and all resolve, as labels come and go."""

import sys

import pytest

from tests import servers
from tests.forward.commands import ago, alert, group, invoke, printed

ZONE = {"zone": "b"}
A, B = alert("a", labels=ZONE), alert("b", labels=ZONE)
LONE = alert("lone", labels={"zone": "c"})
GROUP = group("group", **ZONE)


def ended(firing):
    return firing | {"id": f"{firing['incident']}-resolved", "status": "resolved"}


def forgotten(page):
    """What the pager sends for each open page when the labels are taken away."""
    return ended(page) | {"reason": "forgotten"}


def story(hook):
    return [f"{each['incident']} {each['status']}" for each in hook.received]


def test_pages_are_shown_and_sent_unless_all_alerts_are_asked_for(topic, hook):
    topic.create(topic.pages).configure(labels=["zone"])
    topic.raise_(A, B, LONE)
    topic.page(GROUP, LONE)
    assert printed(invoke("tail", topic)) == [GROUP, LONE]
    assert printed(invoke("tail", topic, "--all-alerts")) == [A, B, LONE]
    assert printed(invoke("tail", topic, "--key", "host-a")) == [A]
    invoke("forward", topic, "--webhook", hook.url)
    invoke("forward", topic, "--webhook", f"{hook.url}/archive", "--all-alerts")
    assert hook.received == [GROUP, LONE, A, B, LONE]


@pytest.mark.parametrize("restarts", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_labels_come_and_go_with_incidents_open(topic, hook, restarts):
    """With no restart it is all one backlog, in which the two topics must be read in step."""
    steps = [
        lambda: topic.write(alert("before")),
        lambda: topic.create(topic.pages).raise_(A, B, LONE, ended(alert("before"))),
        lambda: topic.page(ended(alert("before")), GROUP, LONE),
        lambda: topic.page(forgotten(GROUP), forgotten(LONE)),
        lambda: topic.write(ended(A), alert("after"), ended(LONE)),
        lambda: topic.write(ended(B)),
    ]
    for step in steps:
        step()
        if restarts or step is steps[-1]:
            assert invoke("forward", topic, "--webhook", hook.url).exit_code == 0
    assert story(hook) == [
        *("before firing", "before resolved", "group firing", "lone firing", "after firing"),
        *("lone resolved", "group resolved"),
    ]


@pytest.mark.thorough
def test_a_running_forwarder_follows_the_workers_to_the_pages(topic, hook):
    command = [sys.executable, "-m", "stream_detect", "forward", topic.config]
    with servers.running(*command, "--webhook", hook.url, "--listen", "127.0.0.1:0"):
        topic.write(alert("before"))
        servers.eventually(lambda: hook.received)
        topic.create(topic.pages).raise_(A, B)
        topic.page(GROUP)
        servers.eventually(lambda: GROUP in hook.received)
    assert story(hook) == ["before firing", "group firing"]


def test_a_groups_resolution_outlasts_a_stop(topic, hook):
    topic.create(topic.pages).raise_(A)
    topic.page(GROUP, forgotten(GROUP))
    topic.write(ended(A))
    hook.answers += [200, 401]
    assert invoke("forward", topic, "--webhook", hook.url).exit_code == 2
    invoke("forward", topic, "--webhook", hook.url)
    assert story(hook) == ["group firing", "group resolved"]


@pytest.mark.parametrize("pager_first", [False, True])
def test_a_page_whose_keys_were_forgotten_resolves_at_once(topic, hook, pager_first):
    topic.create(topic.pages).raise_(A, LONE)
    topic.page(GROUP, LONE)
    endings = [(topic.raise_, A), (topic.page, GROUP)]
    for write, first in endings[:: -1 if pager_first else 1]:
        write(forgotten(first), forgotten(LONE))
    invoke("forward", topic, "--webhook", hook.url)
    assert story(hook)[2:] == ["group resolved", "lone resolved"]


def test_alerts_are_sent_one_by_one_if_their_pages_cannot_be_read(topic, hook, caplog):
    topic.raise_(A, B)
    invoke("forward", topic, "--webhook", hook.url)
    assert hook.received == [A, B]
    assert "Check `kafka.pages`" in caplog.text


def test_a_topic_with_the_pages_name_is_left_alone_until_workers_use_it(topic, hook):
    topic.create(topic.pages).page(alert("theirs"))
    topic.write(A)
    invoke("forward", topic, "--webhook", hook.url)
    assert hook.received == [A]


def test_a_restart_does_not_revive_what_resolved_in_the_other_topic(topic, hook):
    topic.write(alert("lasting"), alert("over"))
    topic.create(topic.pages).raise_(ended(alert("over")))
    topic.page(ended(alert("over")))
    for _ in range(2):
        hook.received.clear()
        invoke("forward", topic, "--alertmanager", hook.url)
    assert [each["labels"]["incident"] for body in hook.received for each in body] == ["lasting"]


def test_an_incident_sent_again_after_a_stop_resolves_again_though_labels_came(topic, hook):
    """A stop keeps its place in the alerts at an old incident, and in the pages at their end."""
    topic.write(alert("old", time=ago(48)), alert("over"))
    topic.create(topic.pages).raise_(ended(alert("over")))
    topic.page(ended(alert("over")), LONE)
    hook.answers += [200, 200, 401]
    assert invoke("forward", topic, "--webhook", hook.url).exit_code == 2
    invoke("forward", topic, "--webhook", hook.url)
    over = [each for each in story(hook) if each.startswith("over")]
    assert over == ["over firing", "over resolved"] * 2


def test_labels_and_annotations_reach_alertmanager_beside_its_own(topic, tmp_path):
    labels = {"zone": "b", "name": "theirs", "exported_name": "too", "repeat": "x", "empty": ""}
    notes = {"runbook": "https://example.com/disk", "summary": "theirs"}
    topic.write(alert("disk", kind="limit", labels=labels, annotations=notes, score=None), GROUP)
    with servers.alertmanager(tmp_path) as url:
        invoke("forward", topic, "--alertmanager", url)
        held = servers.get_json(f"{url}/api/v2/alerts?filter=zone%3Db")
    group, limit = sorted(held, key=lambda each: each["labels"]["alertname"])
    assert group["labels"]["alertname"] == "StreamDetectGroup"
    assert limit["labels"] == {
        **{"alertname": "StreamDetectLimit", "kind": "limit", "name": topic.name},
        **{"monitor": "load", "key": "host-disk", "incident": "disk", "zone": "b"},
        **{"exported_exported_name": "theirs", "exported_name": "too", "exported_repeat": "x"},
    }
    kept = {"runbook": notes["runbook"], "summary": "disk is firing", "exported_summary": "theirs"}
    assert kept.items() <= limit["annotations"].items()
