"""What the service tells Prometheus. The number of series never depends on the number of keys."""

from stream_detect.metrics.recorder import Metrics, Tally

__all__ = ["Metrics", "Tally"]
