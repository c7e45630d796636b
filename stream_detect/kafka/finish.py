"""`--until-end`: knowing when the input that was there at the start has been processed."""

from collections.abc import Mapping

from kafka import TopicPartition

from stream_detect.kafka.group import ConsumerGroup
from stream_detect.kafka.task import SourceTask, Task
from stream_detect.kafka.topics import Cluster, Layout, Stage


class FinishLine:
    """The input ends first, then the shuffles, then the pager's notes.

    Windows that are still open stay so, and a later run goes on with them.
    """

    def __init__(
        self, layout: Layout, cluster: Cluster, ends: Mapping[TopicPartition, int]
    ) -> None:
        self.ends = dict(ends)
        later: list[list[Stage]] = [[*layout.shuffles, *layout.abandoned]]
        later += [[layout.notes]] if layout.notes else []
        self._later = [[p for stage in tier for p in stage.topic.all()] for tier in later if tier]
        self._tier = set(ends)  # the partitions whose turn it is
        self._released = False
        self._cluster = cluster

    def end_of(self, task: Task) -> int | None:
        """Where to stop reading. A partition added since the start has nothing to read."""
        return self.ends.get(task.partition, 0 if isinstance(task, SourceTask) else None)

    def has_ended(self, task: Task) -> bool:
        end = self.end_of(task)
        return end is not None and task.progress.offset >= end

    def reached(self, tasks: Mapping[TopicPartition, Task], group: ConsumerGroup) -> bool:
        """Takes a step towards the end on each call. The caller commits between calls."""
        bounded = [task for task in tasks.values() if self.end_of(task) is not None]
        if not all(self.has_ended(task) and not task.changed for task in bounded):
            return False
        if not self._released:
            if not self._others_have_ended(tasks, group):
                return False
            self._released = True
            topics = {partition.topic for partition in self._tier}
            for task in bounded:
                if task.partition.topic in topics:
                    task.ended()
        elif self._later:
            self._tier, self._released = set(self._later.pop(0)), False
            self.ends |= self._cluster.ends(self._tier)
            return False
        return not self._later

    def _others_have_ended(
        self, tasks: Mapping[TopicPartition, Task], group: ConsumerGroup
    ) -> bool:
        others = group.committed(self._tier - tasks.keys())
        return all(found and found.offset >= self.ends[each] for each, found in others.items())
