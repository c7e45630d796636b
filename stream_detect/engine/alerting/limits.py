"""Hard limits. A warning and the passing of its limit are two alerts of one incident."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, Record, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.limits import Limit
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import DAY, HOUR, MINUTE, SECOND, spell_duration
from stream_detect.engine.alerting import course
from stream_detect.engine.alerting.alerts import Alerts, iso
from stream_detect.engine.alerting.conditions import Conditions, When
from stream_detect.engine.output import Alert
from stream_detect.engine.points import Points, Stretch
from stream_detect.engine.time import idleness
from stream_detect.engine.time.clock import EARLY, NEVER
from stream_detect.engine.time.zones import LAST_SECOND
from stream_detect.state import State
from stream_detect.wording import printable

# Times count from EARLY.
WATCH = record(
    heard="i8",
    gap="i8",
    is_paced="?",  # whether that is its own yet
    beyond="?",  # whether the last value was, and since when
    since="i8",
    told="i1",  # the worst stage of the open incident
    calm="i4",  # values in a row at which all was well
)
CHANGE = record(row="i8", stage="i8", deadline="i8", level="f8", slope="f8")
WELL, ON_COURSE, PASSED, STOPPED = range(4)
FIRST_GAP = 15 * MINUTE  # for a key that has sent only once


class _Terms(NamedTuple):
    """With the sign that makes it an upper limit."""

    limit: float
    lasting: int
    within: int
    resolve_after: int


class _Rows(NamedTuple):
    slots: Ints
    clock: Ints
    heard: Ints
    values: Floats
    muted: Bools


class LimitWatch:
    def __init__(
        self, state: State, monitor: Monitor, limit: Limit, alerts: Alerts, conditions: Conditions
    ) -> None:
        self.name, self._course = limit.name, f"{limit.name} within {limit.within}"
        state.keys.declare(self.name, (), WATCH)
        state.shared.declare(self.name, (), np.int64)  # no incident times out before this
        warns = int(limit.within > 0)
        state.keys.declare(self._course, (warns,), course.COURSE)
        state.keys.declare(f"{self._course} lines", (warns * len(course.SPANS),), course.LINE)
        self._state, self._monitor, self._limit = state, monitor, limit
        self._alerts, self._conditions = alerts, conditions
        self._column = monitor.feature_names.index(limit.feature)
        self._sign = 1 if limit.side == "above" else -1
        self._terms = _Terms(
            self._sign * limit.value, limit.lasting, limit.within, monitor.resolve_after
        )

    def watch(self, stretch: Stretch, points: Points, muted: Bools) -> None:
        keys, values = self._state.keys, self._sign * points.values[:, self._column]
        rows = _Rows(points.slots, points.clock, points.heard, values, muted)
        changes, due = np.empty(2 * len(points), CHANGE), self._state.shared[self.name]
        courses = keys[self._course], keys[f"{self._course} lines"]
        count = _watch(rows, self._terms, keys[self.name], *courses, due, changes)
        for row, stage, deadline, level, slope in changes[:count].tolist():
            slot = int(points.slots[row])
            when = When(
                *(int(each[row]) for each in (points.positions, points.clock, points.times))
            )
            if stage == STOPPED:
                self._stop(stretch, slot, deadline)
            elif stage == WELL:
                self._conditions.end(slot, self.name, when, "normal")
            else:
                alert = self._alerts.of_point("limit", points, row, self.name)
                alert |= self._passed(float(points.values[row, self._column]))
                if stage == ON_COURSE:
                    alert |= self._on_course(alert["fields"][0]["value"], when.time, level, slope)
                self._conditions.fire(slot, self.name, when, alert)

    def time_out(self, stretch: Stretch) -> None:
        """End the incidents of keys that have stopped. The others' end at their next point."""
        now, due = int(stretch.moments.clock[-1]), self._state.shared[self.name]
        if now < due[0]:
            return
        keys = self._state.keys[self.name]
        slots = np.flatnonzero(keys["told"])
        deadlines = idleness.deadlines(keys[slots])
        due[0] = deadlines[deadlines > now].min(initial=NEVER)
        for slot, deadline in zip(slots.tolist(), deadlines.tolist(), strict=True):
            if deadline <= now:
                keys[slot].told, keys[slot].beyond = WELL, False
                self._stop(stretch, slot, deadline)

    def next_deadline(self) -> int:
        return int(self._state.shared[self.name][0]) or NEVER

    def rewind(self, now: int) -> None:
        for name in ("heard", "since"):
            times = self._state.keys[self.name][name]
            times[times > now - EARLY] = now - EARLY
        self._state.shared[self.name][0] = now

    def _stop(self, stretch: Stretch, slot: int, deadline: int) -> None:
        [position] = stretch.positions(np.array([deadline])).tolist()
        self._conditions.end(slot, self.name, When.at(position, deadline), "idle")

    def _passed(self, value: float) -> Alert:
        feature, side, limit, lasting, _ = self._limit
        field = {"name": feature, "value": value, "expected": None, "low": None, "high": None}
        field["high" if side == "above" else "low"] = limit
        summary = f"{feature} is {value:.6g}, {side} {limit:.10g}"
        summary += f" for {spell_duration(lasting)}" * bool(lasting)
        return {"cause": "value", "summary": printable(summary), "fields": [field]}

    def _on_course(self, value: float, time: int, level: float, slope: float) -> Alert:
        ahead = int(min(max(self._terms.limit - level, 0) / slope, self._limit.within * 2))
        second = min(max((time + ahead) // SECOND, 0), LAST_SECOND)
        reaches = datetime.fromtimestamp(second, self._monitor.zone)
        unit, period = ("a day", DAY) if ahead > 6 * HOUR else ("an hour", HOUR)
        summary = (
            f"{self._limit.feature} is {value:.4g} and {'rising' if self._sign > 0 else 'falling'} "
            f"{float(f'{slope * period:.2g}'):g} {unit}; reaches {self._limit.value:.10g} at about "
            f"{reaches:%a{' %d %b' * (ahead > 5 * DAY)} %H:%M %Z}"
        )
        return {"cause": "trend", "summary": printable(summary), "reaches": iso(time + ahead)}


@kernel
def _watch(
    rows: _Rows, terms: _Terms, keys: Array, courses: Array, lines: Array, due: Ints, changes: Array
) -> int:
    count = 0
    for row in range(len(rows.slots)):
        slot, value, now = rows.slots[row], rows.values[row], rows.heard[row] - EARLY
        key = keys[slot]
        if idleness.deadline(key) <= rows.clock[row]:
            key.beyond = False
            count = _change(changes, count, row, key, STOPPED) if key.told else count
        if np.isnan(value):  # a missing value is no recovery
            continue
        key.gap *= key.is_paced
        key.is_paced |= idleness.hear(key, now) > 0
        key.gap = key.gap or FIRST_GAP
        key.since = key.since if key.beyond and key.since else now
        key.beyond, stage = value > terms.limit, WELL
        if terms.within and rows.muted[row]:
            stage = min(key.told, ON_COURSE) * courses[slot, 0].climbing
        elif terms.within:
            own = courses[slot, 0]
            if course.follow(own, lines[slot], value, now, terms.limit, terms.within):
                stage, changes[count].level, changes[count].slope = ON_COURSE, own.level, own.slope
        if key.beyond:
            stage = PASSED if now - key.since >= terms.lasting else WELL
        key.calm = 0 if key.beyond or stage else min(key.calm + 1, terms.resolve_after)
        if stage > key.told and not rows.muted[row]:
            count = _change(changes, count, row, key, stage)
        elif key.told and key.calm >= terms.resolve_after:
            count = _change(changes, count, row, key, WELL)
        if key.told:
            due[0] = min(due[0], idleness.deadline(key))
    return count


@helper
def _change(changes: Array, count: int, row: int, key: Record, stage: int) -> int:
    changes[count].row, changes[count].stage = row, stage
    changes[count].deadline, key.told = idleness.deadline(key), WELL if stage == STOPPED else stage
    return count + 1
