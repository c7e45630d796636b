from tests.detectors.twins.neighbours import distances, over_windows

VARIANTS = [{"kth": True}, {"window": 64, "k": 3}]
TOLERANCE = 0.3  # a window is a small sample


def fitted(history, probes, window=128, k=10, kth=False):
    def distance(sample, _):
        nearest = distances(probes, sample)[0][:, :k]
        return nearest[:, -1] if kth else nearest.mean(axis=1)

    return over_windows(history, window, k, distance)
