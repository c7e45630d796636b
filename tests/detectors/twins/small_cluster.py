import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

VARIANTS = [{"k": 4, "least_share": 0.3}]
TOLERANCE = 1e-3


def scores(events, k=32, least_share=0.1):
    features = events.values.shape[1]
    raw, seen, reach = np.full(len(events), np.nan), 0, np.sqrt(features)
    centres, weights, smallness = np.zeros((k, features)), np.zeros(k, np.float32), np.zeros(k)
    for row, (point, learn) in enumerate(
        zip(events.values, events.learn & events.usual, strict=True)
    ):
        if not seen:
            seen = weights[0] = int(learn)
            continue
        distances = np.sqrt(np.nansum((centres - point) ** 2, axis=1))
        distances[weights == 0] = np.inf
        nearest, large = distances.argmin(), np.where(smallness > 0, np.inf, distances).argmin()
        founds, far = distances[nearest] > reach, distances[large] / reach
        raw[row] = 0.5 + far + (1 if founds else smallness[nearest]) * max(far - 1, 0)
        if not learn:
            continue
        seen += 1
        reach = max(reach * (1 + max(0.02, 4 / (seen + 8)) * (founds - 0.08)), 0.25)
        point = np.where(np.isnan(point), centres[nearest], point)
        chosen = weights.argmin() if founds and weights.min() < weights[nearest] else nearest
        if founds:
            weights[chosen], smallness[chosen] = 0, 1
        weights[chosen] += 1
        centres[chosen] += (point - centres[chosen]) / weights[chosen]
        if seen % 32 == 0 or (founds and chosen == large):
            weights *= 1 - 32 / 2048
            solid = weights >= 0.1 * weights.mean()
            touching = (cdist(centres, centres) <= 1.5 * reach) & np.outer(solid, solid)
            _, groups = connected_components(touching)
            sizes = np.bincount(groups, weights)[groups]
            smallness = np.maximum(1 - sizes / min(least_share * weights.sum(), sizes.max()), 0)
    return raw
