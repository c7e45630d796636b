"""Numbers, times and users' text, as they appear on the page."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np

from stream_detect.wording import printable

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LONGEST_TEXT = 300


def text(value: object, limit: int = LONGEST_TEXT) -> str:
    """Users' text, cut so that it cannot swell the page. The templates escape it."""
    whole = str(value)
    return printable(whole[:limit] + "…" * (len(whole) > limit))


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


def chance(alpha: float) -> str:
    if alpha >= 0.01:
        return f"{alpha:g}"
    return np.format_float_scientific(alpha, 2, trim="-", exp_digits=1)


def moment(position: int, timed: bool = True, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    if not timed:
        return f"row {position:,}"
    return (EPOCH + timedelta(microseconds=position)).strftime(form)
