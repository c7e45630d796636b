"""A group's pages, as alert.schema.json describes them."""

from statistics import median_low
from typing import Any

from stream_detect.config.units import SECOND, spell_duration
from stream_detect.engine.alerting.alerts import (
    RECOVERIES,
    VERSION,
    WHOLE_STREAM,
    digest,
    iso,
    strength,
)
from stream_detect.engine.alerting.explanations import MOST_IN_SUMMARY, Field
from stream_detect.engine.output import Alert
from stream_detect.pages.memory import Group
from stream_detect.pages.outbreaks import Concentration, shared_labels
from stream_detect.pages.symptoms import Labels, is_number
from stream_detect.wording import printable

LONGEST_VALUE = 80
PHRASES = {
    "up": "is above normal",
    "down": "is below normal",
    "rare": "has a rare value",
    "odd": "is behaving oddly",
    "limit": "is past its limit",
    "nearing": "is on course for its limit",
}


def opening(findings: list[Concentration], now: int) -> Alert:
    """The firing page, less what `membership` adds. The first finding leads."""
    cases = [case for finding in findings for case in finding.cases]
    lead, scope = findings[0], findings[0].scope
    first = next(case for case in lead.cases if case.held)
    alert = first.held[0]
    incident = digest("group", alert["id"], *first.symptom)
    clauses = [_clause(each, each is lead) for each in findings[:MOST_IN_SUMMARY]]
    if len(findings) > MOST_IN_SUMMARY:
        clauses.append(f"and {len(findings) - MOST_IN_SUMMARY} more")
    return {
        "version": VERSION,
        "id": digest(incident, "firing"),
        "incident": incident,
        "status": "firing",
        "kind": "group",
        "monitor": lead.monitor.name,
        "key": ",".join(f"{name}={value}" for name, value in scope.items()) or WHOLE_STREAM,
        "time": iso(now + 1),  # a wait ends just before its last moment
        "summary": printable("; ".join(clauses)),
        "fields": [field for each in findings if (field := _typical(each))],
        "detectors": {},
        "source": alert["source"],
        "labels": shared_labels(cases),
        **({"annotations": alert["annotations"]} if "annotations" in alert else {}),
        "group": {"by": scope, "first": min(case.shown for case in cases)},
    }


def firing(group: Group) -> Alert:
    """The page with its members as they are now."""
    membership: dict[str, Any] = {
        "last": group.last_shown,
        "patience": group.patience / SECOND,
        "monitors": list(group.keys),
        "symptoms": [each._asdict() for each in group.symptoms],
        "size": group.size,
        "members": list(group.listed),
    }
    peak = {"score": None, "p_value": None} if group.peak is None else strength(group.peak)
    return group.page | peak | {"group": group.page["group"] | membership}


def resolved(group: Group, now: int) -> Alert:
    page, length = firing(group), max(now - group.began, 0)
    reason = max(sorted(group.reasons), key=group.reasons.__getitem__, default="normal")
    ending = "over" if reason in ("normal", "returned") else f"ended ({reason})"
    members = f"{group.size:,} member{'s' * (group.size > 1)} in all"
    others = sorted(group.reasons.keys() - {reason, *RECOVERIES})
    members += "".join(f", of which {group.reasons[each]:,} ended as {each}" for each in others)
    return page | {
        "id": digest(page["incident"], "resolved"),
        "status": "resolved",
        "time": max(iso(now) or "", page["time"]),
        "reason": reason,
        "started": page["time"],
        "duration": length / SECOND,
        "summary": f"{ending} after {spell_duration(length)}, with {members}; "
        f"began: {page['summary']}",
    }


def _clause(finding: Concentration, leads: bool) -> str:
    inside, outside = finding.inside, finding.outside
    text = f"{_complaint(finding)} {inside.hit:,} of {inside.keys:,} {_noun(finding)}"
    if inside.hit == 1:
        text += f" ({finding.cases[0].key[:LONGEST_VALUE]})"
    if leads and finding.scope:
        text += f" in {_place(finding.scope)}, and on {outside.hit:,} of {outside.keys:,} elsewhere"
    return text


def _complaint(finding: Concentration) -> str:
    feature, change = finding.cases[0].symptom
    if change == "silent":
        return "no events from"
    field = _typical(finding)
    if change not in ("up", "down") or field is None:
        return f"{feature} {PHRASES[change]} on"
    value, expected = field["value"], field["expected"]
    ratio = value / expected if expected > 0 else 0
    if 1.5 <= ratio < 100:
        return f"{feature} is {ratio:.2g} times normal on"
    if 0.01 <= ratio <= 0.9:
        return f"{feature} is {ratio:.0%} of normal on"
    return f"{feature} is about {value:.4g}, expected {expected:.4g}, on"


def _typical(finding: Concentration) -> Field | None:
    """The field of the member in the middle, by how far it is from normal."""
    fields = [case.field for case in finding.cases if case.field]

    def departure(field: Field) -> float:
        value, expected = field["value"], field["expected"]
        return float(value / (expected or 1)) if is_number(value) else 0

    ranked = [(departure(field), at) for at, field in enumerate(fields)]
    return fields[median_low(ranked)[1]] if fields else None


def _noun(finding: Concentration) -> str:
    """`hosts` for the key `host`, `host.name` or `host_id`."""
    fields = finding.monitor.key_fields
    words = fields[0].lower().replace("_", ".").split(".") if len(fields) == 1 else []
    word = next((each for each in reversed(words) if each not in ("name", "id", "uid")), "")
    return f"{word}s" if word.isalpha() and word[-1] not in "sxyh" else "keys"


def _place(scope: Labels) -> str:
    return " and ".join(f"{name} {value[:LONGEST_VALUE]}" for name, value in scope.items())
