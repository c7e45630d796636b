"""`--until-end`: knowing when the input that was there at the start has been processed."""

from collections.abc import Mapping

from kafka import TopicPartition

from stream_detect.kafka.group import Group
from stream_detect.kafka.task import SourceTask, Task
from stream_detect.kafka.topics import Cluster, Layout


class FinishLine:
    """Windows that are still open stay so, and a later run goes on with them."""

    def __init__(
        self, layout: Layout, cluster: Cluster, ends: Mapping[TopicPartition, int]
    ) -> None:
        self.ends = dict(ends)
        self._sources = dict(ends)
        self._shuffled = [each for each in layout.partitions if each.topic != layout.kafka.topic]
        self._cluster = cluster
        self._released = False

    def end_of(self, task: Task) -> int | None:
        """Where to stop reading. A partition added since the start has nothing to read."""
        return self.ends.get(task.partition, 0 if isinstance(task, SourceTask) else None)

    def has_ended(self, task: Task) -> bool:
        end = self.end_of(task)
        return end is not None and task.progress.offset >= end

    def reached(self, tasks: Mapping[TopicPartition, Task], group: Group) -> bool:
        """Takes a step towards the end on each call. The caller commits between calls."""
        sources = [task for task in tasks.values() if isinstance(task, SourceTask)]
        if not all(self.has_ended(task) and not task.changed for task in sources):
            return False
        if not self._released:
            if not self._others_have_ended(tasks, group):
                return False
            self._released = True
            for task in sources:
                task.ended()
            return not self._shuffled
        if self.ends.keys() == self._sources.keys():
            self.ends |= self._cluster.ends(self._shuffled)
        return all(map(self.has_ended, tasks.values()))

    def _others_have_ended(self, tasks: Mapping[TopicPartition, Task], group: Group) -> bool:
        others = group.committed(self._sources.keys() - tasks.keys())
        return all(found and found.offset >= self._sources[each] for each, found in others.items())
