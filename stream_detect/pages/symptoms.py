"""What an alert says is wrong, in a form that can be compared between keys."""

import math
from typing import Any, NamedTuple

from stream_detect.engine.alerting.explanations import Field
from stream_detect.engine.output import Alert

GROSS = 2  # times as far from the expected value as the end of the normal range
WORSE, FAR_WORSE = 2, 4  # times as far as before

Labels = dict[str, str]


class Symptom(NamedTuple):
    feature: str
    change: str  # up, down, rare, odd, limit, nearing or silent


SILENT = Symptom("", "silent")


def symptoms_of(alert: Alert) -> dict[Symptom, Field]:
    """Each field that is grossly out of range, or else the worst. The rest may be chance."""
    if alert["kind"] == "silence":
        return {SILENT: {}}
    fields = [each for each in alert["fields"] if _is_gross(each)] or alert["fields"][:1]
    return {Symptom(each["name"], _change(alert, each)): each for each in fields}


def signs_of(alert: Alert) -> list[Symptom]:
    """Every field that it names, however slightly out of range."""
    return [Symptom(each["name"], _change(alert, each)) for each in alert["fields"]]


def is_worse(field: Field, former: Field, times: float) -> bool:
    numbers = [each.get(name) for each in (field, former) for name in ("value", "expected")]
    if not all(map(is_number, numbers)):
        return False
    now, then = (abs(each["value"] - each["expected"]) for each in (field, former))
    return bool(now > times * then)


def severity(field: Field) -> float:
    """How far it is from the expected value, in normal ranges. It compares between keys."""
    numbers = (field.get(name) for name in ("value", "expected", "low", "high"))
    if not all(map(is_number, numbers)) or field["low"] == field["high"]:
        return math.inf
    return float(abs(field["value"] - field["expected"]) / (field["high"] - field["low"]))


def includes(labels: Labels, wanted: Labels) -> bool:
    return wanted.items() <= labels.items()


def fits(labels: Labels, scope: Labels, shared: Labels) -> bool:
    """Whether a key lies within a group. Another monitor need not have all the shared labels."""
    agrees = all(labels.get(name, value) == value for name, value in shared.items())
    return agrees and includes(labels, scope)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _is_gross(field: Field) -> bool:
    value, expected, low, high = (field[name] for name in ("value", "expected", "low", "high"))
    if not all(map(is_number, (value, expected, low, high))):
        return isinstance(value, str)
    return bool(abs(value - expected) > GROSS * (high - low) / 2)


def _change(alert: Alert, field: Field) -> str:
    if alert["kind"] == "limit":
        return "nearing" if alert.get("cause") == "trend" else "limit"
    value, expected = field["value"], field["expected"]
    if isinstance(value, str):
        return "rare"
    if value is None or expected is None or alert.get("cause") == "shape":
        return "odd"
    return "up" if value > expected else "down"
