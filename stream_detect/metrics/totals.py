"""The plain numbers behind the metrics. Known series start at zero, so that rates see them rise."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from stream_detect.config import Config
from stream_detect.config.monitor import Monitor
from stream_detect.engine.output import Alert
from stream_detect.events.rejects import REASONS
from stream_detect.metrics.bands import Bands
from stream_detect.metrics.histogram import LATENCY_BOUNDS, SCORE_BOUNDS, Histogram
from stream_detect.metrics.worst import WorstKeys

ALERT_KINDS = ("outlier", "silence", "limit")


@dataclass(frozen=True)
class Partition:
    lag: int
    gauges: Mapping[str, Mapping[str, float]]  # by monitor


def _unseen(*kinds: str) -> Counter[tuple[str, str]]:
    return Counter({(kind, status): 0 for kind in kinds for status in ("firing", "resolved")})


class MonitorTotals:
    def __init__(self, settings: Monitor) -> None:
        self.counts: Counter[str] = Counter()
        self.alerts = _unseen(*ALERT_KINDS)
        self.scores = Histogram.empty(SCORE_BOUNDS)
        self.configure(settings)

    def configure(self, settings: Monitor) -> None:
        self.settings = settings
        self.worst = WorstKeys()
        self.bands = Bands(settings)


class Totals:
    def __init__(self, config: Config) -> None:
        self.monitors: dict[str, MonitorTotals] = {}
        self.configure(config)
        self.pages = _unseen(*ALERT_KINDS, "group")
        self.open_pages: list[Alert] = []
        self.mutes = 0
        self.rejected_commands = 0
        self.partitions: dict[int | str, Partition] = {}
        self.records = 0
        self.lost_records = 0
        self.rejects = Counter(dict.fromkeys(REASONS, 0))
        self.latency = Histogram.empty(LATENCY_BOUNDS)
        self.committed_at = 0.0
        self.snapshots = 0
        self.snapshot_bytes = 0
        self.snapshot_seconds = 0.0
        self.restarts = 0

    def configure(self, config: Config) -> None:
        """Monitors that stay keep their counts."""
        self.config, former = config, self.monitors
        self.monitors = {m.name: former.get(m.name) or MonitorTotals(m) for m in config.monitors}
        for settings in config.monitors:
            if self.monitors[settings.name].settings != settings:
                self.monitors[settings.name].configure(settings)
