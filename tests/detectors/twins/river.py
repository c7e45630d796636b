"""river's own pipeline, used as its manual says, and then put on our scale."""

import numpy as np
from river import anomaly, preprocessing

from tests.detectors.twins.normal import like_a_distance

VARIANTS = [{"model": "OneClassSVM", "parameters": {"nu": 0.3}}]


def scores(events, model, parameters):
    detector = getattr(anomaly, model)(**parameters)
    trees = model == "HalfSpaceTrees"
    pipeline = preprocessing.MinMaxScaler() | detector.clone({"seed": 0}) if trees else detector
    gaps, count, mean, gap = np.full(len(events), np.nan), 0, 0.0, 0.0
    warming = parameters.get("window_size", 1)
    for row, (point, learn) in enumerate(
        zip(events.points, events.learn & events.usual, strict=True)
    ):
        features = dict(enumerate(point.tolist()))
        score = pipeline.score_one(features)
        score = -np.log(max(1 - score, 1e-17)) if trees else score
        scale = max(gap, abs(mean) * 1e-6, 1e-12)
        if count >= 2 and warming <= 0:
            gaps[row] = (score - mean) / scale
        if learn:
            pipeline.learn_one(features)
        warming -= learn
        if learn and warming < 0:
            limit = 4 * max(scale, abs(mean) / 100) if count >= 2 else np.inf
            step, count = np.clip(score - mean, -limit, limit), count + 1
            mean += step / min(count, 2048)
            gap += (abs(step) - gap) / min(count, 2048) if count > 1 else 0
    return like_a_distance(gaps)
