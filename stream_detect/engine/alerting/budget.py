"""A budget of false alerts: the bars that an event must pass, so that about so many a day do.

There is a bar each for evidence, for size and for jumps, so that no long tail, rare category or
long shift can crowd the others out. Each is set by the peaks of the last week's episodes, less its
worst day. So what happens every day raises a bar, and one storm does not. Gross faults are never
counted. The p-value must fit too: under `auto` with some slack, and under a named budget while
the monitor or the key is young, or once a day's share is spent.
"""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Ints, Record, Singles, record
from stream_detect.compiled import helper, kernel, plain_python
from stream_detect.config.monitor import Monitor
from stream_detect.config.units import DAY, SECOND
from stream_detect.detectors.base import OWN_MODEL_AFTER
from stream_detect.engine.points import Points
from stream_detect.engine.time.clock import EARLY
from stream_detect.scoring import Verdicts, calibration
from stream_detect.scoring.tuning import Tuning
from stream_detect.state import State

DAYS = 7
TRUSTED_AFTER = 2  # days, from which the peaks set the bars
SETTLED_AFTER = 3  # days, from which a gross peak far above a bar is a fault and no habit
FEWEST_PEAKS = 4  # from which to extrapolate
SHARE = 0.6  # of the budget for each bar, as mostly the same events pass both
LARGEST_ALPHA = 0.01  # however slow the stream
EVIDENCE, SIZE, JUMP = MEASURES = (0, 1, 2)

LEDGER = record(
    days="i8",
    today="f8",  # how much of it has passed
    clock="i8",
    points="f8",  # of about the last week, and the days that they span
    span="f8",
    spent="f8",  # alerts today, and what is owed for an earlier one
)
EPISODE = record(peak="f4", calm="i4")  # a key's highest value of late, and the points since


class _Terms(NamedTuple):
    allowance: float  # false alerts a day, in this partition
    plain_only: bool  # whether only what is plainly large may alert
    gap: int  # points between two episodes of a key
    timed: bool


class _Books(NamedTuple):
    ledger: Array
    bars: Floats  # [measure]
    peaks: Singles  # [measure, day, bin]: the episodes that reached each bin
    episodes: Array  # [key, measure]
    scratch: Singles  # [bin]


class _Standing(NamedTuple):
    fits: float  # the score at which the budget would just be spent
    is_young: bool  # the monitor, or the key
    is_spent: bool  # today's share


class _Rows(NamedTuple):
    slots: Ints
    clock: Ints
    scores: Floats
    events: Array
    combined: Array
    counted: Bools


class Budget:
    def __init__(
        self, state: State, monitor: Monitor, share: float, timed: bool, tuning: Tuning
    ) -> None:
        # Declared even when unused, so that changing alpha keeps the monitor's models.
        state.shared.declare("ledger", (), LEDGER)
        state.shared.declare("bars", (len(MEASURES),))
        state.shared.declare("peaks", (len(MEASURES), DAYS + 1, calibration.BINS), np.float32)
        state.keys.declare("episodes", (len(MEASURES),), EPISODE)
        count, period = monitor.budget or (1, DAY)
        gap = monitor.resolve_after * (monitor.emit == "incidents")
        share = share if timed else 1.0  # a partition's own events then make its days
        self._terms = _Terms(share * count * DAY / period, not monitor.budget, gap, timed)
        self._state, self._tuning = state, tuning

    @property
    def alpha(self) -> float:
        """About the chance that a normal event passes."""
        shared = self._state.shared
        if shared["ledger"][0].days >= TRUSTED_AFTER:
            alpha = 10 ** -calibration.score_of(self._state, shared["bars"][0, EVIDENCE])
        else:
            alpha = plain_python(_even_share)(shared["ledger"][0], self._terms.allowance)
        return float(min(alpha, LARGEST_ALPHA))

    def spend(
        self, points: Points, verdicts: Verdicts, counted: Bools | None = None
    ) -> tuple[Bools, Bools]:
        """Which points pass, and which of them would by their jump alone.

        One that is not `counted` may pass, but it raises no bar and spends nothing.
        """
        counted = np.ones(len(points), np.bool_) if counted is None else counted
        shared, scratch = self._state.shared, np.empty(calibration.BINS, np.float32)
        episodes = self._state.keys["episodes"]
        books = _Books(shared["ledger"], shared["bars"][0], shared["peaks"][0], episodes, scratch)
        rows = _Rows(
            points.slots, points.clock, verdicts.scores, verdicts.events, verdicts.combined, counted
        )
        passed, abrupt = np.empty((2, len(points)), np.bool_)
        _spend(books, rows, self._terms, self._tuning, passed, abrupt)
        return passed, abrupt


