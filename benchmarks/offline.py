"""The cases of `throughput` that need no Kafka: `scan`, the Python API and the river adapter."""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import polars as pl

from benchmarks.contenders import contend
from benchmarks.harness import Traffic

COMMAND = [sys.executable, "-m", "stream_detect"]
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode(), 1)),
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
}


def write(bench, traffic, kind):
    path = bench.folder / f"events.{kind}"
    WRITERS[kind](pl.concat(traffic.frames()), path)
    return {"path": str(path), "names": traffic.names, "events": traffic.events}


def beside(bench, kind, variants, events=2_000_000, **traffic):
    """Each variant is a contender and its options."""
    job = write(bench, bench.scaled(Traffic(events, **traffic)), kind)
    theirs, _ = contend("gaussian_on_file", job)
    results = [f"GaussianScorer {theirs:,.0f}"]
    for name, (contender, options) in variants.items():
        ours, peak = contend(contender, job | {"options": options})
        results.append(f"{name} {ours:,.0f} ({ours / theirs:.1f}x, {peak} MiB)")
    return "; ".join(results)


def adapter(bench, features):
    job = write(bench, Traffic(events=100_000, keys=1, features=features), "parquet")
    rates = {
        model: contend("in_river", job | {"model": model})[0]
        for model in ("GaussianScorer", "HalfSpaceTrees", "ZScore", "Ensemble")
    }
    return "; ".join(
        f"{model} {rate:,.0f} ({rate / rates['GaussianScorer']:.2f}x)"
        for model, rate in rates.items()
    )


def wall_seconds(command, **environment):
    started = time.monotonic()
    subprocess.run(command, capture_output=True, check=True, env=os.environ | environment)
    return time.monotonic() - started


def small_scan(bench, kind):
    job = write(bench, Traffic(events=1000, keys=3), kind)
    options = ["--key", "host", "--time", "ts", "--features", ",".join(job["names"])]
    return [*COMMAND, "scan", job["path"], *options]


def start_up(bench):
    commands = {"--help": [*COMMAND, "--help"], "scan of 1,000 rows": small_scan(bench, "csv")}
    return "; ".join(
        f"{name} {sorted(wall_seconds(command) for _ in range(5))[2]:.2f} s"
        for name, command in commands.items()
    )


def first_run(bench):
    """By the wall clock, each on an empty cache and to its exit."""
    python = [sys.executable, "-c"]
    scan = small_scan(bench, "jsonl")
    commands = {
        "scan": [*scan, "--categories", "note"],
        "API": [*python, f"import stream_detect as s; s.scan({scan[4]!r}, features='f0,f1')"],
        "adapter": [*python, FIRST_IN_RIVER],
        "demo": [*COMMAND, "demo", "--seconds", "0"],
    }
    with bench.pipeline(Traffic(events=1000), {}) as pipe:
        commands["run"] = [*COMMAND, "run", pipe.path, "--until-end"]
        cache = partial(tempfile.mkdtemp, dir=bench.folder)
        return "; ".join(
            f"{name} {wall_seconds(command, NUMBA_CACHE_DIR=cache()):.1f} s"
            for name, command in commands.items()
        )


FIRST_IN_RIVER = """from stream_detect.river import Ensemble
model, event = Ensemble(), {"a": 1.0, "b": 2.0, "c": "text"}
model.learn_one(event), model.score_one(event)"""
OUTPUTS = {"ensemble": ("scan", []), "--report": ("scan", ["--report", "report.html"])}
SCORES = OUTPUTS | {"--scores": ("scan", ["--scores", "scores.csv"])}
scan = partial(beside, kind="csv", variants=OUTPUTS)
CASES = {
    "scan-csv": partial(scan, variants=SCORES),
    **{f"scan-{kind}": partial(scan, kind=kind) for kind in ("csv.gz", "jsonl", "parquet")},
    "scan-keys-1": partial(scan, keys=1),
    "scan-keys-1000000": partial(scan, keys=1_000_000, events=5_000_000),
    "scan-features-1": partial(scan, features=1),
    "scan-features-50": partial(scan, features=50, events=500_000),
    "scan-400-fields": partial(scan, kind="jsonl", other_fields=400, events=100_000),
    "api": partial(
        beside,
        kind="parquet",
        variants={source: ("api", source) for source in ("polars", "pandas", "arrays", "lists")},
    ),
    **{f"adapter-{count}": partial(adapter, features=count) for count in (1, 4, 50)},
    "start-up": start_up,
    "first-run": first_run,
}
