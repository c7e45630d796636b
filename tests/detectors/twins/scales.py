import numpy as np


def like_a_distance(nats):
    return np.exp(np.arcsinh(nats / 8) / 2)


def over_present(probes, score):
    """`score(probe, has)` for each probe, where `has` says which of its features are there."""
    return np.array([score(probe[has], has) for probe in probes for has in [~np.isnan(probe)]])
