"""The plain numbers behind the metrics. Known series start at zero, so that rates see them rise."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from stream_detect.config import Config
from stream_detect.config.monitor import Monitor
from stream_detect.events.rejects import REASONS
from stream_detect.metrics.histogram import LATENCY_BOUNDS, SCORE_BOUNDS, Histogram
from stream_detect.metrics.worst import WorstKeys


@dataclass(frozen=True)
class Partition:
    lag: int
    gauges: Mapping[str, Mapping[str, float]]  # by monitor


class MonitorTotals:
    def __init__(self, settings: Monitor) -> None:
        self.settings = settings
        self.counts: Counter[str] = Counter()
        self.alerts = Counter(
            {
                (kind, status): 0
                for kind in ("outlier", "silence")
                for status in ("firing", "resolved")
            }
        )
        self.scores = Histogram.empty(SCORE_BOUNDS)
        self.worst = WorstKeys()


class Totals:
    def __init__(self, config: Config) -> None:
        self.name = config.name
        self.monitors = {monitor.name: MonitorTotals(monitor) for monitor in config.monitors}
        self.partitions: dict[int | str, Partition] = {}
        self.records = 0
        self.rejects = Counter(dict.fromkeys(REASONS, 0))
        self.latency = Histogram.empty(LATENCY_BOUNDS)
        self.committed_at = 0.0
        self.snapshots = 0
        self.snapshot_bytes = 0
        self.snapshot_seconds = 0.0
        self.restarts = 0
