"""Learns what a deploy ordinarily does to a key, and excuses that much of the next.

A key restarts when it is new, or when a settled label changes. Restarts close together are one
deploy. For each of the last few, the mean change from normal is kept by time since the restart.
Ordinary is what most earlier restarts reached, in two deploys, so one bad version excuses no other.
The weekly season learns a deploy's effect too, so its absence in later weeks is excused as well.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, record
from stream_detect.compiled import helper, kernel
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import DAY, HOUR, SECOND, WEEK
from stream_detect.engine.fleet.groups import EVERYONE, Groups
from stream_detect.engine.keys.labels import Membership
from stream_detect.engine.points import Points
from stream_detect.engine.time.clock import EARLY
from stream_detect.scoring import Verdicts, seasons
from stream_detect.state import State

DEPLOYS, RECENT = 10, 4  # that are remembered, and that say what is ordinary
DEPLOY_LENGTH = 2 * HOUR
FIRST_AGE, AGES = 150 * SECOND, 10  # each age is twice as long as all before it: 21 hours in all
OLDEST = FIRST_AGE << AGES - 1
BRIEF_AGES = 4  # for these 20 minutes, a single earlier deploy is believed
BRIEFLY = FIRST_AGE << BRIEF_AGES - 1
SEASON_BIN = WEEK // seasons.WEEK_BINS
MARGIN, NOISE = 1.5, 4.0  # times the ordinary change, and deviations on top
LEAST = 0.5  # deviations, for a change to be more than chance

# Times count from EARLY. Deploys are numbered from 1.
RESTART = record(time="i8", deploy="i8")
EFFECT = record(mean="f4", count="f4")  # as a share of the expected value


class _Rows(NamedTuple):
    slots: Ints
    groups: Ints
    clock: Ints
    restarted: Ints
    values: Floats
    expected: Floats
    spread: Floats
    unusual: Bools  # no other needs an excuse
    learn: Bools


class _Learned(NamedTuple):
    start: Ints  # of the monitor
    restarts: Array  # [key, 2]: in the whole monitor's deploys, and in its group's
    strayed: Bools  # [key, feature]: beyond noise at its last event, beside an excused feature
    latest: Ints  # each group's last deploy
    began: Ints  # [group, deploy]
    effects: Array  # [group, age, feature, deploy]
    has_weekly_season: bool


def is_restarting(membership: Membership, clock: Ints) -> Bools:
    """A key that is new, or restarts all the time, is not: it has nothing else to learn from."""
    age = clock - EARLY - membership.restarted
    is_brief: Bools = (age >= 0) & (age < BRIEFLY)
    return is_brief & membership.rested


class Restarts:
    def __init__(self, state: State, groups: Groups, monitor: Monitor) -> None:
        state.shared.declare("started", (), np.int64)
        state.keys.declare("restart", (2,), RESTART)
        state.keys.declare("strayed", (len(monitor.measures),), np.bool_)
        groups.table.declare("latest", (), np.int64)
        groups.table.declare("began", (DEPLOYS,), np.int64)
        groups.table.declare("effects", (AGES, len(monitor.measures), DEPLOYS), EFFECT)
        self._state, self._groups = state, groups.table
        self._has_weekly_season = monitor.is_seasonal and monitor.season_us != DAY

    def excuses(
        self, points: Points, groups: Ints, restarted: Ints, verdicts: Verdicts, learn: Bools
    ) -> Bools:
        """[point, feature]: whether it is as the group's deploys, or everyone's, usually are."""
        normal = map(np.ascontiguousarray, (points.values, verdicts.expected, verdicts.spread))
        rows = _Rows._make(
            (points.slots, groups, points.clock, restarted, *normal, verdicts.scores >= 1, learn)
        )
        keys = self._state.keys
        own = self._state.shared["started"], keys["restart"], keys["strayed"]
        excused = np.zeros(points.values.shape, bool)
        deploys = self._groups["latest"], self._groups["began"], self._groups["effects"]
        _follow(rows, _Learned(*own, *deploys, self._has_weekly_season), excused)
        return excused


@kernel
def _follow(rows: _Rows, learned: _Learned, excused: Bools) -> None:
    for row in range(len(rows.slots)):
        now, restarted, group = rows.clock[row] - EARLY, rows.restarted[row], rows.groups[row]
        learned.start[0] = learned.start[0] or now
        # The keys that are there when a monitor starts have not restarted.
        if restarted >= learned.start[0] + HOUR and 0 <= now - restarted < OLDEST:
            for scope in range(1 + (group != EVERYONE)):
                _follow_restart(rows, row, learned, scope, excused)
        if rows.unusual[row] and learned.has_weekly_season:
            _excuse_echoes(rows, row, learned, excused)
        _excuse_noise(rows, row, learned.strayed[rows.slots[row]], excused)


@helper
def _follow_restart(rows: _Rows, row: int, learned: _Learned, scope: int, excused: Bools) -> None:
    group, restarted = rows.groups[row] if scope else EVERYONE, rows.restarted[row]
    own, latest = learned.restarts[rows.slots[row], scope], learned.latest[group]
    began, effects = learned.began[group], learned.effects[group]
    if own.time != restarted:
        if abs(restarted - began[latest % DEPLOYS]) > DEPLOY_LENGTH:
            learned.latest[group] = latest = latest + 1
            began[latest % DEPLOYS] = restarted
            _clear(effects, latest % DEPLOYS)
        own.time, own.deploy = restarted, latest
    age, deploy = _age(rows.clock[row] - EARLY - restarted), own.deploy % DEPLOYS
    for feature in range(effects.shape[1]):
        expected, spread = rows.expected[row, feature], rows.spread[row, feature]
        unit = max(abs(expected), spread)
        change = (rows.values[row, feature] - expected) / unit
        if not abs(change) < 1e30:  # missing, or beyond single precision
            continue
        if rows.unusual[row]:
            is_ordinary = _is_ordinary(effects[:, feature], age, deploy, change, spread / unit)
            excused[row, feature] |= is_ordinary
        if rows.learn[row] and latest - own.deploy < DEPLOYS:
            effect = effects[age, feature, deploy]
            effect.count += 1
            effect.mean += (change - effect.mean) / effect.count


@helper
def _age(elapsed: int) -> int:
    age = 0
    while elapsed >= FIRST_AGE << age:
        age += 1
    return age


@helper
def _excuse_echoes(rows: _Rows, row: int, learned: _Learned, excused: Bools) -> None:
    """The season expects again what a deploy did at this time of the week, in its wider bins."""
    for began in learned.began[rows.groups[row]]:
        elapsed = rows.clock[row] - EARLY - began + SEASON_BIN
        if not began or elapsed < WEEK or elapsed % WEEK >= OLDEST:
            continue
        age = _age(max(elapsed % WEEK - SEASON_BIN, SEASON_BIN))
        for feature in range(excused.shape[1]):
            expected, spread = rows.expected[row, feature], rows.spread[row, feature]
            change, unit = rows.values[row, feature] - expected, max(abs(expected), spread)
            for group in (rows.groups[row], EVERYONE):
                following = (learned.latest[group] + 1) % DEPLOYS
                absent = -unit * _ordinary(learned.effects[group, age, feature], following, 1)
                if absent * change > 0 and _accounts_for(absent, change, spread):
                    excused[row, feature] = True


@helper
def _clear(effects: Array, deploy: int) -> None:
    for age in range(AGES):
        for feature in range(effects.shape[1]):
            effects[age, feature, deploy].mean = effects[age, feature, deploy].count = 0


@helper
def _excuse_noise(rows: _Rows, row: int, strayed: Bools, excused: Bools) -> None:
    """Once a restart has made an event look odd, the blame can fall on any feature's noise.

    That may go on for hours, in which skewed noise goes far, but hardly twice in a row.
    """
    explains = False
    for feature in range(len(strayed) if rows.unusual[row] else 0):
        change = abs(rows.values[row, feature] - rows.expected[row, feature])
        explains |= excused[row, feature] and change > NOISE / 2 * rows.spread[row, feature]
    for feature in range(len(strayed)):
        change = abs(rows.values[row, feature] - rows.expected[row, feature])
        reach = NOISE * rows.spread[row, feature]
        excused[row, feature] |= explains and change <= (reach if strayed[feature] else 2 * reach)
        strayed[feature] = explains and change > reach


@helper
def _is_ordinary(effects: Array, age: int, deploy: int, change: float, spread: float) -> bool:
    """The age before counts too, as a restart may take longer than usual, and leaves an echo."""
    for near in range(max(age - 1, 0), age + 1):
        usual = _ordinary(effects[near], deploy, 1 if near < BRIEF_AGES else 2)
        if _accounts_for(usual, change, spread):
            return True
    return False


@helper
def _accounts_for(effect: float, change: float, spread: float) -> bool:
    low, high = min(MARGIN * effect, 0), max(MARGIN * effect, 0)
    return abs(effect) >= LEAST * spread and low - NOISE * spread <= change <= high + NOISE * spread


@helper
def _ordinary(deploys: Array, own: int, fewest: int) -> float:
    """The largest change that most restarts have reached, so that a canary has little say."""
    ordinary = 0.0
    for one in range(own - RECENT, own):
        change, known, reached, majority = deploys[one].mean, 0, 0, 0.0
        for other in range(own - RECENT, own):
            if deploys[other].count:
                reaches = deploys[other].mean * change >= change**2
                known, reached = known + 1, reached + reaches
                majority += deploys[other].count if reaches else -deploys[other].count
        is_common = known >= fewest and reached >= min(known, 2) and majority > 0
        if is_common and abs(change) > abs(ordinary):
            ordinary = change
    return float(ordinary)
