"""The service's side of the metrics: it reports per batch, and a scrape reads the totals."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from wsgiref.simple_server import WSGIServer

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric

from stream_detect.arrays import Floats
from stream_detect.config import Config
from stream_detect.engine.output import Output
from stream_detect.metrics import server
from stream_detect.metrics.families import families
from stream_detect.metrics.health import Health
from stream_detect.metrics.histogram import LATENCY_BOUNDS, SCORE_BOUNDS, Histogram
from stream_detect.metrics.totals import Partition, Totals
from stream_detect.metrics.worst import Reading


@dataclass
class Tally:
    """What one batch adds to the metrics, kept aside until its transaction has committed."""

    counts: Mapping[str, Mapping[str, int]]
    alerts: Counter[tuple[str, str, str]]
    scored: list[tuple[str, Histogram, list[Reading]]] = field(default_factory=list)  # by monitor


class Metrics:
    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self._config = config
        self._clock = clock
        self._totals = Totals(config)
        self._lock = threading.Lock()  # a scrape runs on the server's thread
        self._server: WSGIServer | None = None
        self.health = Health(clock)
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def serve(self) -> str:
        """Start the endpoints, unless they are up already, and return their HOST:PORT."""
        if self._server is None:
            application = server.endpoints(self.registry, self.health)
            self._server = server.start(self._config.metrics, application)
        host, port = self._config.metrics.address[0], self._server.server_port
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def close(self) -> None:
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def tally(self, partition: int | str, output: Output) -> Tally:
        """Sum up an engine's output. Call this before the engine takes its next batch."""
        alerts = Counter((a["monitor"], a["kind"], a["status"]) for a in output.alerts)
        tally, now = Tally(output.counts, alerts), self._clock()
        for monitor, parts in output.scored.items():
            worst = self._totals.monitors[monitor].worst
            for scored in parts:
                scores = Histogram.of(SCORE_BOUNDS, scored.verdicts.scores)
                tally.scored.append((monitor, scores, worst.readings(partition, scored, now)))
        return tally

    def committed(
        self, tallies: Sequence[Tally], records: int, rejects: Mapping[str, int], latencies: Floats
    ) -> None:
        """Count a transaction. Latencies are in seconds, from a record's timestamp to now."""
        totals, rejected = self._totals, sum(rejects.values())
        with self._lock:
            for tally in tallies:
                self._add(tally)
            totals.records += records
            totals.rejects.update(rejects)
            # A producer's clock may be ahead of ours.
            totals.latency += Histogram.of(LATENCY_BOUNDS, np.maximum(latencies, 0.0))
            totals.committed_at = time.time()
        self.health.committed(records - rejected, rejected, scored=bool(tallies))

    def partition(
        self, partition: int | str, lag: int, gauges: Mapping[str, Mapping[str, float]]
    ) -> None:
        """Report how far behind an owned partition is, and its engine's gauges."""
        with self._lock:
            self._totals.partitions[partition] = Partition(lag, gauges)
            self._check_lag()

    def revoked(self, partition: int | str) -> None:
        with self._lock:
            self._totals.partitions.pop(partition, None)
            for monitor in self._totals.monitors.values():
                monitor.worst.revoke(partition)
            self._check_lag()

    def beat(self, ready: bool, reason: str = "") -> None:
        """Say that the main loop is turning, and if it cannot work, why."""
        self.health.beat(ready, reason)

    def snapshotted(self, size: int, seconds: float) -> None:
        with self._lock:
            self._totals.snapshots += 1
            self._totals.snapshot_bytes += size
            self._totals.snapshot_seconds += seconds

    def restarted(self) -> None:
        """Count a return to the committed state, after an error or a lost partition."""
        self._totals.restarts += 1

    def collect(self) -> list[Metric]:
        with self._lock:
            return list(families(self._totals, ready=not self.health.readiness_problem()))

    def _add(self, tally: Tally) -> None:
        monitors, now = self._totals.monitors, self._clock()
        for name, counts in tally.counts.items():
            monitors[name].counts.update(counts)
        for (name, kind, status), count in tally.alerts.items():
            monitors[name].alerts[kind, status] += count
        for name, scores, readings in tally.scored:
            monitors[name].scores += scores
            for reading in readings:
                monitors[name].worst.offer(reading, now)

    def _check_lag(self) -> None:
        self.health.lagging(any(part.lag for part in self._totals.partitions.values()))
