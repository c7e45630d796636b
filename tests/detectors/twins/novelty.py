"""Holds for fewer than 8,192 events, before the detector starts to forget."""

import numpy as np

MOST_SPANS, WARM_UP, SHARE_OF_RANGE, NOVEL = 12, 128, 0.04, 10.3


def surprises(column, learn):
    result, spans, seen = np.full(len(column), np.nan), [], 0
    for row in np.flatnonzero(~np.isnan(column)):
        value, near = column[row], False
        if spans:
            nearest = min(spans, key=lambda span: abs(value - np.clip(value, *span)))
            gap = abs(value - np.clip(value, *nearest))
            clear = SHARE_OF_RANGE * max(np.ptp(spans), 4)
            near = gap <= clear / 2
            if seen >= WARM_UP:
                margin = min(np.log(gap / clear), max(gap - 0.9, 0)) if gap else -np.inf
                result[row] = max(NOVEL + 4 * margin, 0)
        if not learn[row]:
            continue
        seen += 1
        if near:
            nearest[:] = min(nearest[0], value), max(nearest[1], value)
        else:
            spans = sorted([*spans, [value, value]])
        if len(spans) > MOST_SPANS:
            first = np.argmin(np.diff(np.ravel(spans))[1::2])
            spans[first : first + 2] = [[spans[first][0], spans[first + 1][1]]]
    return result


def scores(events):
    return np.fmax.reduce([surprises(column, events.learn) for column in events.values.T])
