import numpy as np
import polars as pl

FAULT = 1500


def hosts(rows=2000):
    """Three hosts' load, with one spike."""
    ids = np.arange(rows)
    cpu = np.random.default_rng(1).normal(40, 3, rows) + 55 * (ids == FAULT)
    columns = {
        "id": ids,
        "ts": 1_800_000_000_000 + 1000 * ids,
        "host": [f"web-{i % 3}" for i in ids],
    }
    return pl.DataFrame(columns | {"cpu": cpu, "label": 1 * (ids == FAULT)})
