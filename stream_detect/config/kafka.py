"""Settings of the service: the cluster, its topics, its secrets and the metrics address."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from stream_detect.errors import UserError

TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")

# Exactly-once delivery and the batch reader depend on these, so `client` may not change them.
RESERVED_CLIENT_SETTINGS = frozenset(
    {
        "acks",
        "auto_offset_reset",
        "bootstrap_servers",
        "enable_auto_commit",
        "enable_idempotence",
        "group_id",
        "isolation_level",
        "key_deserializer",
        "key_serializer",
        "transactional_id",
        "value_deserializer",
        "value_serializer",
    }
)


class SecretFile(Struct, forbid_unknown_fields=True, frozen=True):
    """`{file: PATH}` in place of a secret's text."""

    file: str


Secret = str | SecretFile


def reveal(secret: Secret | None) -> str | None:
    """A secret's text. A file's final line break is no part of it."""
    if not isinstance(secret, SecretFile):
        return secret
    try:
        return Path(secret.file).read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not text")
        raise UserError(f"cannot read the secret in {secret.file}: {cause}") from None


class Guarded(Struct, forbid_unknown_fields=True, kw_only=True):
    """Settings that may hold secrets, and so show no values when printed."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"

    def __rich_repr__(self) -> list[Any]:
        return []


class Tls(Guarded, kw_only=True):
    """TLS. The peer's certificate and host name are always verified."""

    ca: str | None = None  # PEM file; default: the system's authorities
    certificate: str | None = None  # PEM file, for mutual TLS
    key: str | None = None  # PEM file; default: inside `certificate`
    key_password: Secret | None = None
    crl: str | None = None  # PEM file of revoked certificates

    def __post_init__(self) -> None:
        if self.key and not self.certificate:
            raise ValueError("`key` needs a `certificate`")


class Sasl(Guarded, kw_only=True):
    mechanism: Literal[
        "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI", "AWS_MSK_IAM"
    ]
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None  # OAUTHBEARER; a file is read again for each connection
    extensions: dict[str, str] = {}  # OAUTHBEARER

    def __post_init__(self) -> None:
        if self.mechanism.startswith(("PLAIN", "SCRAM")) and not (self.username and self.password):
            raise ValueError(f"{self.mechanism} needs a `username` and a `password`")
        if self.mechanism == "OAUTHBEARER" and not self.token:
            raise ValueError("OAUTHBEARER needs a `token`")
        if self.extensions and self.mechanism != "OAUTHBEARER":
            raise ValueError("only OAUTHBEARER takes `extensions`")


class Registry(Guarded, kw_only=True):
    """A Confluent-compatible Schema Registry."""

    url: str
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None  # a bearer token
    headers: dict[str, Secret] = {}
    tls: Tls | None = None

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        if "@" in self.url:  # anywhere, since a password may hold a slash
            raise ValueError("give `username` and `password` as settings, not inside `url`")
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` go together")
        if self.username and self.token:
            raise ValueError("give either `username` and `password`, or `token`")


class Kafka(Guarded, kw_only=True):
    topic: str
    brokers: str | list[str] = "localhost:9092"
    alerts: str | None = None  # default: TOPIC.alerts
    pages: str | None = None  # default: TOPIC.pages; used only if a monitor has labels
    dead_letters: str | None = None  # default: NAME.dead-letters
    dead_letter_payloads: bool = False
    start: Literal["earliest", "latest"] = "earliest"
    keyed_by: str | list[str] | None = None
    format: Literal["json", "avro", "protobuf"] = "json"
    registry: Registry | None = None
    tls: Tls | bool = False
    sasl: Sasl | None = None
    client: dict[str, Any] = {}  # passed to kafka-python
    worker_id: str | None = None  # unique to each worker, and the same after its restart
    state_secret: Secret | None = None  # signs stored river models
    snapshot_seconds: Annotated[float, Meta(ge=0)] = 30.0

    def __post_init__(self) -> None:
        named = self.topic, self.alerts, self.pages, self.dead_letters
        topics = [name for name in named if name is not None]
        for name in topics:
            if not TOPIC_NAME.fullmatch(name):
                raise ValueError(f"{name!r} is no topic name: use letters, digits, '.', '_' or '-'")
        if len(set(topics)) < len(topics):
            raise ValueError("`topic`, `alerts`, `pages` and `dead_letters` must all differ")
        if not self.servers:
            raise ValueError("`brokers` is empty")
        if self.sasl and self.sasl.mechanism == "AWS_MSK_IAM" and not self.tls:
            raise ValueError("AWS_MSK_IAM needs `tls`")
        if self.format != "json" and not self.registry:
            raise ValueError(f"format {self.format} needs a `registry`")
        if reserved := sorted(RESERVED_CLIENT_SETTINGS & self.client.keys()):
            raise ValueError(f"`client` may not set {reserved[0]}: delivery depends on it")

    def signing_key(self) -> bytes | None:
        return (reveal(self.state_secret) or "").encode() or None

    @property
    def servers(self) -> list[str]:
        listed = self.brokers.split(",") if isinstance(self.brokers, str) else self.brokers
        return [server.strip() for server in listed if server.strip()]

    @property
    def alert_topic(self) -> str:
        return self.alerts or f"{self.topic}.alerts"

    @property
    def pages_topic(self) -> str:
        return self.pages or f"{self.topic}.pages"

    @property
    def partition_key(self) -> tuple[str, ...]:
        """The fields by which producers partition the topic."""
        return (self.keyed_by,) if isinstance(self.keyed_by, str) else tuple(self.keyed_by or ())


class MetricsSettings(Struct, forbid_unknown_fields=True, kw_only=True):
    listen: str = "127.0.0.1:9464"  # port 0 picks a free one

    def __post_init__(self) -> None:
        _, colon, port = self.listen.rpartition(":")
        if not (colon and port.isdecimal() and int(port) < 65536):
            raise ValueError(f"`listen` must be HOST:PORT, such as 127.0.0.1:9464: {self.listen!r}")

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]") or "127.0.0.1", int(port)
