"""How large a record each topic takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stream_detect.config.kafka import Kafka
from stream_detect.errors import UserError
from stream_detect.kafka import clients

SETTING = "max.message.bytes"
LEAST_BYTES = 1 << 15  # that every topic must take
OVERHEAD_BYTES = 1 << 10  # a batch's header, and a record's header and key
REQUEST_BYTES = 1 << 20  # kafka-python's default for max_request_size


@dataclass(frozen=True)
class RecordSizes:
    kafka: Kafka
    known: Mapping[str, int | None]  # by topic; None where the worker may not ask

    def __post_init__(self) -> None:
        for topic, limit in self.known.items():
            if limit and limit < LEAST_BYTES:
                raise self.refusal(topic, LEAST_BYTES)

    def room(self, topic: str) -> int:
        """For a value. A topic whose limit is unknown is taken to be as strict as any other."""
        strictest = min(filter(None, self.known.values()), default=REQUEST_BYTES)
        return min(self.known.get(topic) or strictest, self._request_bytes) - OVERHEAD_BYTES

    @property
    def batch_bytes(self) -> int:
        """Small batches lose nothing, so where a limit is unknown they fit the least."""
        settings: dict[str, Any] = clients.COMMON | self.kafka.client
        sizes = [limit or LEAST_BYTES for limit in self.known.values()]
        return min(int(settings["batch_size"]), min([REQUEST_BYTES, *sizes]) - OVERHEAD_BYTES)

    def refusal(self, topic: str, size: int) -> UserError:
        if size > self._request_bytes - OVERHEAD_BYTES:
            return UserError(
                f"a record of {size:,} bytes for topic {topic} exceeds the client's limit. Raise "
                f"`max_request_size` under kafka.client, and the topic's {SETTING}"
            )
        limit = f", which is {found:,}" if (found := self.known.get(topic)) else ""
        return UserError(
            f"topic {topic} must take {max(size, LEAST_BYTES):,} bytes at once, which exceeds its "
            f"{SETTING}{limit}. Raise it:\n"
            f"  kafka-configs.sh --bootstrap-server {self.kafka.servers[0]} --alter "
            f"--topic {topic} --add-config {SETTING}={REQUEST_BYTES}"
        )

    @property
    def _request_bytes(self) -> int:
        return int(self.kafka.client.get("max_request_size", REQUEST_BYTES))
