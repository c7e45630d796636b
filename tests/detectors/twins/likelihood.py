import numpy as np

from tests.detectors.twins.normal import Normal, like_a_distance

VARIANTS = [{"noise": 0.2}]


def scores(events, noise=0.01):
    gains, normal = np.full(len(events), np.nan), None
    low = high = np.zeros(events.values.shape[1])
    seen = kept_out = 0
    for row, (point, learn) in enumerate(
        zip(events.values, events.learn & events.usual, strict=True)
    ):
        if normal is None:
            normal = Normal(len(point)) if learn else None
            continue
        has, least, most = ~np.isnan(point), np.fmin(low, point), np.fmax(high, point)
        uniform = 1 / np.maximum(most - least, 1)[has].prod()
        gains[row] = np.log(noise * uniform) - np.log(1 - noise) - normal.log_density(point)
        if not learn:
            continue
        low, high = np.where(has, np.array([least, most]) * (1 - 1 / 16384), [low, high])
        seen += 1
        kept_out += ((gains[row] > 0) - kept_out) / 128
        if gains[row] <= 0 or kept_out > 0.5:
            normal.weight = min(normal.weight + 1, 2048)
            normal.absorb(point, 1 / normal.weight)
        if seen % max(16, len(point)) == 0:
            normal.refit()
    return like_a_distance(gains)
