"""The numbers in scoring that were chosen rather than derived.

`python -m benchmarks.sensitivity` halves and doubles each. Days are of stream time.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Memory
    memory: float = 5.0  # days in which the normal fades to 1/e; much less, and it follows leaks
    least_memory: float = 256.0  # events, for a key that sends too seldom to go by days
    untimed_day: float = 400.0  # events that stand for a day where there are no times
    young: float = 16.0  # values, below which an estimate is not trusted alone
    clip: float = 2.5  # deviations by which one value may pull at anything learned
    leeway: float = 1.5  # the factor by which two estimates of one thing may differ by chance

    # The forecast
    fast: float = 0.6  # the weight of the latest value in the fast mean, for smooth series
    medium: float = 12.0  # events in the medium mean, for noisy series that wander
    error_memory: float = 200.0  # events over which the short forecast's errors are averaged
    burst: float = 4.0  # events over which errors of one sign add up
    frame: float = 0.35  # deviations that the normal may drift before detectors see it move
    season_memory: float = 8.0  # visits to a time of day or week
    steady_gap: float = 1 / 16  # days between readings, at most, for a key to get a profile

    # The gate
    hold: float = 4.0  # deviations of the recent mean at which learning stops; half lets go
    patience: float = 3.0  # a hold lasts a day, but at most this many times the history before it
    stillness: float = 6.0  # how many times smaller than usual changes must be to count as none

    # The combiner
    quantile_step: float = 0.02  # of its tail's width; more, and a key's faults soon set its scale
    quantile_start: float = 80.0  # a younger quantile steps by this over its number of scores
    least_tail: float = 1.15  # the 99th percentile over the 90th, at least, for tied scores
    solo: float = 10.0  # one detector against the average loses this, divided by its own rarity
    record_margin: float = 0.02  # of the range: a record by this much begins to count as larger
    record_power: float = 0.4  # of that margin, in the size
    plain: float = 5.3  # times its usual high scores, for a detector to see something plainly large
    prominent: float = 1.4  # the geometric mean of a move's four ratios, to be plainly large
    witnesses: float = 3.0  # features whose sizes are averaged, at most; one in its square

    # Calibration and the budget
    tail_power: float = 0.5  # the tail is exponential in this power of the evidence
    early: float = 6000.0  # scores; with fewer, a decade more is put down to an unknown tail
    sure: float = 6.0  # the score from which even a small fault is plain
    worse: float = 4.0  # times all that came before, for a fault to be much worse
    gross: float = 10.0  # deviations and decades, at least, for a fault to be outside any budget


TUNING = Tuning()
