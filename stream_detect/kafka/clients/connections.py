"""A client's connections, which no single broker can hold up.

A frozen broker accepts connections and answers nothing, and kafka-python waits out each timeout.
Shorter timeouts would cut off slow links too. So a broker is given up as soon as the others no
longer list it, and at the start, several are asked at once.
"""

import random
import time
import traceback
from contextlib import suppress
from itertools import cycle
from typing import Any

from kafka import errors
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import MetadataRequest

from stream_detect.kafka.clients.responses import read_in_place

HEAD_START_MS = 200  # of one bootstrap address over the next
OVERDUE_SECONDS = 0.5  # an answer that takes longer is a reason to ask who is in the cluster


Manager: Any = KafkaConnectionManager  # its stubs leave out what is private


class Network(KafkaNetClient):
    def __init__(self, may_create_topics: bool, **settings: Any) -> None:
        self._selector = NetworkSelector(**settings)
        self._connections = Connections(self._selector, may_create_topics, **settings)
        super().__init__(self._selector, self._connections)

    def give_up(self) -> Exception | None:
        """Free what a client that could not start has left running, and say why it could not."""
        self._selector.stop()
        self.close()
        return self._connections.complaint


class Connections(Manager):  # type: ignore[misc]
    def __init__(self, net: Any, may_create_topics: bool, **settings: Any) -> None:
        super().__init__(net, **settings)
        # kafka-python drops this setting, so a deleted topic would come back with wrong settings.
        self.cluster.config["allow_auto_create_topics"] = may_create_topics
        self.complaint: Exception | None = None  # why the latest attempt to bootstrap failed
        self._brokers: dict[Any, tuple[str, int]] = {}  # by node, where its connection leads
        self._overdue: set[tuple[str, int]] = set()
        self._connecting: set[Any] = set()
        net.call_later(OVERDUE_SECONDS, self._look_out)

    def get_connection(self, node_id: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().get_connection(node_id, *arguments, **options)
        except errors.UnknownBrokerIdError:  # it has joined or left since the last metadata
            self.cluster.request_update()
            raise errors.NodeNotReadyError(node_id) from None

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        self._brokers[node.node_id] = node.host, node.port
        try:
            transport = await super()._build_transport(node, timeout_at)
        except errors.KafkaError as error:
            traceback.clear_frames(error.__traceback__)  # which hold the socket open
            raise
        read_in_place(transport)
        return transport

    async def _do_bootstrap(self, deadline: float | None) -> bool:
        nodes = [broker.node_id for broker in self.cluster.bootstrap_brokers()]
        answered = Future()
        try:
            for node in cycle(random.sample(nodes, len(nodes))):
                if self.closed or (deadline and time.monotonic() >= deadline):
                    raise errors.KafkaTimeoutError("no broker answered in time")
                self.maybe_raise_auth_failure(node)
                if node not in self._conns and not self.connection_delay(node):
                    self.call_soon(self._introduce, node, answered)
                with suppress(errors.KafkaTimeoutError):
                    self.cluster.update_metadata(await self.wait_for(answered, HEAD_START_MS))
                    break
        finally:
            for node in self._conns.keys() & nodes:
                self._conns.pop(node).close()
        self.cluster.start_refresh_loop()
        return True

    async def _introduce(self, node: str, answered: Future) -> None:
        try:
            connection = await self.get_connection(node, refresh_metadata_on_err=False)
            metadata = await connection.send_request(self.cluster.metadata_request())
        except errors.KafkaError as error:
            if not answered.is_done:
                self.complaint = error
        else:
            if metadata.brokers and not answered.is_done:
                answered.success(metadata)
            connection.close()

    def least_loaded_node(self) -> Any:
        node = super().least_loaded_node()
        if self._brokers.get(node) in self._overdue and (others := self._responsive()):
            return random.choice(others)
        return node

    def _responsive(self) -> list[int]:
        return [
            broker.node_id
            for broker in self.cluster.brokers()
            if (broker.host, broker.port) not in self._overdue
            if not self.connection_delay(broker.node_id)
        ]

    def _look_out(self) -> None:
        if self.closed:
            return
        self._net.call_later(OVERDUE_SECONDS, self._look_out)
        connecting = {each for each in self._conns.values() if each.initializing}
        late = connecting & self._connecting | set(filter(_is_overdue, self._conns.values()))
        self._connecting = connecting
        self._overdue = {self._brokers[c.node_id] for c in late if c.node_id in self._brokers}
        if self._overdue and (others := self._responsive()):
            request = MetadataRequest(topics=[], allow_auto_topic_creation=False)
            with suppress(errors.KafkaError):
                self.send(request, random.choice(others)).add_callback(self._keep_only)

    def _keep_only(self, metadata: Any) -> None:
        members = {(broker.host, broker.port) for broker in metadata.brokers}
        for node, connection in list(self._conns.items()):
            address = self._brokers.get(node)
            if members and address and address not in members:
                connection.close(errors.KafkaConnectionError(f"broker {node} left the cluster"))


def _is_overdue(connection: Any) -> bool:
    if not connection.in_flight_requests:
        return False
    _, _, sent_at, *_ = connection.in_flight_requests[0]
    return bool(time.monotonic() - sent_at > OVERDUE_SECONDS)
