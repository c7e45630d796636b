"""Each detector beside its nearest peer, in events per CPU second, on one key's normal data.

python -m benchmarks.detectors [--events N] [DETECTOR ...]

Ours go through `Scorer.score` in batches, so the baseline and calibration are included, which the
peers do not have. Peers run for a second each. Settings are equal where both sides have them:
window 256, k 10, 4 centres, 32 small clusters. `mixture` fits four normals to its peer's one.
"""

import argparse
import time

import numpy as np

from benchmarks.peer_environments import ask
from stream_detect.scoring import Scorer
from stream_detect.state import State

BATCH = 8192
# By detector: its parameters, the number of fields, and the peer.
PAIRS = {
    "zscore": ({}, 8, "river GaussianScorer"),
    "mahalanobis": ({}, 8, "river EmpiricalPrecision"),
    "likelihood": ({}, 8, "river MultivariateGaussian"),
    "mixture": ({"k": 4}, 8, "river MultivariateGaussian"),
    "knn": ({"window": 256, "k": 10}, 8, "dSalmon SWKNN"),
    "density": ({"window": 256, "k": 10}, 8, "river LocalOutlierFactor"),
    "radius": ({"window": 256}, 8, "PySAD ExactStorm"),
    "kmeans": ({"k": 4}, 8, "river KMeans"),
    "small_cluster": ({"k": 32}, 8, "river CluStream"),
    "rare": ({}, 4, "river Counter"),
    "shape": ({}, 1, "PySAD KNNCAD"),
    "level": ({}, 8, "river PageHinkley"),
    "novelty": ({}, 8, "river MinMaxScaler"),
}


def our_speed(name, parameters, rows):
    none = np.empty((len(rows), 0))
    values, categories = (none, rows) if name == "rare" else (rows, none)
    categories, state = categories.astype(np.uint64), State()
    scorer = Scorer(state, [{name: parameters}], values.shape[1], categories.shape[1])
    state.keys.reserve(1)
    columns = np.zeros(len(rows), np.int64), values, categories, np.ones(len(rows), bool)
    for first in range(0, len(rows), BATCH):
        if first == BATCH:  # the first batch compiles, and fills the windows
            start = time.process_time()
        scorer.score(*(column[first : first + BATCH] for column in columns))
    return (len(rows) - BATCH) / (time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("detectors", nargs="*", default=list(PAIRS))
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    print("| detector | fields | events/s | peer | events/s | ratio |\n|---|---|---|---|---|---|")
    for name in options.detectors:
        parameters, fields, peer = PAIRS[name]
        random, shape = np.random.default_rng(0), (BATCH + options.events, fields)
        rows = random.zipf(2, shape) if name == "rare" else random.normal(size=shape)
        ours, theirs = our_speed(name, parameters, rows), ask("speed", peer, [rows])
        rest = f"{theirs[0]:,.0f} | {ours / theirs[0]:,.1f}x" if theirs else "failed | "
        print(f"| {name} | {fields} | {ours:,.0f} | {peer} | {rest} |", flush=True)


if __name__ == "__main__":
    main()
