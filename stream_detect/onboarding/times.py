"""Finds the events' time, however it is written, and how regularly each key sends."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise, product
from typing import Any

import numpy as np

from stream_detect.config.units import DAY, MINUTE, SECOND, spell_duration
from stream_detect.events.batch import NO_TIME
from stream_detect.events.roles import TIME_WORDS, Profile, as_times, mostly
from stream_detect.onboarding.draft import Setting, Settings
from stream_detect.wording import printable

log = logging.getLogger(__name__)

DATES = [
    *(
        mark.join(order)
        for mark in "/.-"
        for year in ("%Y", "%y")
        for order in (("%d", "%m", year), ("%m", "%d", year))
    ),
    *(
        "%d %b %Y",
        "%d %B %Y",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%b %d %Y",
        "%b %d, %Y",
        "%B %d, %Y",
        "%b %d",
    ),
    "%a, %d %b %Y",
]
CLOCKS = [
    "",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S.%f",
    " %H:%M:%S %z",
    " %H:%M:%S GMT",
    " %I:%M %p",
    " %I:%M:%S %p",
]
PATTERNS = [
    *map("".join, product(DATES, CLOCKS)),
    *("%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S.%f %Y"),
    "%m%d %H:%M:%S.%f",
]
IN_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
YEAR = re.compile(r"\b(19|20)\d\d\b")
EXCEL_DAYS = 32_874, 73_000  # from 1990
MISSED_SENDINGS, SHORTEST_SILENCE, FEWEST_GAPS = 10, 5 * MINUTE, 20


def choose_time(fields: Iterable[Profile], events: int) -> Profile | None:
    """Every event needs one. A date of birth repeats with its owner; an event's time does not."""
    present = [each for each in fields if len(each.values) >= 0.95 * events]
    times = [each for each in present if each.role == "time"]
    times = times or [each for each in present if any(_rises(each, f) for f in formats(each))]
    return max(
        times or list(filter(_is_unread_date, present)),
        key=lambda each: (bool(TIME_WORDS & set(each.words)), each.distinct.bit_length()),
        default=None,
    )


def _is_unread_date(field: Profile) -> bool:
    """Named as the event's time, and with a year, but in no form that is known."""
    is_named = field.role != "number" and set(field.words) <= TIME_WORDS and bool(field.words)
    return is_named and mostly(bool(YEAR.search(str(each))) for each in field.values)


def time_settings(time: Profile | None) -> Settings:
    """A format is written out only if it is the one that fits."""
    if time is None:
        return []
    settings = [Setting("time", time.path, f"such as {str(time.values[0])[:32]}")]
    fitting = formats(time)
    if time.role == "time" and not fitting:
        return settings
    if len(fitting) == 1:
        return [*settings, Setting("time_format", fitting[0], "the one that fits the sample")]
    log.warning(
        "%s is written like %r. Say how to read that with `time_format`, in the draft.",
        *(printable(time.path), str(time.values[0])[:32]),
    )
    choices = fitting or ["%d/%m/%Y %H:%M"]
    return settings + [
        Setting("time_format", each, "say how that time is written", True) for each in choices
    ]


def formats(field: Profile) -> list[str]:
    """The values of `time_format` under which the field is a time."""
    texts = [str(value) for value in field.values]
    if not texts or field.role in ("flag", "label", "list"):
        return []
    typical = sorted(texts[:5])[len(texts[:5]) // 2]
    candidates = PATTERNS
    if typical.replace(".", "", 1).isdecimal():
        is_named = bool((TIME_WORDS | {"day"}) & set(field.words[-1:]))
        candidates = [
            IN_DIGITS.get(len(typical), "excel") if "." not in typical else "excel"
        ] * is_named
    fitting = [form for form in candidates if not math.isnan(_read(typical, form))]
    read = {form: sum(not math.isnan(_read(text, form)) for text in texts) for form in fitting}
    best = max(read.values(), default=0)
    return [
        form
        for form in fitting
        if read[form] == best and mostly(row < best for row in range(len(texts)))
    ]


def _read(text: str, form: str) -> float:
    """A number that rises with the time, or NaN."""
    try:
        if form == "excel":
            return float(text) if EXCEL_DAYS[0] <= float(text) < EXCEL_DAYS[1] else math.nan
        if "y" not in form.lower():
            text, form = f"2000 {text}", f"%Y {form}"
        time = datetime.strptime(text, form)
    except ValueError:
        return math.nan
    return (
        (time.replace(tzinfo=None) - datetime.min).total_seconds()
        if 1970 <= time.year < 2100
        else math.nan
    )


def _rises(field: Profile, form: str) -> bool:
    times = [_read(str(value), form) for value in field.values]
    return mostly(later >= earlier for earlier, later in pairwise(times))


def _seconds(events: list[dict[str, Any]], time: Profile | None) -> list[float]:
    """From any origin. NaN where the time is not known."""
    if time is None:
        return [math.nan] * len(events)
    written, fitting = [each.get(time.path) for each in events], formats(time)
    if len(fitting) == 1:
        unit = DAY / SECOND if fitting == ["excel"] else 1
        return [_read(str(each), fitting[0]) * unit for each in written]
    return [math.nan if each == NO_TIME else each / SECOND for each in as_times(written).tolist()]


def events_in(seconds: int, events: list[dict[str, Any]], time: Profile | None) -> int | None:
    """How many usually come in so long, if the sample tells."""
    known = sorted(each for each in _seconds(events, time) if not math.isnan(each))
    middle = known[len(known) // 4 : len(known) * 3 // 4]  # a year's end may break the order
    if len(middle) < FEWEST_GAPS or middle[0] == middle[-1]:
        return None
    return int(float(f"{seconds * len(middle) / (middle[-1] - middle[0]):.2g}"))


def silence(
    events: list[dict[str, Any]], time: Profile | None, key: str | None, is_polled: bool = False
) -> str | None:
    """How long a key may go unheard, if all keys send by the clock. What is polled surely does."""
    heard = defaultdict(set)
    for event, second in zip(events, _seconds(events, time), strict=True):
        if not math.isnan(second):
            heard[str(event.get(key or ""))].add(int(second) * SECOND)
    gaps = np.concatenate([[], *(np.diff(sorted(each)) for each in heard.values())])
    is_shown = len(gaps) >= FEWEST_GAPS and mostly(len(each) > 2 for each in heard.values())
    if not (is_shown or (is_polled and len(gaps))):
        return None
    usual, longest = np.quantile(gaps, [0.5, 0.99])
    wait = max(math.ceil(MISSED_SENDINGS * usual / MINUTE) * MINUTE, SHORTEST_SILENCE)
    return (
        spell_duration(wait)
        if longest <= 2.5 * usual or (is_polled and 3 * longest <= wait)
        else None
    )
