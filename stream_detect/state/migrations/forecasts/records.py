"""The records of scoring as this migration leaves them, and the constants of their day."""

import numpy as np

DAY = 86_400_000_000
EARLY = -(2**61)  # from which stored times count
UNTIMED_DAY = 400  # events
DAY_BINS, WEEK_BINS = 288, 336


def _doubles(names: str) -> list[tuple[str, str]]:
    return [(name, "f8") for name in names.split()]


HISTORY = np.dtype(
    [
        *(("events", "i8"), ("model", "i4"), ("profile", "i4"), ("heard", "i8")),
        *(("age", "f8"), ("gap", "f8"), ("bin", "i8"), ("bins", "i8")),
    ]
)
BASELINE = np.dtype(_doubles("count level variance last step repeats low high"))
POPULATION = np.dtype(
    [
        *_doubles("count level variance lessons weight log_level log_variance level_scatter"),
        *_doubles("covariance unlikeness jumps log_jump jump_scatter stays usual_jump"),
        ("signed", "?"),
    ]
)
RECENT = np.dtype(
    _doubles("count medium fast medium_season fast_season slow_error medium_error fast_error")
    + _doubles("error magnitude burst")
)
PEAKS = np.dtype(_doubles("days today usual largest unrest mean low high"))
GATE = np.dtype(
    _doubles("count smooth latest variance unrest latest_unrest run steepest activity")
    + _doubles("usual_activity changes quiet longest_quiet held adopted adopted_until returns")
    + _doubles("since reviewed shift shift_variance reviewed_shift previous")
)
FRAME = np.dtype(_doubles("centre unit"))
BIN = np.dtype([("centre", "f4"), ("spread", "f4"), ("visits", "u1"), ("kept", "u1")])
VISIT = np.dtype(_doubles("count total errors squares worst"))
FIT = np.dtype(_doubles("products squares"))
PROFILE = np.dtype(
    [
        *(("anchor", "f8"), ("bin", "i8"), ("amplitude", "f8")),
        *(("day", VISIT), ("week", VISIT), ("day_fit", FIT), ("week_fit", FIT)),
    ]
)
SCALE = np.dtype([("count", "f4"), ("p90", "f4"), ("p99", "f4")])
HISTOGRAM = np.dtype(_doubles("seen fresh reach fault"))
INCIDENT = np.dtype(
    [
        *((name, "i8") for name in ("heard", "gap", "flagged", "last_flagged", "suspects")),
        *(("peak", "f8"), ("evidence", "f4"), ("told", "f4"), ("quiet", "i4")),
        *(("since_jump", "i4"), ("trend", "?")),
    ]
)
LEDGER = np.dtype(
    [("days", "i8"), ("today", "f8"), ("clock", "i8"), *_doubles("points span spent")]
)
EPISODE = np.dtype([("peak", "f4"), ("calm", "i4")])
