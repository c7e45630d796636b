"""What Debezium puts around a table's rows, and which of that is worth watching."""

import base64
import binascii
import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from stream_detect.config.units import DAY
from stream_detect.events.roles import TIME_WORDS, Profile, as_number, as_times, mostly, profiles
from stream_detect.onboarding.draft import Settings, monitor

NEAR_DAYS = 400


class ChangeLog(NamedTuple):
    row: str  # the prefix of the row's fields
    operation: str  # the field that tells a delete
    deleted: str  # and its value for one
    times: tuple[str, ...]  # the best first

    @property
    def kept(self) -> str:
        return f"{self.operation} != {self.deleted}"

    def columns(
        self, fields: list[Profile], time: Profile | None
    ) -> tuple[list[Profile], dict[str, str]]:
        """Those of the new row that are worth watching, and why others are left out."""
        own = [f for f in fields if f.path.startswith(self.row) and not f.path.startswith("__")]
        dates = [each for each in own if each.role == "number" and _is_a_date(each, time)]
        left_out = {each.path: "a date" for each in dates}
        left_out["before, source and the like"] = "the change log's own bookkeeping"
        return [each for each in own if each not in dates], left_out

    def of_deletes(self) -> Settings:
        deletes = {"deletes": {"value": "count", "where": f"{self.operation} == {self.deleted}"}}
        rules = {"direction": "up", "min_change": 10}
        return monitor("deletes", "many rows go at once", window="1m", features=deletes, **rules)


def _is_a_date(field: Profile, time: Profile | None) -> bool:
    """Debezium writes one as the days since 1970."""
    if TIME_WORDS & set(field.words[-1:]):
        return True
    today = as_times(time.values[:1])[0] // DAY if time else math.nan
    return mostly(abs(as_number(value) - today) <= NEAR_DAYS for value in field.values)


def change_log(paths: Collection[str]) -> ChangeLog | None:
    """The envelope, or what ExtractNewRecordState leaves of it."""
    if "op" in paths and any(path.startswith("after.") for path in paths):
        return ChangeLog("after.", "op", "d", ("source.ts_ms", "ts_ms"))
    times = ("__source_ts_ms", "__ts_ms")
    if "__deleted" in paths:
        return ChangeLog("", "__deleted", "true", times)
    return ChangeLog("", "__op", "d", times) if "__op" in paths else None


def base64_columns(rows: list[dict[str, Any]]) -> list[str]:
    """Those of the new row whose every value could be a decimal, and few of them a word."""
    texts = [each for each in profiles(rows) if each.path.startswith("after.") and each.values]
    return [
        each.path
        for each in texts
        if not each.path.endswith(".value") and all(map(_is_short_base64, each.values))
        if any(value.endswith("=") for value in each.values) or _is_random(each)
    ]


def _is_short_base64(value: Any) -> bool:
    with suppress(binascii.Error, ValueError, TypeError):
        return 0 < len(base64.b64decode(value, validate=True)) <= 8
    return False


def _is_random(field: Profile) -> bool:
    """Small numbers begin with the first letters, and go on with any."""
    mixed = sum(value[1:] not in (value[1:].lower(), value[1:].upper()) for value in field.values)
    begin_low = all(value[0].isupper() for value in field.values)
    return begin_low and mixed > len(field.values) / 4 and field.distinct > len(field.values) / 2
