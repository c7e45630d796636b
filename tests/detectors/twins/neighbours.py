"""The window that the twins of knn, density and radius search: a sample of the history."""

import numpy as np

FAR_SHARE = 0.15  # of points, which the window all but shuts out


def distances(points, window):
    """[point, neighbour], the nearest first, and which of the window's points each is."""
    every = np.sqrt(np.nansum((points[:, None] - window) ** 2, axis=2))
    return np.sort(every, axis=1), np.argsort(every, axis=1)


def sparsity(points, window, k):
    return distances(points, window)[0][:, :k].mean(axis=1)


def over_windows(history, size, k, score):
    """The mean of `score(window, cut)` over some samples. `cut` is the sparsity of a far point."""
    found = []
    for sample in np.split(history[: 8 * 4 * size], 8):
        window, others = sample[:size], sample[size:]
        for _ in range(3):
            own = sparsity(others, window, k)
            cut = np.quantile(own, 1 - FAR_SHARE)
            window = others[own <= cut][-size:]
        found.append(score(window, cut))
    return np.mean(found, axis=0)
