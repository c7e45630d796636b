"""What exactly-once state costs, with the default ensemble on Apache Kafka.

    python -m benchmarks.service [snapshots] [restore] [latency] [storm] [memory] [--scale 0.1]

`restore` takes over a minute. `memory` takes several, and some gigabytes of disk.
"""

import json
import threading
import time
from datetime import datetime

import confluent_kafka
import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.formats import encoder
from benchmarks.harness import Traffic, Worker
from tests.kafka.pipeline import Pipeline, wait_until

EVENTS_PER_SECOND = 50_000
STORM_KEYS, HISTORY_SECONDS, CALM_SECONDS, STORM_SECONDS = 10_000, 60, 20, 12


def reading(worker, events):
    """The worker's metrics once it has committed this many events."""

    def reached():
        time.sleep(0.2)
        metrics = worker.metrics()
        return metrics["records_total"] >= events and metrics | {"at": time.monotonic()}

    return wait_until(reached, 3600)


def snapshots(bench):
    """Snapshots as often as their pacing allows, which is the worst case, against none."""
    traffic, rates = bench.scaled(Traffic(events=6_000_000, keys=10_000)), []
    for seconds in (1e9, 0):
        with bench.pipeline(traffic, {}, snapshot_seconds=seconds) as pipe, Worker(pipe) as worker:
            first, last = (reading(worker, traffic.events * share) for share in (0.2, 0.8))
        spent = {name: last[name] - first[name] for name in first}
        rates.append(spent["records_total"] / spent["process_cpu_seconds_total"])
    return (
        f"events per CPU second: {rates[0]:,.0f} without, {rates[1]:,.0f} with "
        f"({1 - rates[1] / rates[0]:.1%} less); {spent['snapshots_total']:.0f} snapshots, "
        f"{spent['snapshot_bytes_total'] / 1e6:.0f} MB in all, "
        f"took {spent['snapshot_seconds_total'] / spent['at']:.1%} of the time"
    )


def restore(bench):
    """With enough events for each key to have a model of its own."""
    keys = round(100_000 * bench.scale)
    traffic = Traffic(events=120 * keys, keys=keys, codec="lz4")
    with bench.pipeline(traffic, {}) as pipe:
        with Worker(pipe, "--until-end") as worker:
            worker.said("Stopped")
        started = time.monotonic()
        with Worker(pipe) as worker:
            restored, ready = worker.said("taken over in "), time.monotonic() - started
            metrics = wait_until(lambda: (found := worker.metrics()).get("keys") and found)
    return (
        f"{metrics['keys']:,.0f} keys, {metrics['state_bytes'] / 1e6:.0f} MB: restored in "
        f"{restored}; {ready:.1f} s from the start of the process"
    )


def latency(bench):
    """From a record's timestamp until a `read_committed` consumer has its alert."""
    traffic = bench.scaled(Traffic(events=25 * EVENTS_PER_SECOND, outlier_share=1e-3))
    source, delays = Pipeline(bench.brokers, bench.folder), []
    with bench.pipeline(traffic, {"emit": "events"}, source.topic, snapshot_seconds=10) as pipe:
        del pipe.settings["time"]
        encode = encoder("json", traffic.names, None)
        values = [value for frame in traffic.frames() for value in encode(frame)]
        producer = source.producer()
        producer.produce(source.topic, None, b"first")
        producer.flush()  # connecting is no part of the latency
        sender = threading.Thread(target=send_steadily, args=(producer, source.topic, values))
        with Worker(pipe) as worker, pipe.consumer(**{"fetch.wait.max.ms": 100}) as consumer:
            worker.said("Working on")
            consumer.assign([confluent_kafka.TopicPartition(pipe.alert_topic, 0, 0)])
            consumer.poll(0.5)
            started = time.monotonic()
            sender.start()
            while sender.is_alive():
                if message := consumer.poll(0.1):
                    sent = datetime.fromisoformat(json.loads(message.value())["time"])
                    delays.append(1000 * (time.time() - sent.timestamp()))
            achieved = traffic.events / (time.monotonic() - started)
    source.delete(source.topic)
    p50, p99, most = np.percentile(delays, [50, 99, 100])
    return (
        f"{achieved:,.0f} events/s, {len(delays)} alerts: "
        f"p50 {p50:.0f} ms, p99 {p99:.0f} ms, longest {most:.0f} ms"
    )


