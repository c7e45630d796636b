"""A whole configuration."""

from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from stream_detect.config import units
from stream_detect.config.fields import Fields
from stream_detect.config.input import Input
from stream_detect.config.kafka import Kafka, MetricsSettings
from stream_detect.config.monitor import Monitor, check_name
from stream_detect.config.sizes import MOST_FEATURES, default_memory
from stream_detect.config.units import EPOCH_UNITS
from stream_detect.errors import UserError
from stream_detect.wording import suggestion


class Config(Struct, forbid_unknown_fields=True, kw_only=True):
    name: str = "stream-detect"
    time: str | None = None
    time_format: str | None = None  # by default, ISO 8601 or an epoch in the unit its size implies
    lateness: units.Duration = "auto"
    input: Input | None = None
    templates: list[str] = []  # of log lines, in which <*> stands for any one word
    kafka: Kafka | None = None
    metrics: MetricsSettings = field(default_factory=MetricsSettings)
    monitors: list[Monitor]

    def __post_init__(self) -> None:
        units.lateness(self.lateness)
        check_name(self.name)
        if not self.monitors:
            raise UserError("monitors: list at least one")
        names = [monitor.name for monitor in self.monitors]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UserError(f"two monitors are named {repeated[0]!r}; give each its own `name`")
        if self.input and self.input.has_series:
            self.monitors = [
                replace(each, series=["name", "labels"]) if each.series is None else each
                for each in self.monitors
            ]
        kafka = self.kafka
        if kafka and kafka.format != "json" and self.input and self.input.feed != "json":
            raise UserError(f"`feed: {self.input.feed}` is not for `format: {kafka.format}`")
        if kafka and self.has_labels and kafka.pages_topic == kafka.alert_topic:
            raise UserError(f"{kafka.alert_topic} cannot hold alerts and pages; set `kafka.pages`")
        for monitor in self.monitors:
            if (width := len(monitor.measures) + len(monitor.categories)) > MOST_FEATURES:
                raise UserError(
                    f"monitor {monitor.name} has {width:,} features and categories; the limit is "
                    f"{MOST_FEATURES}. Split them among monitors, by what belongs together"
                )
        if self.time_format and self.time is None:
            raise UserError("time_format needs a `time` field")
        if self.time_format and self.time_format not in EPOCH_UNITS and "%" not in self.time_format:
            raise UserError("time_format must be s, ms, us, ns, excel or a pattern like %d/%m/%Y")
        if "%Z" in (self.time_format or ""):
            raise UserError("time_format: a zone's name gives no offset; use %z, or write out UTC")

    def capped(self, monitors: Iterable[Monitor], partitions: int = 1) -> list[Monitor]:
        """Some of its monitors, each with the memory that it has in one of so many partitions."""
        sharing = sum(each.memory is None for each in self.monitors)
        return [
            replace(each, memory=default_memory(sharing, partitions))
            if each.memory is None
            else each
            for each in monitors
        ]

    def chosen_monitors(self, name: str | None) -> list[str]:
        """The names of all monitors, or the one that a user has asked for."""
        names = [monitor.name for monitor in self.monitors]
        if name is not None and name not in names:
            raise UserError(f"there is no monitor {name!r}. {suggestion(name, names)}")
        return names if name is None else [name]

    @property
    def has_labels(self) -> bool:
        """Only then are alerts grouped into pages. Otherwise the pages are the alerts."""
        return any(monitor.label_fields for monitor in self.monitors)

    @property
    def lateness_us(self) -> int | None:
        return units.lateness(self.lateness)

    @property
    def reading(self) -> tuple[object, ...]:
        """How records become events with times. Nothing learned under another reading holds."""
        return self.time, self.time_format, *([self.input.shape()] if self.input else [])

    @property
    def fields(self) -> Fields:
        numbers = _each_once(monitor.numbers for monitor in self.monitors)
        texts = _each_once(monitor.texts for monitor in self.monitors)
        keys = _each_once(monitor.key_fields for monitor in self.monitors)
        needs = [_needed(monitor) for monitor in self.monitors]
        needed = _each_once(needs) if all(needs) else ()
        return Fields(
            numbers, texts, self.time, self.time_format, keys, needed, tuple(self.templates)
        )


def _each_once(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path for group in groups for path in group))


def _needed(monitor: Monitor) -> list[str]:
    """The fields of which an event must have one; none if its mere arrival tells something."""
    counts = any(feature.field is None for feature in monitor.terms)
    if counts or monitor.silence_us or monitor.filter:
        return []
    return [feature.field for feature in monitor.terms if feature.field] + monitor.categories
