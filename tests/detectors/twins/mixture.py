from copy import deepcopy

import numpy as np
from scipy.special import logsumexp, softmax

from tests.detectors.twins.normal import Normal, like_a_distance

VARIANTS = [{"k": 1}]


def scores(events, k=4):
    surprise, normals, seen = np.full(len(events), np.nan), [], 0
    features = events.values.shape[1]
    for row, (point, learn) in enumerate(
        zip(events.values, events.learn & events.usual, strict=True)
    ):
        if not normals:
            normals = [Normal(features)] if learn else []
            continue
        densities = np.array([each.log_density(point) for each in normals])
        weights = np.array([each.weight for each in normals])
        joint = densities + np.log(weights / weights.sum())
        surprise[row] = -logsumexp(joint)
        if not learn:
            continue
        seen += 1
        best = normals[densities.argmax()]
        shrink = min((np.sqrt(features) + 3) / best.distance(point), 1)
        kept = 1 - max(4 / (seen + 16 * features), 1 / 2048)
        for each, share in zip(normals, softmax(joint) * shrink, strict=True):
            each.weight = max(each.weight * kept + share, 1e-3)
            each.absorb(point, share / (each.weight + 4), shrink)
            if seen % max(16, features) == 0:
                each.refit()
        if seen % 64 == 0 and shrink == 1:
            split(normals, best, point, k)
    entropy = events.present.sum(axis=1) * np.log(2 * np.pi * np.e) / 2
    return like_a_distance(surprise - entropy)


def split(normals, parent, point, k):
    if len(normals) == k:
        lightest = min(normals, key=lambda each: each.weight)
        if lightest is parent or lightest.weight >= 0.1 * np.mean([n.weight for n in normals]):
            return
        normals.remove(lightest)
    parent.weight /= 2
    child, step = deepcopy(parent), np.nan_to_num(point - parent.mean) / 2
    child.mean, parent.mean = parent.mean + step, parent.mean - step
    child.refit()
    normals.append(child)
