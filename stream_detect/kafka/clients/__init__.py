"""kafka-python's clients, with security applied and errors that name their cause.

Only this package relies on kafka-python's private parts, which is why it is pinned. Each is
changed on our own objects, never for the whole process. Check these when moving to another release:

    batches.py      KafkaConsumer._fetcher; Fetcher.PartitionRecords, _completed_fetches and
                    send_fetches; MemoryRecords._buffer; ConsumerRecord
    connections.py  KafkaNetClient, NetworkSelector, and KafkaConnectionManager's _build_transport,
                    _do_bootstrap, _conns and _net; a connection's in_flight_requests
    producers.py    KafkaProducer._sender and _transaction_manager; Sender._can_split and _client;
                    TransactionManager._enqueue_request; a request's _result
    responses.py    a transport's _sock, _sock_recv and _protocol; the parser's _validate_frame_size
                    and _process_response, and how that reads its buffer
    split.py        decode_varint, and snappy_decode in codecs.py
"""

import logging
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError, SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_detect.config.kafka import Kafka, Sasl, Tls, reveal
from stream_detect.config.tls import tls_context
from stream_detect.errors import UserError
from stream_detect.kafka.clients.connections import Network
from stream_detect.kafka.clients.producers import Producer
from stream_detect.wording import suggestion

Client = TypeVar("Client", KafkaAdminClient, KafkaConsumer, Producer)

COMMON = {
    "client_id": "stream-detect",
    "bootstrap_timeout_ms": 8000,
    "reconnect_backoff_max_ms": 1000,
    "retry_backoff_ms": 10,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "auto_offset_reset": "none",
    "fetch_max_wait_ms": 100,
    "max_partition_fetch_bytes": 8 << 20,
    "fetch_max_bytes": 16 << 20,
    "receive_message_max_bytes": 128 << 20,
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1000,
    "transaction_timeout_ms": 10_000,
    "max_block_ms": 15_000,
    "batch_size": 1 << 17,
}
# A transaction that finds the previous one's markers unwritten waits this long, with its alerts.
PRODUCERS = {"retry_backoff_ms": 4}
SASL_EXTRAS = {"AWS_MSK_IAM": ("botocore", "aws"), "GSSAPI": ("gssapi", "kerberos")}
KNOWN_SETTINGS = {
    *KafkaAdminClient.DEFAULT_CONFIG,
    *KafkaConsumer.DEFAULT_CONFIG,
    *KafkaProducer.DEFAULT_CONFIG,
}


class UnreachableError(UserError):
    """No broker let us in. At the start this is the user's to mend; later it is worth retrying."""


class UntrustedError(UnreachableError):
    """A broker is there, but it refuses our credentials, or we its certificate."""


def consumer(settings: Kafka, **overrides: Any) -> KafkaConsumer:
    """A `read_committed` consumer that never commits, and never jumps to another offset."""
    return _connect(KafkaConsumer, settings, overrides)


def producer(settings: Kafka, **overrides: Any) -> Producer:
    return _connect(Producer, settings, overrides)


def admin(settings: Kafka, **overrides: Any) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, settings, overrides)


def _connect(kind: type[Client], settings: Kafka, overrides: dict[str, Any]) -> Client:
    _quieten_library()
    if unknown := sorted(settings.client.keys() - KNOWN_SETTINGS):
        hint = suggestion(unknown[0], KNOWN_SETTINGS)
        raise UserError(f"kafka.client: kafka-python has no setting {unknown[0]!r}. {hint}")
    defaults = COMMON | PRODUCERS if kind is Producer else COMMON
    options = {**defaults, **_security(settings), **settings.client, **overrides}
    may_create = options.pop("allow_auto_create_topics")
    options = {name: value for name, value in options.items() if name in kind.DEFAULT_CONFIG}
    if isinstance(options.get("api_version"), list):
        options["api_version"] = tuple(options["api_version"])
    networks: list[Network] = []

    def network(**resolved: Any) -> Network:
        networks.append(Network(may_create, **resolved))
        return networks[-1]

    try:
        return kind(bootstrap_servers=settings.servers, kafka_client=network, **options)
    except (KafkaConfigurationError, TypeError, ValueError) as error:
        raise UserError(f"the Kafka client refuses its settings: {error}") from None
    except KafkaError as error:
        cause = networks[0].give_up() or error
        refused = isinstance(cause, SaslAuthenticationFailedError) or "[SSL: CERT" in str(cause)
        raise (UntrustedError if refused else UnreachableError)(
            f"cannot reach Kafka at {', '.join(settings.servers)}: {cause}\n"
            "Check that it is running, and `brokers`, `tls` and `sasl` under `kafka`."
        ) from None


def _security(settings: Kafka) -> dict[str, Any]:
    protocol = "SSL" if settings.tls else "PLAINTEXT"
    options: dict[str, Any] = {"security_protocol": protocol}
    if settings.tls:
        options["ssl_context"] = tls_context(Tls() if settings.tls is True else settings.tls)
    if sasl := settings.sasl:
        module, extra = SASL_EXTRAS.get(sasl.mechanism, ("", ""))
        if module and not find_spec(module):
            raise UserError(f"{sasl.mechanism} needs {module}: install stream-detect[{extra}]")
        options |= {
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": sasl.mechanism,
            "sasl_plain_username": sasl.username,
            "sasl_plain_password": reveal(sasl.password),
            "sasl_oauth_token_provider": _Token(sasl) if sasl.token else None,
        }
    return options


class _Token(AbstractTokenProvider):
    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        self.token()  # a missing file is reported now, not from a connection's thread

    def token(self) -> str:
        return reveal(self._sasl.token) or ""

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions


@cache
def _quieten_library() -> None:
    """Its log is noisy, and at debug level it prints its settings with their passwords."""
    library_log = logging.getLogger("kafka")
    library_log.setLevel(logging.WARNING)
    library_log.addHandler(logging.NullHandler())
    library_log.propagate = False
