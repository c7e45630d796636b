from stream_detect.kafka.state.reported import Reported, still_open
from tests.forward.commands import ago, alert

FIRST = alert("a", time=ago(3))
FURTHER = alert("a", id="further", time=ago(1), started=FIRST["time"])


def left_open(known, *alerts):
    return still_open(known, [Reported("name", each) for each in alerts], "name")


def test_an_incident_that_fired_again_keeps_its_first_alert():
    assert left_open([], FIRST, FURTHER) == left_open([FIRST], FURTHER) == [FIRST]
    assert not left_open([], FIRST, FURTHER, alert("a", "resolved"))


def test_a_further_alert_stands_in_for_a_first_that_the_log_has_lost():
    assert left_open([], FURTHER) == [FIRST | {"id": "further"}]
