"""Slack, Teams and PagerDuty, each stood in for by a server on loopback."""

import json
import re
import time
from email.utils import formatdate

import pytest

from stream_detect.forward.receivers.endpoint import Endpoint, Unavailable
from stream_detect.forward.receivers.pagerduty import PagerDuty
from stream_detect.forward.receivers.slack import Slack
from stream_detect.forward.receivers.teams import Teams
from tests.forward.commands import LIVE, UNRULY, alert, group, invoke

KEY = "secret" + "0" * 26
RUNBOOK = "https://wiki.example.com/load?a=1&b=2"
PAGE = alert("a", labels={"zone": "b", "severity": "warning"}, annotations={"runbook": RUNBOOK})
SERVICES = ["slack", "teams", "pagerduty"]


@pytest.fixture
def forward(topic, hook, monkeypatch):
    for service in (Slack, Teams, PagerDuty):
        monkeypatch.setattr(service, "gap_seconds", service.gap_seconds / 10)

    def run(service, key=KEY):
        secret = key if service == "pagerduty" else f"{hook.url}/{key}"
        env = {f"STREAM_DETECT_{service.upper()}": secret, "STREAM_DETECT_PAGERDUTY_URL": hook.url}
        return invoke("forward", topic, env=env | {"STREAM_DETECT_AUTHORIZATION": "Bearer other"})

    return run


def mute(topic):
    return f"stream-detect mute {topic.config} --match monitor=load --match key=host-a --for 1h"


def test_slack_gets_rich_text_at_its_own_pace(topic, hook, forward):
    topic.write(PAGE, alert("a", "resolved"), group("g", zone="b"))
    topic.write(alert("dead", "resolved", reason="idle"))
    assert forward("slack").exit_code == 0
    firing, resolved, grouped, idle = hook.received
    assert idle["text"].startswith("No longer followed: host-dead")
    assert "check_mark" not in json.dumps(idle)
    assert firing["text"] == "Firing: host-a (load): a is firing"
    section, code = firing["blocks"][0]["elements"]
    assert "\nzone: b\n" in "".join(each.get("text", "") for each in section["elements"])
    assert {"type": "link", "url": RUNBOOK, "text": "runbook"} in section["elements"]
    assert code["elements"] == [{"type": "text", "text": mute(topic)}]
    assert resolved["text"].startswith("Resolved: host-a")
    assert "mute" not in json.dumps(resolved)
    assert "host-3, host-4 and 35 more" in json.dumps(grouped)
    assert hook.times[1] - hook.times[0] >= Slack.gap_seconds


def test_teams_gets_a_card_and_a_failure_under_a_200_is_noticed(topic, hook, forward):
    topic.write(PAGE)
    hook.answers += [(200, "Microsoft Teams endpoint returned HTTP error 429 with id 1", {}), 202]
    assert forward("teams").exit_code == 0
    [[attachment]] = [body["attachments"] for body in hook.received]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    lines = ["".join(run["text"] for run in block["inlines"]) for block in card["body"]]
    assert {"Firing: host-a (load)", "a is firing", "zone: b", mute(topic)} <= set(lines)
    assert card["actions"] == [{"type": "Action.OpenUrl", "title": "runbook", "url": RUNBOOK}]


def test_pagerduty_resolves_the_same_incident_and_each_key_has_its_progress(topic, hook, forward):
    topic.write(PAGE)
    forward("pagerduty")
    for page in alert("a", id="worse", started=PAGE["time"]), alert("a", "resolved"):
        topic.write(page)
        forward("pagerduty")
    first, again, last, its_end = hook.received
    assert hook.requests[0][0] == "/v2/enqueue"
    assert last == {"routing_key": KEY, "dedup_key": "a", "event_action": "resolve"}
    assert its_end == last | {"dedup_key": "a/worse"}
    for trigger, end in (first, last), (again, its_end):
        assert (end | {"event_action": "trigger"}).items() <= trigger.items()
    payload = first["payload"]
    assert (payload["summary"], payload["source"]) == ("host-a (load): a is firing", "host-a")
    assert (payload["severity"], again["payload"]["severity"]) == ("warning", "error")
    assert {"zone": "b", "to mute": mute(topic)}.items() <= payload["custom_details"].items()
    assert first["links"] == [{"href": RUNBOOK, "text": "runbook"}]
    forward("pagerduty", "1" * 32)
    assert len(hook.received) == 8


@pytest.mark.parametrize("service", SERVICES)
def test_text_stays_text_and_within_the_limits(topic, hook, forward, service):
    topic.write(
        alert("a", key=UNRULY, summary=UNRULY, labels={"url": "http://x.test", "z": UNRULY})
    )
    long = '😀"<\n' * 500
    labels = {f"label_{number}": long[: 40 * number] for number in range(32)}
    notes = {f"link_{number}": RUNBOOK + "x" * 600 for number in range(16)}
    topic.write(alert("b", key="\\" * 1100, summary=long, labels=labels, annotations=notes))
    assert forward(service).exit_code == 0
    unruly, large = (json.dumps(body, ensure_ascii=False) for body in hook.received)
    assert "channel" in unruly
    assert not re.search(LIVE, unruly)
    assert len(large.encode()) < 24_000
    if service == "pagerduty":
        assert len(hook.received[1]["payload"]["summary"]) <= 1024


@pytest.mark.parametrize("service", SERVICES)
def test_a_refusal_is_explained_without_the_secret(topic, hook, forward, service, caplog):
    caplog.set_level("INFO", "stream_detect")
    topic.write(PAGE)
    hook.answers += [(410, "channel_is_archived", {}), (400, f"bad key {KEY}", {})]
    told = forward(service).output + forward(service).output
    assert "410 Gone (channel_is_archived)" in told
    assert "400 Bad Request" in told
    assert "secret" not in told + caplog.text
    forward(service)
    [(_, headers)] = hook.requests
    assert "Authorization" not in headers


def test_retry_after_is_obeyed(topic, hook, forward):
    topic.write(PAGE)
    hook.answers += [(429, "", {"Retry-After": "1"})]
    forward("slack")
    assert len(hook.received) == 1
    assert hook.times[1] - hook.times[0] >= 1


def test_retry_after_may_be_a_date_or_nonsense(hook):
    def wait(header):
        hook.answers.append((503, "", {"Retry-After": header}))
        with pytest.raises(Unavailable) as failure:
            Endpoint(hook.url).post({})
        return failure.value.wait_seconds

    assert 600 < wait(formatdate(time.time() + 1200, usegmt=True)) <= 1200
    assert [wait(each) for each in ("soon", "nan", "1.2.3", "9" * 400)] == [0, 0, 0, 3600]


def test_two_receivers_are_refused_by_name(topic, hook):
    result = invoke("forward", topic, "--slack", hook.url, env={"STREAM_DETECT_TEAMS": hook.url})
    assert "--slack and --teams are set" in result.output
