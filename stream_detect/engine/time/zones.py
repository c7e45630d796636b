"""Local time, for whole columns."""

from bisect import bisect_left
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.config.units import SECOND

DAY_SECONDS = 86_400
ERA_SECONDS = 256 * DAY_SECONDS  # clock changes are looked up for this much time at once
LAST_SECOND = 2**33  # in the year 2242; times beyond it, either way, take its offset


def local_times(times: Ints, zone: ZoneInfo) -> Ints:
    """What the zone's clocks showed at these times, as microseconds since their 1970."""
    first, last = (_seconds(each) // ERA_SECONDS for each in (times.min(), times.max()))
    eras = [int(first)] if first == last else np.unique(_seconds(times) // ERA_SECONDS).tolist()
    starts, offsets = np.array([change for era in eras for change in _changes(zone, era)]).T
    local: Ints = times + (
        offsets[np.searchsorted(starts, _seconds(times), "right") - 1]
        if len(offsets) > 1
        else offsets[0]
    )
    return local


def _seconds(times: Ints) -> Ints:
    return np.clip(times // SECOND, -LAST_SECOND, LAST_SECOND)


@lru_cache(maxsize=1024)
def _changes(zone: ZoneInfo, era: int) -> list[tuple[int, int]]:
    """From which second each offset holds."""

    def offset(second: int) -> int:
        ahead = datetime.fromtimestamp(second, zone).utcoffset()
        return round(ahead.total_seconds()) * SECOND if ahead else 0

    start = era * ERA_SECONDS
    changes = [(start, offset(start))]
    for day in range(start, start + ERA_SECONDS, DAY_SECONDS):
        if offset(day + DAY_SECONDS) != offset(day):
            seconds = range(day, day + DAY_SECONDS + 1)
            second = day + bisect_left(seconds, True, key=lambda s: offset(s) != changes[-1][1])
            changes.append((second, offset(second)))
    return changes
