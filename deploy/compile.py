"""Compiles the kernels of the common configurations while the image is built."""

from stream_detect.config import parse
from stream_detect.kafka.warmup import warm_up

EVENTS = {
    "name": "events",
    "key": "host",
    "labels": ["service"],
    "peers": "service",
    "silence": "5m",
    "categories": ["template(message)", "address(message)"],
    "persistence": 2,
    "features": {
        "disk": {"above": 95, "within": "1h"},
        "burst": "count(10m)",
        "gap": "time_since_last",
        "counter": "rate(total)",
        "slow": "p95(buckets)",
    },
}
WINDOWS = {
    "name": "windows",
    "key": "host",
    "window": "1m",
    "labels": ["service"],
    "features": ["sum(errors) / count", "p95(latency)", "distinct(user)", "rate(total)"],
}
UNLABELLED = [
    {"name": "counters", "key": "host", "features": ["rate(total)"]},
    {"name": "counter-windows", "key": "host", "window": "1m", "features": ["rate(total)"]},
]
INPUTS = [
    {"series": {"name": "name", "labels": "tags"}},
    *({"feed": feed} for feed in ("connect", "otlp_metrics", "otlp_spans", "otlp_logs", "text")),
]
REGISTRY = {"url": "http://localhost"}  # never asked

if __name__ == "__main__":
    monitors = [EVENTS, WINDOWS, *UNLABELLED]
    warm_up(parse({"kafka": {"topic": "any"}, "monitors": monitors}), shuffles=True)
    plain = {"time": "time", "monitors": [{"key": "name", "features": ["value", "p95(buckets)"]}]}
    for settings in INPUTS:
        warm_up(parse(plain | {"kafka": {"topic": "any"}, "input": settings}))
    for name in "avro", "protobuf":
        warm_up(parse(plain | {"kafka": {"topic": "any", "format": name, "registry": REGISTRY}}))
