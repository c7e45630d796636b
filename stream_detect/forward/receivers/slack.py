"""A Slack incoming webhook. Rich text has no markup: a link or a mention is an element."""

import html
from typing import Any

from stream_detect.forward.entry import Entry
from stream_detect.forward.receivers.base import Receiver
from stream_detect.forward.receivers.message import Heading, Message, message_of

SIGNS = {
    Heading.FIRING: "red_circle",
    Heading.RESOLVED: "white_check_mark",
    Heading.GIVEN_UP: "grey_question",
}


class Slack(Receiver):
    gap_seconds = 1.0

    def send(self, entries: list[Entry]) -> None:
        for entry in entries:
            self.endpoints[0].post(_body(message_of(entry.alert, self.sender)))


def _body(message: Message) -> dict[str, Any]:
    sign = SIGNS[message.heading]
    lines = [{"type": "emoji", "name": sign}, _text(f" {message.title}\n", bold=True)]
    lines.append(_text(f"{message.summary}\n"))
    for name, value in message.facts.items():
        lines += [_text(f"\n{name}: ", bold=True), _text(value)]
    for name, url in message.links.items():
        lines += [_text("\n"), {"type": "link", "url": url, "text": name}]
    parts = [{"type": "rich_text_section", "elements": lines}]
    if message.mute:
        parts.append({"type": "rich_text_preformatted", "elements": [_text(message.mute)]})
    return {
        "text": html.escape(f"{message.title}: {message.summary}", quote=False),  # to notify with
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [{"type": "rich_text", "elements": parts}],
    }


def _text(text: str, **style: bool) -> dict[str, Any]:
    return {"type": "text", "text": text} | ({"style": style} if style else {})