@helper
def _even_share(ledger: Record, allowance: float) -> float:
    """The budget, divided among as many points as have been coming."""
    return float(allowance * max(ledger.span, SECOND / DAY) / max(ledger.points, 1))


@helper
def _bar(peaks: Singles, days: int, allowance: float, reached: Singles) -> float:
    for bin in range(len(reached)):
        total = worst = 0.0
        for day in range(len(peaks)):
            total, worst = total + peaks[day, bin], max(worst, peaks[day, bin])
        reached[bin] = total - worst
    # The worst day is above the mean by chance too, so the others are below it.
    allowed = allowance * (days - 1) / (1 + 0.5 / np.sqrt(max(allowance, 1.0)))
    if reached[0] <= allowed:
        return 0.0
    start, excess = len(reached) - 1, 0.0
    while reached[start] < max(allowed, min(FEWEST_PEAKS, reached[0])):
        start, excess = start - 1, excess + reached[start]
    if allowed >= FEWEST_PEAKS:
        return calibration.evidence_at(start + 1)
    # A small share lies beyond the few peaks that have been seen: Weissman's extrapolation.
    mean_excess = (excess / reached[start] + 0.5) * (1 + 2 / reached[start])  # it lacks the highest
    return calibration.evidence_at(start + mean_excess * np.log(reached[start] / allowed))


@helper
def _pass_time(books: _Books, clock: int, terms: _Terms, tuning: Tuning) -> None:
    ledger, elapsed = books.ledger[0], 1 / tuning.untimed_day
    if terms.timed:
        # One long outage must not make the stream look slow.
        known = ledger.points > 0 and ledger.clock > EARLY
        elapsed = min(max(clock - ledger.clock, 0) * (1 / DAY), 1.0) if known else 0.0
        ledger.clock = clock
    ledger.points, ledger.span = ledger.points + 1, ledger.span + elapsed
    ledger.today += elapsed
    if ledger.today < 1:
        return
    ledger.days, ledger.today = ledger.days + 1, ledger.today - 1
    # A partition may be allowed much less than an alert a day, so it takes days to pay for one.
    ledger.spent = max(min(ledger.spent, 1.0) - terms.allowance, 0.0)
    ledger.points, ledger.span = ledger.points * (1 - 1 / DAYS), ledger.span * (1 - 1 / DAYS)
    for measure in MEASURES:
        peaks, days = books.peaks[measure], min(ledger.days, DAYS)
        for bin in range(calibration.BINS):
            peaks[ledger.days % len(peaks), bin] = 0
        if days >= TRUSTED_AFTER:
            books.bars[measure] = _bar(peaks, days, SHARE * terms.allowance, books.scratch)


@helper
def _count(reached: Singles, former: float, peak: float) -> None:
    """An episode has risen from its former peak, which is 0 if it is new."""
    first = int(calibration.place_of(former)) + 1 if former else 0
    for bin in range(first, min(int(calibration.place_of(peak)) + 1, len(reached))):
        reached[bin] += 1


