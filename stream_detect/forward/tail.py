"""Following the alert topic."""

import heapq
import time
from collections.abc import Callable, Iterator

from stream_detect.engine.output import Alert
from stream_detect.forward.topic import AlertTopic

LOOK_BACK_OFFSETS = 1000  # in each partition, for the last few alerts
DISCOVER_SECONDS = 30


def history(
    topic: AlertTopic, last: int | None, wanted: Callable[[Alert], bool]
) -> Iterator[Alert]:
    """The last few alerts in the order they were written, or all of them as they are read."""
    ends = topic.ends()
    starts = dict(topic.consumer.beginning_offsets(topic.partitions))
    if last is not None:
        # Transaction markers take up offsets too, at most one for each alert.
        reach = max(LOOK_BACK_OFFSETS, 2 * last) if last else 0
        starts = {part: max(start, ends[part] - reach) for part, start in starts.items()}
    topic.seek(starts)
    entries = (entry for entry in topic.read_up_to(ends) if wanted(entry.alert))
    if last is None:
        return (entry.alert for entry in entries)
    newest = heapq.nlargest(last, entries, key=lambda entry: (entry.written_at, entry.offset))
    return (entry.alert for entry in reversed(newest))


def follow(topic: AlertTopic, wanted: Callable[[Alert], bool]) -> Iterator[list[Alert]]:
    discovered_at = time.monotonic()
    while not topic.stop.is_set():
        yield [entry.alert for entry in topic.poll() if wanted(entry.alert)]
        if time.monotonic() - discovered_at > DISCOVER_SECONDS:
            topic.discover()
            discovered_at = time.monotonic()
