"""Kafka records to columns."""

import numpy as np

from stream_detect.config import Config
from stream_detect.events.batch import NO_TIME
from stream_detect.events.columns import Columns, Decoded
from stream_detect.events.json_format import JsonFormat
from stream_detect.events.objects import json_object, paths_of
from stream_detect.events.records import Records
from stream_detect.events.rejects import REASONS, Rejects

__all__ = ["REASONS", "Decoded", "Decoder", "Rejects"]


class Decoder:
    def __init__(self, config: Config) -> None:
        self._columns = Columns(config.fields)
        self._values = JsonFormat(config.fields.paths)

    def decode(self, records: Records) -> Decoded:
        cells = self._values.cells(records.data, records.starts, records.ends)
        times = np.where(records.timestamps < 0, NO_TIME, records.timestamps * 1000)
        return self._columns.read(cells, records.offsets, records.partition, times)

    def warm_up(self) -> None:
        self.decode(Records.of([b"{}"]))

    def fields_found(self, records: Records) -> list[str]:
        return paths_of(
            json_object(records.value(row) or b"") for row in range(min(len(records), 100))
        )
