"""A Microsoft Teams webhook. Of a card's elements, only a TextRun reads no Markdown."""

import re
from typing import Any

from stream_detect.forward.entry import Entry
from stream_detect.forward.receivers.base import Receiver
from stream_detect.forward.receivers.message import Heading, Message, message_of

COLOURS = {Heading.FIRING: "Attention", Heading.RESOLVED: "Good", Heading.GIVEN_UP: "Default"}
HIDDEN_FAILURE = re.compile(r"returned HTTP error ([45]\d\d)")  # a connector says so under a 200


class Teams(Receiver):
    gap_seconds = 0.5

    def send(self, entries: list[Entry]) -> None:
        [endpoint] = self.endpoints
        for entry in entries:
            answer = endpoint.post(_body(message_of(entry.alert, self.sender)))
            if failure := HIDDEN_FAILURE.search(answer.text):
                raise endpoint.failure(answer._replace(status=int(failure[1])))


def _body(message: Message) -> dict[str, Any]:
    colour = COLOURS[message.heading]
    blocks = [
        _block(_run(message.title, weight="Bolder", size="Medium", color=colour)),
        _block(_run(message.summary)),
    ]
    for number, (name, value) in enumerate(message.facts.items()):
        fact = _block(_run(f"{name}: ", weight="Bolder"), _run(value))
        blocks.append(fact | {"spacing": "None" if number else "Default"})
    if message.mute:
        blocks.append(_block(_run(message.mute, fontType="Monospace")))
    links = [{"type": "Action.OpenUrl", "title": k, "url": v} for k, v in message.links.items()]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": blocks,
        "actions": links,
        "msteams": {"width": "Full"},
    }
    kind = "application/vnd.microsoft.card.adaptive"
    attachment = {"contentType": kind, "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _block(*runs: dict[str, str]) -> dict[str, Any]:
    return {"type": "RichTextBlock", "inlines": runs}


def _run(text: str, **style: str) -> dict[str, str]:
    return {"type": "TextRun", "text": text, **style}
