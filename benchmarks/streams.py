"""Streams with nothing wrong in them, for measuring false alarms."""

import numpy as np
from scipy.signal import lfilter


def autocorrelated(rng, shape, memory=0.95):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape), axis=0)


def multimodal(rng, shape):
    modes = rng.choice([0.0, 8.0, 30.0], p=[0.7, 0.25, 0.05], size=(shape[0], 1))
    return modes + rng.normal(size=shape)


def drifting(rng, shape):
    return rng.normal(size=shape) + np.cumsum(rng.normal(0.001, 0.01, shape), axis=0)


def periodic(rng, shape):
    phase = np.arange(shape[0])[:, None] / 288 + rng.random(shape[1])
    return 5 * np.sin(2 * np.pi * phase) + rng.normal(size=shape)


# Each takes a generator and (events, features).
STREAMS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "student-t": lambda rng, shape: rng.standard_t(3, shape),
    "poisson": lambda rng, shape: rng.poisson(3, shape).astype(float),
    "constant": lambda rng, shape: np.full(shape, 5.0),
    "quantised": lambda rng, shape: np.round(rng.normal(size=shape) * 2) / 10,
    "multimodal": multimodal,
    "autocorrelated": autocorrelated,
    "drifting": drifting,
    "periodic": periodic,
    "mostly zero": lambda rng, shape: (rng.random(shape) < 0.05) * rng.exponential(5, shape),
}


def one_key(stream, rng, events, features):
    return np.zeros(events, np.int64), stream(rng, (events, features))


def many_keys(stream, rng, events, features, keys=3000):
    """Keys of unequal rate, level and scale, which join all along the stream."""
    rates = 1 / np.arange(10, keys + 10)
    counts = rng.multinomial(events, rates / rates.sum())
    slots = np.repeat(np.arange(keys), counts)
    values = np.concatenate([stream(rng, (count, features)) for count in counts if count])
    scales = rng.lognormal(0, 2, (keys, features))
    values = (values + rng.normal(0, 10, (keys, features))[slots]) * scales[slots]
    joins = (rng.random(keys) * (rng.random(keys) < 0.5))[slots]
    times = joins + (1 - joins) * rng.random(events)
    order = np.argsort(times[np.lexsort((times, slots))])
    return slots[order], values[order]
