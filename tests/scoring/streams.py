"""Short ways to make values and scan them."""

import numpy as np

import stream_detect

FLAGGED = 4  # the score at the default alpha


def near(level, size, seed=0):
    return np.random.default_rng(seed).normal(level, 1, size)


def scan(values, keys=None, **settings):
    """Columns of `values` become the features f0, f1 and so on."""
    values = np.asarray(values, float).reshape(len(values), -1)
    columns = {f"f{number}": column.copy() for number, column in enumerate(values.T)}
    settings["features"] = list(columns)
    if keys is not None:
        columns["key"], settings["key"] = np.asarray(keys), "key"
    return stream_detect.scan(columns, **settings)


def firing(result):
    """The alerts that open an incident, by row."""
    return {each["source"]["offset"]: each for each in result.alerts if each["status"] == "firing"}
