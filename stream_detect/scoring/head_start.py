"""How far a new monitor takes its detectors of sequences at their word.

Its histograms cannot yet vouch for small p-values. So a lone series may claim a few records, and
other estimates count for enough to rank events, but never to alert. All is in surprise, -ln p.
"""

import numpy as np

from stream_detect.arrays import Bools, Floats, Singles
from stream_detect.compiled import helper, kernel
from stream_detect.scoring.histograms import TAME_SHARE, WILD

LASTS = 16384  # events of a lone series; with more series it ends that much sooner
PLAIN = 9.0  # a detector's own estimate from which something is plainly off
TIMID, LEAST_RECORD, BOLD = 6.0, 8.0, 10.2
RECORDS, RECORD_GAP = 16, 20  # claims in all, and events between two
# Independent draws, such as payments, reach new extremes by chance alone. To count, such an
# extreme needs a deviation to spare or, if the tail is long, as much again as the whole range.
CLEAR_EXTREME, CLEAR_IN_LONG_TAIL = 11.0, 24.0
TAME = 2.0  # deviations within which a value is no extreme

COLUMNS = SEEN, CLAIMED, NEXT_CLAIM, LAST, SUM, SQUARES, PRODUCTS, WILD_COUNT = range(8)


@helper
def _follow(known: Floats, point: float) -> None:
    tame = min(max(point, -TAME), TAME)
    known[SUM] += tame
    known[SQUARES] += tame * tame
    known[PRODUCTS] += tame * known[LAST]
    known[WILD_COUNT] += abs(point) > WILD
    known[LAST] = tame


@helper
def _least_extreme(known: Floats) -> float:
    """Draws pass for independent while their correlation is within three standard errors of 0."""
    offset = known[SUM] ** 2 / known[SEEN]
    correlation = (known[PRODUCTS] - offset) / (known[SQUARES] - offset)
    if not correlation**2 * known[SEEN] < 9:
        return 0.0
    long_tailed = known[WILD_COUNT] > 1 + TAME_SHARE * known[SEEN]
    return CLEAR_IN_LONG_TAIL if long_tailed else CLEAR_EXTREME


@kernel
def trust(
    known: Floats,
    series: int,
    shares: Floats,
    records: Bools,
    voices: Floats,
    points: Singles,
    learn: Bools,
    trusted: Floats,
) -> None:
    """Write the part of each estimate in `voices[voice, event]` that is believed."""
    for event in range(len(learn)):
        if known[SEEN] >= LASTS:
            return
        for voice in range(len(voices)):
            raw = voices[voice, event]
            if not raw >= PLAIN:
                continue
            claim = raw + np.log(shares[voice])
            if records[voice]:
                # Many series set records all the time, and fill the histograms soon enough.
                spent = series > 1 or known[CLAIMED] >= RECORDS or known[SEEN] < known[NEXT_CLAIM]
                lucky = abs(points[event, 0]) > TAME and raw < _least_extreme(known)
                if spent or lucky or claim < LEAST_RECORD:
                    continue
                if learn[event]:
                    known[CLAIMED], known[NEXT_CLAIM] = known[CLAIMED] + 1, known[SEEN] + RECORD_GAP
            excess = max(claim - (BOLD if records[voice] else TIMID), 0.0)
            trusted[voice, event] = raw - excess + excess / (excess + 8)
        if learn[event]:
            known[SEEN] += series
            _follow(known, points[event, 0])
