from tests.detectors.twins.neighbours import distances, over_windows, sparsity

VARIANTS = [{"relative": False}]
TOLERANCE = 0.3  # a window is a small sample


def fitted(history, probes, window=128, k=10, relative=True):
    def ratio(sample, _):
        densities = 1 / distances(sample, sample)[0][:, 1 : k + 1].mean(axis=1)
        theirs = densities[distances(probes, sample)[1][:, :k]].mean(axis=1)
        return sparsity(probes, sample, k) * (theirs if relative else 1)

    return over_windows(history, window, k, ratio)
