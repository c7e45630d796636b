"""`stream-detect run`: a worker, and after trouble with Kafka another from the last commit."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager

from kafka import TopicPartition, errors

from stream_detect.config import Config
from stream_detect.errors import UserError
from stream_detect.events.registry import RegistryUnavailable
from stream_detect.kafka.clients import UnreachableError
from stream_detect.kafka.state.ownership import claim
from stream_detect.kafka.topics import Cluster, Layout, settings_of
from stream_detect.kafka.warmup import warm_up
from stream_detect.kafka.worker import LayoutChangedError, Listener, Listeners, Worker
from stream_detect.metrics import Metrics

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.2, 3.0
NOT_RELOADED = "The configuration was not reloaded, and the old one runs on: %s"
PASSING = (errors.KafkaError, UnreachableError, LayoutChangedError, RegistryUnavailable)
DENIED = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailedError,
)
REFUSED = (
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidRecordError,
    errors.IncompatibleBrokerVersion,
)


@contextmanager
def refusals_explained() -> Iterator[None]:
    """Turn the errors that no retry can mend into messages for the user."""
    try:
        yield
    except DENIED as error:
        raise UserError(f"Kafka denied access: {error}. docs/security.md lists the ACLs") from None
    except REFUSED as error:
        raise UserError(f"Kafka refused a request: {error}") from None


class Service:
    def __init__(
        self,
        config: Config,
        metrics: Metrics,
        stop: threading.Event,
        on_alerts: Listener = lambda alerts: None,
        until_end: bool = False,
        on_pages: Listener = lambda pages: None,
    ) -> None:
        self._config, self._metrics, self._stop = config, metrics, stop
        self._listeners, self._until_end = Listeners(on_alerts, on_pages), until_end
        self._ends: dict[TopicPartition, int] | None = None
        self._started = self._announced = False
        self._wait = FIRST_WAIT_SECONDS
        self._successors: deque[Config] = deque(maxlen=1)
        self._fallback: Config | None = None  # until its successor has committed

    def replace(self, config: Config) -> None:
        """Commit, leave the group and go on under this configuration. Any thread may call it."""
        self._successors.append(config)

    def run(self) -> None:
        """Work until `stop` is set, or until the end of the input if that was asked for."""
        while not self._stop.is_set():
            if self._successors:
                self._take_up(self._successors.pop(), self._fallback or self._config)
                log.info("Reloaded the configuration")
            try:
                with refusals_explained():
                    self._session()
                if not self._successors:
                    return
            except PASSING as error:
                if isinstance(error, UnreachableError) and not self._started:
                    raise
                self._recover(error)
            except UserError as error:
                if self._fallback is None:
                    raise
                log.error(NOT_RELOADED, error)
                self._take_up(self._fallback, None)

    def _take_up(self, config: Config, fallback: Config | None) -> None:
        if config.metrics != self._config.metrics:
            log.warning("The metrics stay at their address until a restart")
        if settings_of(config).topic != settings_of(self._config).topic:
            self._ends = None
        self._config, self._fallback, self._announced = config, fallback, False
        self._metrics.reconfigure(config)

    def _must_leave(self) -> bool:
        return self._stop.is_set() or bool(self._successors)

    def _session(self) -> None:
        self._metrics.beat(False, "connecting to Kafka")
        with closing(Cluster(self._config)) as cluster:
            layout = claim(self._config, cluster)
            if not self._announced:
                self._start(layout, cluster)
            worker = Worker(
                layout, cluster, self._metrics, self._must_leave, self._listeners, self._ends
            )
            try:
                worker.run()
            finally:
                if worker.has_worked:
                    self._wait, self._fallback = FIRST_WAIT_SECONDS, None

    def _start(self, layout: Layout, cluster: Cluster) -> None:
        source = layout.source.topic
        if self._until_end and self._ends is None:
            self._ends = cluster.stable_ends(source.all())
        log.info("Reading %s; alerts go to %s", source.name, layout.kafka.alert_topic)
        for stage in layout.shuffles:
            names = ", ".join(monitor.name for monitor in stage.monitors)
            log.info("Shuffling events for %s through %s", names, stage.topic.name)
        unused = list(layout.abandoned)
        if layout.config.has_labels:
            log.info("Pages go to %s", layout.kafka.pages_topic)
        elif layout.notes:
            unused.append(layout.notes)
        for stage in unused:
            log.info("No monitor uses %s; delete it once it has been taken over", stage.topic.name)
        self._metrics.beat(False, "compiling")
        warm_up(self._config, shuffles=bool(layout.shuffles))
        self._started = self._announced = True

    def _recover(self, error: Exception) -> None:
        cause = str(error).splitlines()[0] if str(error) else type(error).__name__
        if isinstance(error, errors.ProducerFencedError | errors.InvalidProducerEpochError):
            cause += " (a transaction timed out, or another worker has the same worker id)"
        then = "Stopping" if self._stop.is_set() else f"Trying again in {self._wait:.1f} s"
        log.warning("%s. %s; the next start is from the last commit", cause.rstrip("."), then)
        self._metrics.restarted()
        self._metrics.beat(False, "recovering from an error")
        self._stop.wait(self._wait)
        self._wait = min(2 * self._wait, LONGEST_WAIT_SECONDS)
