"""Other libraries' detectors, each scoring an event before it learns it.

`peer_environments` runs this file with the interpreter that has the library:
    python peer_detectors.py scores|speed NAME INPUT.npz OUTPUT.npz
Each peer is a function from the data's shape to a function from rows to their scores.
"""

import sys
import time
from importlib import import_module

import numpy as np

WINDOW, K = 256, 10
WARM_UP, CHUNK, SECONDS = 400, 10, 1.0


def load(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def by_dict(score, learn):
    def run(rows):
        scores = []
        for row in rows.tolist():
            event = dict(zip(names, row, strict=False))
            scores.append(score(event))
            learn(event)
        return scores

    names = [f"f{number}" for number in range(1024)]
    return run


def river_style(model):
    return by_dict(model.score_one, model.learn_one)


def by_row(step):
    return lambda rows: [step(row) for row in rows]


def pysad_style(model):
    def step(row):
        score = model.score_partial(row)
        model.fit_partial(row)
        return score

    return by_row(step)


def rcf3_style(model):
    def step(row):
        score = model.score(row)
        model.update(row)
        return score

    return lambda rows: [step(row) for row in rows.tolist()]


def per_feature(make, step, features):
    models = [make() for _ in range(features)]
    return lambda rows: [max(map(step, models, row)) for row in rows.tolist()]


def standardised(run):
    """Scale each row by the mean and deviation of the rows up to it. Give it all rows at once."""

    def scaled(rows):
        rows, counts = rows - rows[0], np.arange(1, len(rows) + 1)[:, None]
        means = rows.cumsum(axis=0) / counts
        deviations = np.sqrt(np.maximum((rows**2).cumsum(axis=0) / counts - means**2, 0))
        return run((rows - means) / np.where(deviations > 0, deviations, 1))

    return scaled


def gaussian_scorers(features):
    def step(model, value):
        score = model.score_one(None, value)
        model.learn_one(None, value)
        return score

    return per_feature(load("river.anomaly.GaussianScorer"), step, features)


def page_hinkley(features):
    def step(model, value):
        model.update(value)
        return model.drift_detected

    return per_feature(load("river.drift.PageHinkley"), step, features)


def count_min(features):
    def step(counts, value):
        seen = counts[value]
        counts.update(value)
        return -seen

    return per_feature(load("river.sketch.Counter"), step, features)


def precision(_):
    """Only its update, since it gives no distance."""
    return by_dict(lambda _: 0.0, load("river.covariance.EmpiricalPrecision")().update)


def multivariate_gaussian(_):
    model = load("river.proba.MultivariateGaussian")()
    return by_dict(lambda x: -model(x) if model.n_samples > 100 else 0.0, model.update)


def clusters(model):
    return by_dict(model.predict_one, model.learn_one)


def min_max(_):
    model = load("river.preprocessing.MinMaxScaler")()
    return by_dict(lambda x: max(model.transform_one(x).values()), model.learn_one)


def local_outlier_factor(_):
    engine = load("river.neighbors.LazySearch")(window_size=WINDOW)
    return river_style(load("river.anomaly.LocalOutlierFactor")(K, engine))


def half_space_trees(_):
    scaler = load("river.preprocessing.MinMaxScaler")()
    return river_style(scaler | load("river.anomaly.HalfSpaceTrees")(seed=0))


def aberrant_knn(_):
    engine = load("aberrant.similarity.FaissSimilaritySearchEngine")(window_size=1000, warm_up=50)
    return standardised(river_style(load("aberrant.model.distance.KNN")(50, engine)))


def xstream(_):
    model = load("pysad.models.xStream")(random_state=0)
    return standardised(model.fit_score)  # PySAD's own order: it cannot score before a first fit


QUALITY = {
    "dSalmon SWKNN (window 1000, k 50)": lambda _: standardised(
        load("dSalmon.outlier.SWKNN")(1000, 50).fit_predict
    ),
    "PySAD xStream": xstream,
    "aberrant KNN (window 1000, k 50)": aberrant_knn,
    "rcf3 Forest": lambda features: rcf3_style(load("rcf3.Forest")(features, seed=0)),
    "rcf3 OnlineIForest": lambda features: rcf3_style(load("rcf3.OnlineIForest")(features, seed=0)),
    "river HalfSpaceTrees": half_space_trees,
}
SPEED = {
    "river GaussianScorer": gaussian_scorers,
    "river EmpiricalPrecision": precision,
    "river MultivariateGaussian": multivariate_gaussian,
    "dSalmon SWKNN": lambda _: load("dSalmon.outlier.SWKNN")(WINDOW, K).fit_predict,
    "river LocalOutlierFactor": local_outlier_factor,
    "PySAD ExactStorm": lambda _: pysad_style(load("pysad.models.ExactStorm")(WINDOW, 2.0)),
    "river KMeans": lambda _: clusters(load("river.cluster.KMeans")(4, seed=0)),
    "river CluStream": lambda _: clusters(
        load("river.cluster.CluStream")(max_micro_clusters=32, seed=0)
    ),
    "river Counter": count_min,
    "PySAD KNNCAD": lambda _: load("pysad.models.KNNCAD")(WINDOW).fit_score,
    "river PageHinkley": page_hinkley,
    "river MinMaxScaler": min_max,
}


def speed(name, rows):
    """Events per CPU second, once the peer's windows are full."""
    run = SPEED[name](rows.shape[1])
    run(rows[:WARM_UP])
    done, start = WARM_UP, time.process_time()
    while done < len(rows) and time.process_time() - start < SECONDS:
        chunk = rows[done : done + CHUNK + done // 10]
        run(chunk)
        done += len(chunk)
    return (done - WARM_UP) / (time.process_time() - start)


def scores(name, rows):
    return np.asarray(QUALITY[name](rows.shape[1])(rows), float).ravel()


if __name__ == "__main__":
    task, name, source, target = sys.argv[1:]
    measure = {"scores": scores, "speed": speed}[task]
    np.savez(target, *(measure(name, rows) for rows in np.load(source).values()))
