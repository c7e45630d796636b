"""What a person is told of a page, in parts that each service lays out in its own way."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from stream_detect.engine.alerting.alerts import WHOLE_STREAM, is_recovery, is_repeated
from stream_detect.engine.output import Alert
from stream_detect.forward.receivers.text import inert, shell_word, size
from stream_detect.metrics.label_names import beside

# In bytes. With its layout, a message stays within the smallest limit, which is Teams' 28 KB.
TITLE, SUMMARY, NAME, VALUE, COMMAND, FACTS, LINKS = 200, 1500, 80, 400, 2500, 6000, 4000
MOST_FACTS, MOST_LINKS = 30, 6

URL = re.compile(r"https?://[!-~]+")


class Sender(NamedTuple):
    """The configuration that is forwarded."""

    name: str
    path: str


class Heading(StrEnum):
    FIRING = "Firing"
    RESOLVED = "Resolved"
    GIVEN_UP = "No longer followed"


@dataclass(frozen=True)
class Message:
    """Every part is inert, and within its size."""

    heading: Heading
    subject: str
    summary: str
    facts: dict[str, str]
    links: dict[str, str]  # only from `annotations`, never from events
    mute: str | None

    @property
    def title(self) -> str:
        return f"{self.heading}: {self.subject}"


def message_of(page: Alert, sender: Sender) -> Message:
    notes, firing = page.get("annotations", {}), page["status"] == "firing"
    links = {inert(name, NAME): url for name, url in notes.items() if URL.fullmatch(url)}
    links = _fitting(links, MOST_LINKS, LINKS)
    others = {name: note for name, note in notes.items() if inert(name, NAME) not in links}
    own = {"keys": _members(page), "time": page["time"], "incident": page["incident"]}
    facts = beside(own | {"from": sender.name}, beside(page.get("labels", {}), others))
    shown = {inert(k, NAME): inert(v, VALUE) for k, v in facts.items() if v}
    ending = Heading.RESOLVED if is_recovery(page) else Heading.GIVEN_UP
    return Message(
        Heading.FIRING if firing else ending,
        inert(_subject(page), TITLE),
        inert("again: " * is_repeated(page) + page["summary"], SUMMARY) or "no summary",
        _fitting(shown, MOST_FACTS, FACTS),
        links,
        mute_command(page, sender.path) if firing else None,
    )


def mute_command(page: Alert, config_path: str) -> str | None:
    """None if it would mute everything, or could not be given whole."""
    if group := page.get("group"):
        match = {"monitor": page["monitor"]} if len(group["monitors"]) == 1 else {}
        match |= group["by"] or ({} if match else page.get("labels", {}))
    else:
        match = {"monitor": page["monitor"]}
        if page["key"] and (page["kind"], page["key"]) != ("silence", WHOLE_STREAM):
            match["key"] = page["key"]
    words = ["stream-detect", "mute", config_path]
    words += [word for name, value in match.items() for word in ("--match", f"{name}={value}")]
    command = " ".join(map(shell_word, [*words, "--for", "1h"]))
    return command if match and size(command) <= COMMAND and "\0" not in "".join(words) else None


def _subject(page: Alert) -> str:
    monitors = ", ".join(page["group"]["monitors"]) if "group" in page else page["monitor"]
    return monitors if page["key"] in ("", WHOLE_STREAM) else f"{page['key']} ({monitors})"


def _members(page: Alert) -> str | None:
    if not (group := page.get("group")):
        return None
    shown = group["members"][:5]
    keys = ", ".join(dict.fromkeys(member["key"] for member in shown))
    return keys + (f" and {more:,} more" if (more := group["size"] - len(shown)) > 0 else "")


def _fitting(items: dict[str, str], most: int, most_bytes: int) -> dict[str, str]:
    kept: dict[str, str] = {}
    for name, value in items.items():
        if len(kept) < most and size(kept | {name: value}) <= most_bytes:
            kept[name] = value
    return kept
