"""What the keys of a sample belong to, and whether those that belong together are alike."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import mean, median, pstdev
from typing import Any

from stream_detect.config.labels import RESERVED
from stream_detect.engine.fleet.comparison import FEWEST_PEERS
from stream_detect.events.roles import Profile, as_number, words_of
from stream_detect.onboarding.draft import Settings, given

# Keys with one of these in common do the same job. The first that a sample has is the best.
JOBS = ("service", "job", "app", "application", "role", "component", "deployment", "pool", "model")
MACHINES = ("host", "hostname", "instance", "node", "pod", "server", "machine", "device", "sensor")
PLACES = ("zone", "az", "region", "datacenter", "dc", "site", "rack", "cluster", "namespace")
OTHERS = ("version", "release", "firmware", "env", "environment", "team", "gateway", "program")
KNOWN = (*JOBS, *MACHINES, *PLACES, *OTHERS)
MOST_LABELS = 6
MOST_CHANGES = 0.02  # of a label, for each of a key's events
ALIKE_SHARE, ALIKE_DEVIATIONS = 0.25, 1.5  # of a group's level, or of its keys' own noise
MOST_ALIKE = 0.98  # of keys and features: each of the others may page

Event = dict[str, Any]
Labels = dict[str, str]  # fields by name


def known_name(path: str) -> str | None:
    """Such as `zone` for `cloud.availability_zone`, and `host` for `host.name`."""
    words = words_of(path.replace(".", "_"))
    while words[-1:] in (["name"], ["id"]):
        words.pop()
    return words[-1] if words and words[-1] in KNOWN else None


def named_labels(fields: list[Profile]) -> Labels:
    """Those that are known by their names, and that most events have."""
    found: Labels = {}
    events = max((len(each.values) for each in fields), default=0)
    for each in fields:
        if (name := known_name(each.path)) and _is_a_name(each) and len(each.values) > events / 2:
            found.setdefault(name, each.path)
    return {name: found[name] for name in sorted(found, key=KNOWN.index)[:MOST_LABELS]}


def key_labels(events: list[Event], fields: list[Profile], key: Profile) -> Labels:
    """Fields that stay the same for a key.

    A customer's country does too, but a new one is news. So only a machine's need no known name.
    """
    if key.distinct < 2:
        return {}
    groups = _grouped(events, [key.path]).values()
    pairs = [pair for own in groups for pair in pairwise(own)]

    def is_steady(each: Profile) -> bool:
        values = [(a.get(each.path), b.get(each.path)) for a, b in pairs]
        changes = sum(a != b for a, b in values if None not in (a, b))
        return changes <= MOST_CHANGES * len(pairs) and each.distinct < key.distinct

    present = [each for each in fields if len(each.values) > len(events) / 2]
    steady = [each for each in present if _is_a_name(each) and is_steady(each)]
    labels = named_labels(steady)
    if known_name(key.path) in MACHINES and len(pairs) >= len(events) / 2:
        for each in (each for each in steady if each.role == "text" and each.distinct > 1):
            name = "_".join(each.words)
            is_legal = name.isascii() and name.isidentifier() and name not in RESERVED
            if is_legal and each.path not in labels.values() and len(labels) < MOST_LABELS:
                labels.setdefault(name, each.path)
    return labels


def settings(labels: Labels, group: str | None = None) -> Settings:
    written = list(labels) if list(labels) == list(labels.values()) else labels
    return given(
        labels=(written or None, "alerts carry these, and those with one cause are one page"),
        peers=(group, "its keys are alike in the sample; events are routed by it"),
    )


def peers(events: list[Event], key: list[str], labels: Labels, features: list[str]) -> str | None:
    """The first label under which nearly all keys have enough peers, and are like them."""
    keys = list(_grouped(events, key).values())

    def fits(path: str) -> bool:
        groups = defaultdict(list)
        for own in keys:
            groups[str(own[-1].get(path))].append(own)
        large = [each for each in groups.values() if len(each) >= FEWEST_PEERS]
        # A single group would pass the whole topic through one partition.
        if len(large) < 2 or sum(map(len, large)) < 0.75 * len(keys):
            return False
        verdicts = [each for group in large for name in features for each in _likeness(group, name)]
        return len(verdicts) >= len(keys) / 2 and mean(verdicts) >= MOST_ALIKE

    named = (name for name in ("metric", *JOBS) if name in labels)
    return next((name for name in named if fits(labels[name])), None)


def _likeness(group: list[list[Event]], feature: str) -> list[bool]:
    """For each key that has a few values, whether they are near the group's."""
    values = ([as_number(event.get(feature)) for event in own] for own in group)
    known = [each for own in values if len(each := list(filter(math.isfinite, own))) > 2]
    if not known:
        return []
    level, noise = median(map(median, known)), median(map(pstdev, known))
    reach = max(ALIKE_SHARE * abs(level), ALIKE_DEVIATIONS * noise)
    return [abs(median(own) - level) <= reach for own in known]


def _grouped(events: list[Event], key: Sequence[str]) -> dict[tuple[str, ...], list[Event]]:
    groups = defaultdict(list)
    for event in events:
        groups[tuple(str(event.get(path)) for path in key)].append(event)
    return groups


def _is_a_name(field: Profile) -> bool:
    """A number is a measurement, unless it is a version."""
    is_version = field.role == "number" and known_name(field.path) in OTHERS[:3]
    return field.role in ("text", "id") or is_version
