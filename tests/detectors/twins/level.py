"""Holds for fewer than 2,048 events, before the detector starts to forget."""

import numpy as np

VARIANTS = [{"length": 8}, {"length": 100}]
CLIP, SHIFTED, UNSURE, ADOPT_AFTER = 4, 2, 512, 400


def shifts(column, learn, length):
    """The squared shift of one feature's level, in that level's deviations."""
    result, rate = np.full(len(column), np.nan), 2 / (length + 1)
    levels, noises, level, latest, run = [], [], 0, 0, 0
    for row in np.flatnonzero(~np.isnan(column)):
        value, count = np.clip(column[row], -CLIP, CLIP), len(levels)
        slow = level + (value - level) * (rate if count >= length else 1 / (count + 1))
        quick = latest + (value - latest) * 4 * rate if count else value
        if count >= 4 * length:
            steady = max(np.mean(np.square(noises)), 1 / 1024) * rate / 2
            variance, usual = max(np.var(levels), steady), np.mean(levels)
            agreed = np.median([0, slow - usual, 1.5 * (quick - usual)])
            result[row] = agreed**2 / variance / np.sqrt(variance / steady)
        if not learn[row]:
            continue
        if result[row] > SHIFTED**2 * (1 + UNSURE / (count + 1)):
            run += 1
        else:
            run = max(run - 0.25, 0)
            levels.append(slow)
            noises.append(value - level if count else 0)
        if run >= ADOPT_AFTER:
            levels, noises, run = [], [], 0
        level, latest = slow, quick
    return result


def scores(events, length=32):
    each = [shifts(column, events.learn, length) for column in events.values.T]
    return np.maximum(6 * np.log1p(np.fmax.reduce(each) / 4) - np.log(len(each)), 0)
