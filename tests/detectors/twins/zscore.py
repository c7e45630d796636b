import numpy as np


def scores(events):
    return np.nanmax(np.abs(events.values - events.expected) / events.spread, axis=1)
