"""Records as Python objects, slowly: for samples and for messages, never for the stream."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from stream_detect.events.json_scan import REGISTRY_PREFIX


def json_object(payload: bytes) -> dict[str, Any] | None:
    try:
        event = json.loads(payload[REGISTRY_PREFIX:] if payload[:1] == b"\0" else payload)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) else None


def flattened(event: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each path that ends in something other than an object, with its value."""
    for name, value in event.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def paths_of(events: Iterable[dict[str, Any] | None]) -> list[str]:
    return list(dict.fromkeys(path for event in events for path, _ in flattened(event or {})))
