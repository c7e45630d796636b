"""What a field is good for, judged by its name and a sample of its values."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.config import Fields
from stream_detect.errors import UserError
from stream_detect.events.batch import NO_TIME
from stream_detect.events.cells import Cells
from stream_detect.events.columns import PLACEHOLDER, Columns
from stream_detect.events.objects import flattened
from stream_detect.events.values.notation import readings
from stream_detect.events.values.texts import texts_of

Role = Literal["number", "time", "id", "label", "flag", "text", "free text", "list", "empty"]

ID_WORDS = {"id", "uuid", "guid", "idx", "seq", "sequence", "zip", "zipcode", "pid", "port", "key"}
ID_NAMES = {"", "index", "row", "offset", "partition", "unnamed 0", "version"}
TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "epoch", "at", "t", "created", "when"}
LABEL_WORDS = {"label", "anomaly", "outlier", "target", "class", "fraud", "changepoint"}
YEAR_2000, YEAR_2100 = 946_684_800 * 10**6, 4_102_444_800 * 10**6
MOST = 0.9  # of the values decide


@dataclass(frozen=True)
class Profile:
    path: str
    role: Role
    values: list[Any]  # those that are not missing

    @property
    def words(self) -> list[str]:
        return words_of(self.path)

    @property
    def distinct(self) -> int:
        return len(set(map(str, self.values)))


def profiles(sample: list[dict[str, Any]]) -> list[Profile]:
    columns: dict[str, list[Any]] = {}
    for row in sample:
        for path, value in flattened(row):
            values = columns.setdefault(path, [])
            if value is not None and not PLACEHOLDER.fullmatch(str(value).strip()):
                values.append(value)
    return [Profile(path, _role(path, values), values) for path, values in columns.items()]


def as_feature(path: str) -> str | dict[str, str]:
    """A field as an item of `features`, where a name such as `max(t)` would be an expression."""
    is_call = re.fullmatch(r"(count|sum|mean|median|min|max|distinct|rate|p[\d.]+)\(.+\)", path)
    return {path: f'"{path}"'} if is_call or path == "time_since_last" else path


def require_header(file: str, names: list[str], sample: list[dict[str, Any]]) -> None:
    """Columns numbered from 0, as pandas writes them, are named."""
    judged = [each.path for each in profiles(sample) if each.role == "number"] or names
    numeric = [name for name in judged if re.fullmatch(r"-?\d[\d.,:/TZ +-]*", name)]
    if 2 * len(numeric) >= len(judged) and not set(numeric) <= set(map(str, range(len(names)))):
        raise UserError(f"{file} needs a first line that names its columns")


def mostly(facts: Iterable[bool]) -> bool:
    """One odd cell decides nothing, even in a short column."""
    held = list(facts)
    return sum(held) >= min(MOST * len(held), max(len(held) - 1, 3))


def words_of(path: str) -> list[str]:
    name = re.sub(r"(\.\$\w+)+$", "", path).rpartition(".")[2]  # MongoDB's $numberLong says nothing
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def _role(path: str, values: list[Any]) -> Role:
    if not values:
        return "empty"
    if not mostly(not isinstance(value, list) for value in values):
        return "list"
    words = words_of(path)
    if _is_time(words, values):
        return "time"
    if set(words[-1:]) & LABEL_WORDS and len(set(map(str, values))) <= 2:
        return "label"
    if mostly(str(value).lower() in ("true", "false") for value in values):
        return "flag"
    every = list(map(as_number, values))
    numbers = list(filter(math.isfinite, every))
    whole = all(number.is_integer() for number in numbers)
    if whole and (set(words[-1:]) & ID_WORDS or " ".join(words) in ID_NAMES):
        return "id"
    if mostly(math.isfinite(number) for number in every):
        steps = {b - a for a, b in pairwise(numbers)} if len(numbers) > 9 else {-1.0}
        is_elapsed = bool(set(words) & TIME_WORDS) and min(steps) >= 0 and max(steps) > 0
        return "id" if steps == {1} or is_elapsed or not words else "number"
    wordy = sum(len(str(value)) > 64 or str(value).count(" ") > 2 for value in values)
    return "free text" if wordy > len(values) / 4 else "text"


def as_number(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, str | int | float | Decimal):
        return math.nan
    try:
        return float(str(value))
    except ValueError:
        return next(iter(readings(str(value)).values()), math.nan)


def as_times(values: list[Any]) -> Ints:
    cells, times = Cells.of(texts_of(list(map(str, values)))), np.full(len(values), NO_TIME)
    read = Columns(Fields(time="t")).read(cells, np.arange(len(values))).batch
    times[read.offsets] = read.times
    return times


def _is_time(words: list[str], values: list[Any]) -> bool:
    """Text must read as a time. A number must also be recent, and be named or ordered like one."""
    typical = sorted(values[:5], key=str)[len(values[:5]) // 2]
    if isinstance(typical, date):
        return True
    first = as_number(typical)
    if abs(first) < YEAR_2000 / 1e6 or (math.isnan(first) and not str(typical)[:4].isdecimal()):
        return False
    times = as_times(values)
    times = times[times != NO_TIME]
    if not math.isnan(first):
        times = times[(times > YEAR_2000) & (times < YEAR_2100)]
        if not set(words) & TIME_WORDS and ((np.diff(times) < 0).any() or len(set(times)) < 3):
            return False
    return mostly(row < len(times) for row in range(len(values)))
