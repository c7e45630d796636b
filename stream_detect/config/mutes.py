"""Planned mutes: a span of time, a weekly window, or a country's public holidays."""

import re
from collections.abc import Container
from datetime import date
from typing import Any, NamedTuple

import msgspec

from stream_detect.config import units
from stream_detect.errors import UserError

DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MOST_MUTES = 1000


class MuteSettings(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    match: dict[str, str] = {}
    since: Any = msgspec.field(default=None, name="from")  # Python may give a datetime
    until: Any = None
    days: str | list[str] = []
    holidays: str | None = None
    reason: str = ""


class Span(NamedTuple):
    since: int
    until: int


class Recurring(NamedTuple):
    """By the monitor's local time. It begins on each of these weekdays that is among the dates."""

    since: int  # from midnight
    length: int
    weekdays: tuple[int, ...]  # Monday is 0
    dates: Container[date] | None


def parse_mute(mute: MuteSettings) -> Span | Recurring:
    since, until = (None if each is None else str(each) for each in (mute.since, mute.until))
    if not (mute.days or mute.holidays or re.fullmatch(r"\d\d?:\d\d", since or "")):
        if until is None:
            raise UserError("mutes: each needs `until`, `days` or `holidays`")
        start = -units.LONGEST if since is None else units.required_instant(since, "mutes")
        span = Span(start, units.required_instant(until, "mutes"))
        if span.until <= span.since:
            raise UserError(f"mutes: {until!r} is not after {since!r}")
        return span
    start, end = _time_of_day(since or "0:00"), _time_of_day(until or "24:00")
    names = mute.days.split(",") if isinstance(mute.days, str) else mute.days
    weekdays = tuple(map(_weekday, names or DAY_NAMES))
    dates = None if mute.holidays is None else _holidays(mute.holidays)
    return Recurring(start, (end - start) % units.DAY or units.DAY, weekdays, dates)


def _time_of_day(text: str) -> int:
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d|24:00", text):
        raise UserError(f"mutes: {text!r} is not a time of day such as 22:30")
    hours, minutes = map(int, text.split(":"))
    return hours * units.HOUR + minutes * units.MINUTE


def _weekday(text: str) -> int:
    for number, name in enumerate(DAY_NAMES):
        if text.strip().lower() in (name, name[:3]):
            return number
    raise UserError(f"mutes: {text!r} is not a day such as sat or Saturday")


def _holidays(code: str) -> Container[date]:
    import holidays  # it is slow to import, and few configurations need it

    country, _, region = code.strip().upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=region or None)
    except NotImplementedError:
        raise UserError(
            f"mutes: {code!r} is not the ISO 3166 code of a country or region with known "
            "holidays, such as US or DE-BY"
        ) from None
