"""The example configurations find what their generator plants, by the commands that they give."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from config.generate import generate

ROOT = Path(__file__).parents[1]
# By planted fault: the monitor that must alert, and a field that it must name.
FAULTS = {
    "cards": {
        "large purchase": ("spending", "amount"),
        "card testing": ("pace", "recent_payments"),
        "new country": ("spending", "country"),
    },
    "orders": {
        "huge quantity": ("orders", "quantity"),
        "seven for the price of one": ("orders", "total"),
        "unknown channel": ("orders", "channel"),
    },
    "intrusion": {
        "port scan": ("probing", "ports"),
        "guessing": ("probing", "refused"),
        "exfiltration": ("connections", "bytes_out"),
        "back door": ("connections", "port"),
    },
}


def firing_alerts(use):
    [command] = re.findall(r"^# +(python .*)", (ROOT / f"config/{use}.yaml").read_text(), re.M)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(command, shell=True, cwd=ROOT, env=os.environ | {"PATH": path})
    return [alert for alert in map(json.loads, output.splitlines()) if alert["status"] == "firing"]


@pytest.mark.parametrize("use", FAULTS)
def test_planted_faults_are_found_and_little_else(use):
    events, found, false_alarms = generate(use), set(), 0
    planted = [event for event in events if "planted" in event]
    for alert in firing_alerts(use):
        at = events[alert["source"]["offset"]]["ts"]
        near = [e for e in planted if alert["key"] in e.values() and abs(e["ts"] - at) < 600]
        false_alarms += not near
        if near:
            found |= {(near[0]["planted"], (alert["monitor"], f["name"])) for f in alert["fields"]}
    assert found >= set(FAULTS[use].items())
    assert false_alarms <= 3e-4 * len(events)