def send_steadily(producer, topic, values):
    started, step = time.monotonic(), EVENTS_PER_SECOND // 500
    for first in range(0, len(values), step):
        time.sleep(max(0, started + first / EVENTS_PER_SECOND - time.monotonic()))
        for value in values[first : first + step]:
            producer.produce(topic, value)
        producer.poll(0)
    producer.flush()


def storm(bench):
    """All keys report each second. From when one of two zones goes wrong until its page is read."""
    keys, random = np.arange(2 * round(STORM_KEYS * bench.scale)), np.random.default_rng(0)
    traffic, source = Traffic(), Pipeline(bench.brokers, bench.folder, partitions=6)
    fleet = pl.DataFrame({"host": keys, "service": keys // 2 % 50, "zone": keys % 2}).cast(str)
    producer, encode = source.producer(), encoder("json", traffic.names, None)

    def report(at, is_stormy=False):
        values = random.normal(100, 5, (traffic.features, len(keys))).round(3)
        values[0] += 500 * is_stormy * (keys % 2)
        frame = fleet.with_columns(
            **dict(zip(traffic.names, values, strict=True)), ts=int(at * 1e3)
        )
        for value, key in zip(encode(frame), fleet["host"], strict=True):
            producer.produce(source.topic, value, key)
        producer.flush()

    def report_live(start):
        for second in range(CALM_SECONDS + STORM_SECONDS):
            time.sleep(max(0, start + second - time.time()))
            report(start + second, second >= CALM_SECONDS)

    monitor = {"labels": ["service", "zone"], "peers": "service"}
    with bench.pipeline(traffic, monitor, source.topic) as pipe, Worker(pipe) as worker:
        worker.said("Working on")
        start, pages = time.time(), []
        for second in range(-HISTORY_SECONDS, 0):
            report(start + second)
        sender = threading.Thread(target=report_live, args=(start,))
        with pipe.consumer() as consumer:
            consumer.assign([confluent_kafka.TopicPartition(pipe.settings["kafka"]["pages"], 0, 0)])
            sender.start()
            while sender.is_alive():
                if message := consumer.poll(0.1):
                    pages.append((time.time() - start - CALM_SECONDS, json.loads(message.value())))
    source.delete(source.topic)
    told = [f"after {delay:.1f} s: {page['summary']}" for delay, page in pages if delay > 0]
    return f"{len(told)} in all; {'; '.join(told[:3])}"


def memory(bench):
    """3,000 keys at a time, of which one is replaced every 200 events."""
    traffic = bench.scaled(Traffic(events=100_000_000, codec="zstd", churn=1 / 200))
    source = Pipeline(bench.brokers, bench.folder)
    sender = threading.Thread(target=bench.produce, args=(source, traffic), daemon=True)
    with (
        bench.pipeline(traffic, {"expire_after": "10m"}, source.topic) as pipe,
        Worker(pipe) as worker,
    ):
        sender.start()
        readings = [reading(worker, traffic.events * tenth // 10) for tenth in range(1, 11)]
    source.delete(source.topic)
    sizes = " ".join(f"{each['process_resident_memory_bytes'] / 1e6:.0f}" for each in readings)
    expired = readings[-1]["expired_keys_total"]
    return f"{traffic.events:,} events, {expired:,.0f} keys expired; resident MB by tenth: {sizes}"


if __name__ == "__main__":
    harness.command(
        __doc__, {each.__name__: each for each in (snapshots, restore, latency, storm, memory)}
    )
