"""Draws docs/images/detectors.png: each detector on the classic two-dimensional example.

python -m benchmarks.picture
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import stream_detect

TARGET = Path(__file__).parents[1] / "docs" / "images" / "detectors.png"
POINTS, PLANTED, GRID = 1000, 10, 120
NAMES = "zscore mahalanobis likelihood mixture knn density radius kmeans small_cluster novelty"
PANELS = {name: [name] for name in NAMES.split()} | {
    "river: LocalOutlierFactor": [
        {
            "name": "river",
            "model": "LocalOutlierFactor",
            "parameters": {"engine": {"model": "neighbors.LazySearch", "window_size": 200}},
        }
    ],
    "default ensemble": None,
}


def classic():
    """Three normal clusters, and uniform points that arrive once the clusters have been seen."""
    random = np.random.default_rng(0)
    clusters = [
        ([-5, -4], [[0.25, 0], [0, 0.25]]),
        ([4, 4], [[1.6, 0], [0, 1.6]]),
        ([4, -5], [[1.6, 1.1], [1.1, 1.0]]),
    ]
    points = np.array(
        [random.multivariate_normal(*clusters[each]) for each in random.integers(3, size=POINTS)]
    )
    places = np.sort(random.choice(np.arange(POINTS // 2, POINTS), PLANTED, replace=False))
    points = np.insert(points, places, random.uniform(-10, 10, (PLANTED, 2)), axis=0)
    return points, places + np.arange(PLANTED)


def scores(points, detectors, **settings):
    columns = {"x": points[:, 0], "y": points[:, 1]}
    return stream_detect.scan(columns, features=["x", "y"], detectors=detectors, **settings).scores


def draw(axes, title, detectors, points, planted):
    size = GRID if "river" not in title else GRID // 3
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, size)] * 2), axis=-1)
    everything = scores(np.vstack([points, *grid]), detectors, learn_until=len(points))
    field = everything[len(points) :].reshape(size, size)
    levels = [0, 1, 2, 3, 4]
    shading = axes.contourf(
        *grid.transpose(2, 0, 1), field, levels, cmap="Blues", extend="max", alpha=0.6
    )
    later = np.arange(POINTS // 2, len(points))
    worst = later[np.argsort(-everything[later])[:PLANTED]]
    axes.scatter(*points.T, s=2, color="dimgrey", linewidths=0)
    axes.scatter(*points[planted].T, s=22, marker="x", color="black", label="uniform points")
    axes.scatter(
        *points[worst].T,
        s=110,
        facecolors="none",
        edgecolors="orangered",
        linewidths=1.5,
        label="the ten highest scores, on arrival",
    )
    axes.set(title=title, xlim=(-10, 10), ylim=(-10, 10), xticks=[], yticks=[], aspect="equal")
    return shading


def main():
    figure, panels = plt.subplots(3, 4, figsize=(12, 9.4), layout="constrained")
    for axes, (title, detectors) in zip(panels.flat, PANELS.items(), strict=True):
        shading = draw(axes, title, detectors, *classic())
    figure.colorbar(shading, ax=panels, shrink=0.5, label="score of one more point (-log10 p)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(TARGET, dpi=80)


if __name__ == "__main__":
    main()
