"""Settings that carry a unit: durations, sizes and budgets."""

import re
from datetime import date

from stream_detect.errors import UserError

SECOND = 1_000_000  # all times are in microseconds
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
LONGEST = 36_500 * DAY

EPOCH_UNITS = {"s": 6, "ms": 3, "us": 0, "ns": -3, "excel": 12}  # powers of ten

Duration = str | float  # "90s", "1h30m", or a number of seconds

_NUMBER = r"\d+(?:\.\d+)?"
_TIME_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_TIME_WORDS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
_TIME_PART = rf"({_NUMBER})\s*(ms|[wdhms])\s*"
_TIME = re.compile(
    r"""(\d{4}) ([-./]?) (\d\d?+) \2 (\d\d?+)
    (?: [T\ ] (\d\d?+) (?: :?(\d\d?+) (?: :?(\d\d?+) (?:[.,](\d*))? )? )?
        \ ? (?: UTC | GMT | (?: Z | ([-+]) (\d\d?+) (?: :?(\d\d?+) )? ) (?:[\[\ ].*)? )? )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# From 2001 to 2286, in seconds or a thousandth, millionth or billionth of them.
_EPOCH = re.compile(r"([1-9]\d{9}(?:\d{3}){,3})(?:\.(\d+))?", re.ASCII)
_SIZE_UNITS = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
}


def is_duration(text: str) -> bool:
    return re.fullmatch(rf"(?:{_TIME_PART})+", text.strip()) is not None


def duration(value: Duration, setting: str = "duration") -> int:
    """Microseconds in a text such as `1h30m`, or in a number of seconds."""
    text = str(value).strip()
    if re.fullmatch(_NUMBER, text):
        text += "s"
    if not is_duration(text):
        raise UserError(f"{setting}: {value!r} is not a duration such as 500ms, 30s, 5m, 1h or 7d")
    total = sum(float(size) * _TIME_UNITS[unit] for size, unit in re.findall(_TIME_PART, text))
    if total > LONGEST:
        raise UserError(f"{setting}: {value!r} is longer than 100 years")
    return round(total)


def lateness(value: Duration) -> int | None:
    """None if it is to be learned."""
    return None if value == "auto" else duration(value, "lateness")


def period(value: Duration, setting: str) -> int:
    """A duration that cannot be zero."""
    length = duration(value, setting)
    if length < 1000:
        raise UserError(f"{setting} must be at least 1ms")
    return length


def instant(text: str) -> int | None:
    """Microseconds since the epoch, of a time in any spelling that events may use."""
    if epoch := _EPOCH.fullmatch(text.strip()):
        return int(f"{epoch[1]}{epoch[2] or '':0<6}"[:16])
    if not (parts := _TIME.fullmatch(text.strip())):
        return None
    year, month, day, hours, minutes, seconds, zone_hours, zone_minutes = (
        int(part or 0) for part in parts.group(1, 3, 4, 5, 6, 7, 10, 11)
    )
    clock = hours * HOUR + minutes * MINUTE + seconds * SECOND
    if clock > DAY or max(minutes, seconds - 1, zone_minutes) > 59 or zone_hours > 23:
        return None
    try:
        midnight = (date(year, month, day) - date(1970, 1, 1)).days * DAY
    except ValueError:
        return None
    ahead = (zone_hours * HOUR + zone_minutes * MINUTE) * (-1 if parts[9] == "-" else 1)
    return midnight + clock + int(f"{parts[8] or '':0<6.6}") - ahead


def required_instant(value: object, setting: str) -> int:
    """Of a text, a date or a datetime."""
    if (time := instant(str(value))) is None:
        raise UserError(f"{setting}: {str(value)!r} is not a time such as 2027-01-31T09:30:00Z")
    return time


def spell_duration(length: int) -> str:
    """A duration for people, in its two largest units: `1h30m`."""
    parts: list[str] = []
    for unit in ("d", "h", "m", "s"):
        count, length = divmod(length, _TIME_UNITS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or (f"{length // 1000}ms" if length >= 1000 else "0s")


def size(value: str | int, setting: str = "size") -> int:
    """Bytes in a text such as `512MiB`, or in a plain number."""
    match = re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", str(value).strip().lower())
    if not match or (match[2] or "b") not in _SIZE_UNITS:
        raise UserError(f"{setting}: {value!r} is not a size such as 512MiB or 2GiB")
    return int(float(match[1]) * _SIZE_UNITS[match[2] or "b"])


def budget(text: str) -> tuple[float, int]:
    """The count and the period of a text such as `10/day` or `1/6h`."""
    count, _, per = (part.strip() for part in text.partition("/"))
    length = _TIME_WORDS.get(per) or _TIME_UNITS.get(per)
    if not length and is_duration(per):
        length = duration(per, "alpha")
    if not length or not re.fullmatch(_NUMBER, count) or not float(count):
        raise UserError(f"alpha: {text!r} is not a budget such as 10/day, 1/hour or 3/week")
    return float(count), length
