"""river's own pipeline, used as its manual says, and then put on our scale."""

import numpy as np
from river import anomaly, preprocessing

from tests.detectors.twins.scales import like_a_distance

VARIANTS = [{"model": "OneClassSVM", "parameters": {"nu": 0.3}}]


def scores(events, model, parameters):
    detector = getattr(anomaly, model)(**parameters)
    trees = model == "HalfSpaceTrees"
    pipeline = preprocessing.MinMaxScaler() | detector.clone({"seed": 0}) if trees else detector
    gaps, past = np.full(len(events), np.nan), []
    warming = parameters.get("window_size", 1)
    for row, learn in enumerate(events.learn & events.usual):
        features = dict(enumerate(events.points[row].tolist()))
        score = pipeline.score_one(features)
        score = -np.log(1 - score + 1e-17) if trees else score
        if fitted := past[: len(past) // 32 * 32][-256:]:
            median, high = np.quantile(fitted, [0.5, 0.9])
            gaps[row] = (score - median) / max(high - median, abs(median) / 1000, 1e-9)
        if learn:
            pipeline.learn_one(features)
            past += [score] * (warming <= 0)
            warming -= 1
    return like_a_distance(gaps)