@helper
def _account(
    books: _Books, slot: int, measure: int, value: float, found: Record, gap: int, tuning: Tuning
) -> bool:
    """Count a value towards its bar. Returns whether its episode has only now reached the bar."""
    ledger, bar, episode = books.ledger[0], books.bars[measure], books.episodes[slot, measure]
    reached, former = books.peaks[measure, ledger.days % (DAYS + 1)], 1.0 * episode.peak
    far = found.gross and ledger.days >= SETTLED_AFTER and value > tuning.worse * bar
    if measure == JUMP:
        # A jump after a calm is a new episode, even during a hold.
        if value <= former and episode.calm >= gap:
            former = 0.0
        episode.calm = 0
    if value <= former:
        return False
    episode.peak, episode.calm = max(episode.peak, value), 0
    if far or found.unheard_of:
        return False
    _count(reached, former, value)
    return bool(value >= bar and (former < bar or not former))


@helper
def _slack(
    found: Record, event: Record, bars: Floats, standing: _Standing, tuning: Tuning
) -> float:
    """By how much the score may fall short of fitting the budget, for the event's size.

    A few series get the most, as their own faults weigh in the calibration. Among many, the
    p-value decides, which does not depend on how they are partitioned.
    """
    decades_of_keys = max(standing.fits + np.log10(event.gap), 0.0)
    for_few = max(tuning.leeway - decades_of_keys / 2, 0.0)
    over = max(found.size / max(bars[SIZE], 1.0), found.jump / max(bars[JUMP], 1.0))
    stands_out = found.size >= tuning.worse if standing.is_young else over >= tuning.leeway
    if found.gross and (stands_out or not standing.is_young):
        return np.inf
    if standing.is_young:
        return 2 * for_few * (stands_out and not standing.is_spent)
    if stands_out or (event.held and not standing.is_spent):
        return tuning.leeway + 2 * for_few
    return for_few * (not standing.is_spent)


@kernel
def _spend(
    books: _Books, rows: _Rows, terms: _Terms, tuning: Tuning, passed: Bools, abrupt: Bools
) -> None:
    ledger, bars = books.ledger[0], books.bars
    least = tuning.sure if terms.plain_only else -np.log10(LARGEST_ALPHA)
    for row in range(len(passed)):
        passed[row] = abrupt[row] = False
        slot, score, found = rows.slots[row], rows.scores[row], rows.combined[row]
        if np.isnan(score):
            continue
        _pass_time(books, rows.clock[row], terms, tuning)
        for measure in MEASURES:
            episode = books.episodes[slot, measure]
            if episode.calm >= terms.gap and not (rows.events[row].held and terms.gap):
                episode.peak = 0
            episode.calm = min(episode.calm + 1, terms.gap)
        plain = found.size >= 1
        rare = score >= least and not (terms.plain_only and found.routine)
        if not (plain or rare or found.unheard_of):
            continue
        passes = found.evidence >= bars[EVIDENCE] or (plain and found.size >= bars[SIZE])
        passes |= found.jump >= max(bars[JUMP], 1.0)
        is_spent = ledger.spent >= terms.allowance + np.sqrt(terms.allowance)
        is_young = ledger.days < TRUSTED_AFTER or rows.events[row].age < OWN_MODEL_AFTER
        fits = -np.log10(_even_share(ledger, terms.allowance))
        if terms.plain_only:
            standing = _Standing(fits, is_young, is_spent)
            passes &= score >= fits - _slack(found, rows.events[row], bars, standing, tuning)
        elif is_spent or is_young:
            passes &= score >= fits
        if is_spent and ledger.days < TRUSTED_AFTER:  # there are no bars yet
            passes &= not found.repeated and (found.gross or (plain and terms.plain_only))
        passed[row] = passes or found.unheard_of
        abrupt[row] = passed[row] and found.jump >= max(bars[JUMP] * (not found.unheard_of), 1.0)
        if not rows.counted[row]:
            continue
        new = _account(books, slot, EVIDENCE, found.evidence, found, terms.gap, tuning)
        new |= plain and _account(books, slot, SIZE, found.size, found, terms.gap, tuning)
        new |= found.jump >= 1 and _account(books, slot, JUMP, found.jump, found, terms.gap, tuning)
        ledger.spent += passes and new
