"""Which kind of task a partition gets."""

from collections.abc import Collection

import msgspec
from kafka import TopicPartition

from stream_detect.events.decoder import Decoder
from stream_detect.kafka.paging import PagerTask
from stream_detect.kafka.state.task_specs import TaskSpec
from stream_detect.kafka.task import ShuffleTask, SourceTask, Task
from stream_detect.kafka.topics import Layout


class Tasks:
    """Makes tasks. Those with the same settings share a decoder, and so its cache of schemas."""

    def __init__(self, layout: Layout) -> None:
        self._kafka = layout.kafka
        self._decoders: dict[bytes, Decoder] = {}
        self.specs = {topic: TaskSpec.of(layout, topic) for topic in layout.stages}

    def decoder(self, spec: TaskSpec) -> Decoder:
        if spec.settings not in self._decoders:
            config = msgspec.structs.replace(spec.config, kafka=self._kafka)
            self._decoders[spec.settings] = Decoder(config)
        return self._decoders[spec.settings]

    def make(
        self, partition: TopicPartition, spec: TaskSpec | None = None, without: Collection[str] = ()
    ) -> Task:
        spec = spec or self.specs[partition.topic]
        if partition.topic == self._kafka.topic:
            return SourceTask(partition, spec, self._kafka, self.decoder(spec), without)
        if spec.is_pager:
            return PagerTask(partition, spec, self._kafka)
        return ShuffleTask(partition, spec, self._kafka, without)
