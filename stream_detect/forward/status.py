"""What a forwarder tells Prometheus and health probes."""

import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric

from stream_detect.config.kafka import MetricsSettings as Address
from stream_detect.errors import UserError
from stream_detect.metrics import server
from stream_detect.metrics.families import Families
from stream_detect.metrics.health import Health

USUAL_ADDRESS, ANY_PORT = "127.0.0.1:9465", "127.0.0.1:0"


class Status:
    def __init__(self, name: str) -> None:
        self._name = name
        self.health = Health(time.monotonic)
        self.alerts = Counter(delivered=0, refused=0, old=0)
        self.failures = Counter(kafka=0, receiver=0)
        self.lag = 0

    def serve(self, listen: str | None) -> str:
        """Start the endpoints and return their HOST:PORT. Forwarders may share a machine."""
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        application = server.endpoints(registry, self.health)
        try:
            address = Address(listen=listen or USUAL_ADDRESS)
            started = server.start(address, application, "--listen")
        except ValueError as error:
            if listen:
                raise UserError(str(error)) from None
            return self.serve(ANY_PORT)
        return f"{address.listen.rpartition(':')[0]}:{started.server_port}"

    def collect(self) -> Iterator[Metric]:
        make, ready = Families(self._name), not self.health.readiness_problem()
        yield make.gauge("forward_ready", "1 if /readyz answers ok", [], [((), ready)])
        yield make.gauge("forward_lag_records", "Records yet to be read", [], [((), self.lag)])
        for metric, help, label, counts in [
            ("forward_alerts", "Alerts that were dealt with", "outcome", self.alerts),
            ("forward_failures", "Attempts that must be repeated", "cause", self.failures),
        ]:
            yield make.counter(metric, help, [label], [((k,), n) for k, n in counts.items()])
