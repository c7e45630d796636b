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
from stream_detect.engine import Engine
from stream_detect.engine.output import Alert, Output
from stream_detect.metrics import server
from stream_detect.metrics.bands import Update
from stream_detect.metrics.families import families
from stream_detect.metrics.health import Health
from stream_detect.metrics.histogram import LATENCY_BOUNDS, SCORE_BOUNDS, Histogram
from stream_detect.metrics.totals import Partition, Totals
from stream_detect.metrics.worst import KeyReading


@dataclass
class Tally:
    """What one batch adds to the metrics, kept aside until its transaction has committed."""

    counts: Mapping[str, Mapping[str, int]]
    alerts: Counter[tuple[str, str, str]]
    scored: list[tuple[str, Histogram, list[KeyReading]]] = field(
        default_factory=list
    )  # by monitor
    bands: list[tuple[str, Update]] = field(default_factory=list)


class Metrics:
    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self._address = config.metrics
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
            self._server = server.start(self._address, application)
        host, port = self._address.address[0], self._server.server_port
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def close(self) -> None:
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def reconfigure(self, config: Config) -> None:
        """Take up a reloaded configuration. The server stays where it is."""
        with self._lock:
            self._totals.configure(config)

    def tally(self, partition: int | str, output: Output, engine: Engine | None = None) -> Tally:
        """Sum up an engine's output. Call this before the engine takes its next batch."""
        alerts = Counter((a["monitor"], a["kind"], a["status"]) for a in output.alerts)
        tally, now = Tally(output.counts, alerts), self._clock()
        for monitor, parts in output.scored.items():
            totals = self._totals.monitors[monitor]
            for scored in parts:
                scores = Histogram.of(SCORE_BOUNDS, scored.verdicts.scores)
                tally.scored.append(
                    (monitor, scores, totals.worst.readings(partition, scored, now))
                )
                if engine and totals.settings.export_bands:
                    with self._lock:
                        update = totals.bands.read(partition, scored, engine, now)
                    tally.bands.append((monitor, update))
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
                monitor.bands.revoke(partition)
            self._check_lag()

    def paged(self, pages: Sequence[Alert]) -> None:
        """Count the pages that a transaction has committed."""
        with self._lock:
            self._totals.pages.update((page["kind"], page["status"]) for page in pages)

    def open_pages(self, pages: Sequence[Alert]) -> None:
        """Report the `firing` alert of every open page; none unless this worker has the pager."""
        self._totals.open_pages = list(pages)

    def mutes(self, count: int) -> None:
        self._totals.mutes = count

    def records_lost(self, count: int) -> None:
        self._totals.lost_records += count

    def command_rejected(self) -> None:
        self._totals.rejected_commands += 1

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
            ready = not self.health.readiness_problem()
            return list(families(self._totals, ready, self._clock()))

    def _add(self, tally: Tally) -> None:
        monitors, now = self._totals.monitors, self._clock()
        for name, counts in tally.counts.items():
            monitors[name].counts.update(counts)
        for (name, kind, status), count in tally.alerts.items():
            monitors[name].alerts[kind, status] += count
            if not self._totals.config.has_labels:
                self._totals.pages[kind, status] += count
        for name, update in tally.bands:
            monitors[name].bands.apply(update, now)
        for name, scores, readings in tally.scored:
            monitors[name].scores += scores
            for reading in readings:
                monitors[name].worst.offer(reading, now)

    def _check_lag(self) -> None:
        self.health.lagging(any(part.lag for part in self._totals.partitions.values()))
