"""The demo from start to finish."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from stream_detect.config import Config
from stream_detect.config.kafka import Kafka
from stream_detect.demo import broker
from stream_detect.demo.producer import HISTORY_SECONDS, TrafficProducer
from stream_detect.demo.traffic import HOSTS, ROUND_SECONDS, Planted
from stream_detect.engine.output import Alert
from stream_detect.errors import UserError
from stream_detect.kafka.service import Service
from stream_detect.kafka.topics import settings_of
from stream_detect.kafka.warmup import warm_up
from stream_detect.metrics import Metrics

Say = Callable[[str], None]


class Show:
    def __init__(self, stop: threading.Event, seconds: float | None, say: Say) -> None:
        self._stop, self._seconds, self._say = stop, seconds, say

    def everything(self, config: Config, on_pages: Callable[[list[Alert]], None]) -> None:
        """Run the service on this thread, and the traffic on another."""
        kafka = settings_of(config)
        self._say(f"{len(HOSTS)} generated hosts send to {kafka.topic} on {kafka.servers[0]}.")
        with closing(Metrics(config)) as metrics, ThreadPoolExecutor(1) as threads:
            self._say(f"Metrics are at http://{_serve(config, metrics)}/metrics")
            warm_up(config)  # beside the traffic's thread, compiling takes half as long again
            traffic = threads.submit(self._feed_service, config, metrics)
            try:
                Service(config, metrics, self._stop, on_pages=on_pages).run()
            finally:
                self._stop.set()
            traffic.result()

    def traffic_only(self, kafka: Kafka) -> None:
        broker.create_input(kafka)
        with closing(TrafficProducer(kafka, self._stop)) as producer:
            if broker.is_empty(kafka):  # or else time would run backwards
                producer.backfill()
            self._say(f"Sending generated traffic to {kafka.topic}.")
            producer.with_faults(self._seconds, self._announce)

    def _feed_service(self, config: Config, metrics: Metrics) -> None:
        def behind(producer: TrafficProducer) -> float:
            labels = {"name": config.name}
            done = metrics.registry.get_sample_value("stream_detect_records_total", labels)
            return producer.sent - (done or 0)

        try:
            with closing(TrafficProducer(settings_of(config), self._stop)) as producer:
                self._say(f"Learning from {HISTORY_SECONDS // 60} minutes of ordinary history ...")
                producer.backfill()
                producer.calm_until(lambda: behind(producer) < 100)
                self._say(f"Live. Five faults come every {ROUND_SECONDS} s; Ctrl-C stops.")
                producer.with_faults(self._seconds, self._announce)
        finally:
            self._stop.set()

    def _announce(self, planted: Planted) -> None:
        self._say(f"{time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime())}  planted   {planted}")


def _serve(config: Config, metrics: Metrics) -> str:
    """On the usual port if that is free."""
    with suppress(UserError):
        return metrics.serve()
    config.metrics.listen = "127.0.0.1:0"
    return metrics.serve()
