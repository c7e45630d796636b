"""The share of normal events that are flagged, as a multiple of alpha, beside river.

python -m benchmarks.promise [--events N] [--seed S] [--only rates|young|faults]

River gets one model per key, on the first 200,000 events of the streams with one feature.
"""

import argparse
from collections import defaultdict

import numpy as np
from river.anomaly import GaussianScorer, HalfSpaceTrees, QuantileFilter
from river.preprocessing import MinMaxScaler

import stream_detect
from benchmarks.streams import STREAMS, many_keys, one_key

ALPHAS = np.array([1e-3, 1e-4, 1e-5])
PEER_EVENTS, PEER_ALPHA = 200_000, 1e-3
SETTINGS = [(one_key, 1), (one_key, 8), (many_keys, 1), (many_keys, 8)]


def scores(keys, values):
    columns = {f"x{number}": column for number, column in enumerate(values.T)}
    return stream_detect.scan(columns | {"key": keys}, key="key", features=list(columns)).scores


def multiples(found):
    shares = (found[:, None] >= -np.log10(ALPHAS)).sum(axis=0) / np.isfinite(found).sum()
    return " / ".join(f"{multiple:.2f}" for multiple in shares / ALPHAS)


def river_multiples(keys, values):
    gaussians = defaultdict(GaussianScorer)
    quantiles = defaultdict(
        lambda: (MinMaxScaler(), QuantileFilter(HalfSpaceTrees(seed=0), q=1 - PEER_ALPHA))
    )
    flags = np.zeros(2)
    for key, value in zip(keys[:PEER_EVENTS], values[:PEER_EVENTS, 0].tolist(), strict=True):
        flags[0] += gaussians[key].score_one(None, value) > 1 - PEER_ALPHA
        gaussians[key].learn_one(None, value)
        scaler, quantile = quantiles[key]
        scaler.learn_one({"x": value})
        event = scaler.transform_one({"x": value})
        flags[1] += quantile.classify(quantile.score_one(event))
        quantile.learn_one(event)
    return [f"{each:.2f}" for each in flags / min(len(keys), PEER_EVENTS) / PEER_ALPHA]


def print_table(heads, rows):
    print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def rates(random, events):
    for name, stream in STREAMS.items():
        ours = [multiples(scores(*keys(stream, random, events, width))) for keys, width in SETTINGS]
        yield [name, *ours, *river_multiples(*one_key(stream, random, events, 1))]


def young(random, events=3000, runs=100):
    """Mean flags at the default alpha in a new monitor's first events."""
    for name, stream in STREAMS.items():
        flags = [
            [(scores(*keys(stream, random, events, width)) >= 4).sum() for keys, width in SETTINGS]
            for _ in range(runs)
        ]
        yield [name, *(f"{each:.1f}" for each in np.mean(flags, axis=0))]


def faults(random, events=300_000, clean=50_000):
    """The share flagged of outliers in one feature, once they become 0.5% of the stream."""
    sizes = {"normal": 10, "lognormal": 1000, "student-t": 1000, "poisson": 30, "periodic": 40}
    for name, size in sizes.items():
        cells = []
        for keys, width in [(1, 1), (1, 8), (300, 1), (300, 8)]:
            slots = np.arange(events) % keys
            values = STREAMS[name](random, (events, width))
            rows = clean + np.flatnonzero(random.random(events - clean) < 0.005)
            values[rows, random.integers(width, size=len(rows))] += size
            cells.append(f"{np.mean(scores(slots, values)[rows] >= 4):.1%}")
        yield [f"{name} + {size}", *cells]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["rates", "young", "faults"])
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    shapes = ["1 key, 1 feature", "1 key, 8", "many keys, 1", "many keys, 8"]
    peers = ["GaussianScorer at 1e-3", "QuantileFilter at 1e-3"]
    tables = {
        "rates": (["1e-3 / 1e-4 / 1e-5", *shapes, *peers], rates(random, options.events)),
        "young": (["flags in 3,000 events", *shapes], young(random)),
        "faults": (["faults flagged", *shapes], faults(random)),
    }
    for name, table in tables.items():
        if options.only in (None, name):
            print_table(*table)


if __name__ == "__main__":
    main()
