"""A program that fills numba's cache from a scorer's last kernel, while its parent starts from
the first. The first argument says whether the parent has left it the forecast, which is the
slowest. Each further one is a scorer, as `first_run.py` notes it.
"""

import json
import sys

import numpy as np

from stream_detect.detectors.steps import Steps
from stream_detect.first_run import FIRST_RUN
from stream_detect.scoring.forecast import Given
from stream_detect.scoring.scorer import Scorer
from stream_detect.state import State

if __name__ == "__main__":
    FIRST_RUN.may_share = False
    forecast_first, *scorers = map(json.loads, sys.argv[1:])
    for choices, features, categories in scorers:
        state, steps = State(), Steps()
        scorer = Scorer(state, choices, features, categories)
        slots, learn = np.empty(0, np.int64), np.empty(0, np.bool_)
        values, hashes = np.empty((0, features)), np.empty((0, categories), np.uint64)
        scorer.plan(steps, Given(slots, values, hashes, learn, slots, slots))
        for step in steps.calls[:forecast_first] + steps.calls[::-1]:
            step()
