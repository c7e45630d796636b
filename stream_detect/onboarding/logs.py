"""Monitors for the messages of a log."""

import re
from collections import defaultdict
from itertools import combinations
from typing import Any

from stream_detect.config.monitor import DEFAULT_RESOLVE_AFTER
from stream_detect.events.cells import Cells
from stream_detect.events.roles import Profile
from stream_detect.events.values.known_templates import MASK
from stream_detect.events.values.templates import templates
from stream_detect.events.values.texts import distinct, read_texts, texts_of
from stream_detect.onboarding import fleets
from stream_detect.onboarding.draft import Settings, monitor

MESSAGE_WORDS = ("message", "msg", "log", "body", "line")
VAGUE_WORDS = ("m", "event", "payload")  # as Serilog, structlog and Google Cloud name it
SHIPPERS_OWN = ("@metadata.", "agent.", "ecs.", "input.", "log.file.", "log.offset")  # Beats'
FEWEST_MEASURES = 10  # different values; a number with fewer is a level, a version or an account
LOGINS = re.compile(r"(Failed|Accepted) (password|publickey)|Invalid user|authentication failure")
REMEMBERED_TEMPLATES = 4096
EPISODE_SECONDS = 300
# A place with fewer words tells kinds of line apart. A shorter template would hide new kinds.
FEWEST_VARIANTS, FEWEST_KEPT_WORDS = 6, 2
MOST_COMPARED, COMPARED_WORDS = 2000, 16  # lines, and the first words of each

Words = tuple[str, ...]


def message_field(fields: list[Profile]) -> Profile | None:
    def is_message(each: Profile) -> bool:
        sentences = sum(isinstance(value, str) and " " in value for value in each.values)
        names = MESSAGE_WORDS + VAGUE_WORDS * (each.role == "free text")
        return bool(set(each.words[-1:]) & set(names)) and sentences > len(each.values) / 4

    return max(filter(is_message, fields), key=lambda each: len(each.values), default=None)


def why_not_watched(field: Profile) -> str | None:
    """For what stands beside a log's message, and is neither a label nor a measurement."""
    if field.path.startswith(SHIPPERS_OWN):
        return "the shipper's own bookkeeping"
    is_code = field.role == "number" and field.distinct < FEWEST_MEASURES
    return "the messages' templates tell more" if is_code else None


def of_requests() -> Settings:
    """For an access log, whose lines are all of one kind."""
    features = {
        "rate": "count",
        "errors": {"value": "share", "where": "status >= 500", "direction": "up"},
        "refused": {"value": "share", "where": "status >= 400 and status < 500", "direction": "up"},
    }
    return monitor("requests", window="1m", features=features)


def learn_templates(messages: list[Any]) -> list[str]:
    """Where many masked lines differ in only one place or two, those words vary too."""
    masked = read_texts(templates(Cells.of(texts_of(list(map(str, messages)))), 0), 0)
    lines = {tuple(text.split()) for text in distinct(masked)[0][:MOST_COMPARED]}
    learned: set[Words] = set()
    while merged := _merges(lines, 1) or _merges(lines, 2):
        lines = lines.difference(*merged.values()) | merged.keys()
        learned |= merged.keys()
    return sorted(map(" ".join, lines & learned), key=lambda text: (-text.count(MASK), text))


def _merges(lines: set[Words], varying: int) -> dict[Words, set[Words]]:
    """Templates with so many further masks, and the lines that each stands for."""
    variants = defaultdict(set)
    for words in lines:
        for places in combinations(range(min(len(words), COMPARED_WORDS)), varying):
            variants[
                places, tuple(MASK if at in places else word for at, word in enumerate(words))
            ].add(words)
    return {
        template: members
        for (places, template), members in variants.items()
        if all(len({words[at] for words in members}) >= FEWEST_VARIANTS for at in places)
        and sum(MASK not in word for word in template) >= FEWEST_KEPT_WORDS * varying
    }


def of_messages(
    message: Profile, key: str | None, labels: fleets.Labels, timed: bool, episode: int | None
) -> list[Settings]:
    """`episode` is how many lines come in EPISODE_SECONDS."""
    template, address = f"template({message.path})", f"address({message.path})"
    lasting = episode if episode and episode > DEFAULT_RESOLVE_AFTER and not key else None
    rare = [{"rare": {"size": REMEMBERED_TEMPLATES}}]
    monitors = [
        monitor(
            "new-lines",
            "a kind of line not seen before",
            key=key,
            categories=[template],
            detectors=rare,
            resolve_after=(lasting, "five minutes of lines, so that repeats are one page"),
            include=[path for path in labels.values() if path != key] or None,
        )
    ]
    if timed:
        about = "a kind of line comes far more often"
        surges = monitor("surges", about, key=template, window="1m", direction="up", min_change=10)
        monitors.append(surges + fleets.settings(labels))
    if timed and any(LOGINS.search(str(value)) for value in message.values):
        monitors.append(
            monitor(
                "addresses",
                "one address keeps trying",
                key=address,
                where=f"{address} != null",
                features=["count(5m)"],
                direction="up",
            )
        )
    return monitors
