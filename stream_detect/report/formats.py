"""Numbers, times and users' text, as they appear on the page."""

import html
import math
from datetime import UTC, datetime, timedelta

from stream_detect.wording import printable

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LONGEST_TEXT = 300


def text(value: object, limit: int = LONGEST_TEXT) -> str:
    """Users' text stays text, and cannot swell the page."""
    whole = str(value)
    return html.escape(printable(whole[:limit] + "…" * (len(whole) > limit)))


def key_name(key: str, keyed: bool) -> str:
    return text(key, 80) or f"<em>{'empty' if keyed else 'all events'}</em>"


def number(value: float, resolution: float | None = None) -> str:
    """Three significant digits, or as many as it takes to tell steps of `resolution` apart."""
    if not value or not math.isfinite(value):
        return f"{value + 0:g}"
    size = math.floor(math.log10(abs(value)))
    place = math.floor(math.log10(resolution)) if resolution else size - 2
    if not -5 < size < 12:
        return f"{value:.{min(max(size - place + 1, 1), 15)}g}"
    written = f"{value:,.{min(max(-place, 0), 15)}f}"
    return written.rstrip("0").rstrip(".") if "." in written else written


def alpha(value: float) -> str:
    return f"1 in {number(1 / value)}"


def moment(position: int, timed: bool, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    if not timed:
        return f"row {position:,}"
    return (EPOCH + timedelta(microseconds=position)).strftime(form)
