"""The `scan` command on each format, and the Python API: rows per CPU second, and peak memory.

python -m benchmarks.scanning [--rows N] [--detectors zscore]

Each run is a whole process, start-up included, on 4 features and 3,000 keys.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEATURES = ["cpu", "memory", "latency", "network"]
SCAN = [sys.executable, "-m", "stream_detect", "scan"]
API = """import sys, polars, stream_detect
stream_detect.scan(polars.read_parquet(sys.argv[1]), key="host", time="ts",
                   features=sys.argv[2], detectors=sys.argv[3] or None)"""


def write_files(folder, rows):
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(1)
    columns = {"ts": 1_800_000_000_000 + np.arange(rows), "host": rng.integers(3000, size=rows)}
    frame = pl.DataFrame(columns | {name: rng.normal(50, 9, rows).round(2) for name in FEATURES})
    frame = frame.with_columns(host=pl.format("host-{}", "host"))
    frame.write_csv(folder / "events.csv")
    frame.write_ndjson(folder / "events.jsonl")
    frame.write_parquet(folder / "events.parquet")
    frame.head(1000).write_csv(folder / "small.csv")
    (folder / "events.csv.gz").write_bytes(gzip.compress((folder / "events.csv").read_bytes(), 1))


def measure(command):
    """CPU seconds, wall seconds and peak MiB."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--detectors", default="", help="default: the ensemble")
    given = parser.parse_args()
    features = ",".join(FEATURES)
    options = ["--key", "host", "--time", "ts", "--features", features]
    options += ["--detectors", given.detectors]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In another process, because a child's peak memory starts from its parent's.
        writing = f"from benchmarks.scanning import *; write_files(Path({name!r}), {given.rows})"
        subprocess.run([sys.executable, "-c", writing], check=True)
        files = ["events.csv", "events.csv.gz", "events.jsonl", "events.parquet"]
        cases = {file: [*SCAN, folder / file, *options] for file in files}
        cases["CSV, with --report"] = [*cases["events.csv"], "--report", folder / "report.html"]
        cases["CSV, with --scores"] = [*cases["events.csv"], "--scores", folder / "scores.csv"]
        parquet = folder / "events.parquet"
        cases["Python, a polars frame"] = [
            sys.executable,
            "-c",
            API,
            parquet,
            features,
            given.detectors,
        ]
        measure(cases["events.csv"])  # compiles, as the next does
        measure(cases["events.jsonl"])
        print("| input | rows per CPU second | peak MiB |\n|---|---|---|")
        for case, command in cases.items():
            cpu, _, peak = measure(command)
            print(f"| {case} | {given.rows / cpu:,.0f} | {peak:.0f} |", flush=True)
        print(f"\n1,000 rows: {measure([*SCAN, folder / 'small.csv', *options])[1]:.2f} s")
        print(f"--help: {measure([*SCAN[:-1], '--help'])[1]:.2f} s")


if __name__ == "__main__":
    main()
