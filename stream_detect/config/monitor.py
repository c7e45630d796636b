"""A monitor's settings: the fields are as users write them, the properties as they are meant."""

import re
from dataclasses import asdict
from functools import cached_property
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from stream_detect.config import units
from stream_detect.config.features import Feature, FeatureSettings, parse_feature
from stream_detect.config.filters import Filter, parse_filter
from stream_detect.config.labels import check_names, parse_labels
from stream_detect.config.limits import Limit, parse_limits
from stream_detect.config.mutes import MOST_MUTES, MuteSettings, Recurring, Span, parse_mute
from stream_detect.config.rules import Direction, Rule, parse_change, parse_persistence
from stream_detect.config.sizes import LEAST_BYTES, MONITOR_BYTES
from stream_detect.config.units import Duration
from stream_detect.errors import UserError

AUTO = "auto"
DEFAULT_RESOLVE_AFTER = 20
DEFAULT_EXPIRY = 30 * units.DAY


def check_name(name: str) -> None:
    """The names of monitors and configurations go into topics' names, labels and headers."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name, re.ASCII):
        raise UserError(f"name: {name!r} must be up to 100 letters, digits, '.', '_', '-'")


def _is_auto(setting: object) -> bool:
    return str(setting).strip().lower() == AUTO


class Monitor(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, dict=True):
    """One question asked of a stream. docs/configuration.md describes each setting."""

    name: str = "default"
    key: str | list[str] | None = None
    where: str | None = None
    features: list[str | dict[str, str | FeatureSettings]] | dict[str, str | FeatureSettings] = []
    categories: list[str] = []
    window: Duration | None = None
    season: Duration | None = AUTO
    timezone: str = "UTC"
    detectors: list[str | dict[str, Any]] | None = None
    learn_until: Any = None  # a count, a duration or a time, which YAML may have parsed already

    alpha: float | str = AUTO
    direction: Direction = "both"
    min_change: float | str | None = None
    persistence: int | str | None = None
    emit: Literal["incidents", "events"] = "incidents"
    resolve_after: int = DEFAULT_RESOLVE_AFTER
    silence: Duration | None = None
    include: list[str] = []
    labels: str | list[str] | dict[str, str] = []
    fixed_labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    peers: str | None = None
    series: str | list[str] | None = None
    mutes: list[MuteSettings] = []

    memory: int | str | None = None  # in each partition; by default, a share of the whole topic's
    expire_after: Duration | None = None
    export_keys: bool = False
    export_bands: bool | dict[str, str] = False

    def __post_init__(self) -> None:
        # Reading each property now reports a mistake while the configuration is being loaded.
        for name, member in vars(Monitor).items():
            if isinstance(member, cached_property):
                getattr(self, name)
        check_name(self.name)
        if not (self.measures or self.categories or self.silence_us):
            raise UserError(f"monitor {self.name} needs features, categories, a window or silence")
        if self.window_us and self.categories:
            raise UserError(
                "categories: a window has no single value; use distinct(f) as a feature"
            )
        if self.window_us and self.include:
            raise UserError("include: a window has no single event to copy fields from")
        if self.season_us and not self.measures:
            raise UserError("season: needs at least one feature")
        if self.resolve_after < 1:
            raise UserError("resolve_after must be at least 1")
        check_names("fixed_labels", self.fixed_labels)
        check_names("annotations", self.annotations)
        if both := self.fixed_labels.keys() & self.label_fields.keys():
            raise UserError(f"fixed_labels: {min(both)!r} is among the labels too")
        if self.peers is not None and self.peers not in self.label_fields:
            raise UserError(f"peers: {self.peers!r} must be one of the monitor's labels")
        if self.peers is not None and not (self.key_fields and self.measures):
            raise UserError("peers: needs a key and at least one feature")
        if isinstance(self.export_bands, dict):
            self._check_match("export_bands", self.export_bands, ["key"])
        for mute in self.mutes:
            self._check_match("mutes", mute.match, self.matchable)

    def _check_match(self, setting: str, match: dict[str, str], others: list[str]) -> None:
        known = dict.fromkeys([*self.label_fields, *self.fixed_labels, *others])
        if unknown := match.keys() - known.keys():
            raise UserError(f"{setting}: {min(unknown)!r} is not one of {', '.join(known)}")

    @property
    def matchable(self) -> list[str]:
        """The names by which a mute may pick its keys."""
        field = self.key_fields if len(self.key_fields) == 1 else []
        return [*self.label_fields, *self.fixed_labels, *field, "key", "monitor"]

    @cached_property
    def key_fields(self) -> list[str]:
        return [self.key] if isinstance(self.key, str) else list(self.key or ())

    @cached_property
    def label_fields(self) -> dict[str, str]:
        """By the labels' names."""
        return parse_labels(self.labels)

    @property
    def routing_fields(self) -> list[str]:
        """Events that agree in these must meet in one partition."""
        return self.key_fields if self.peers is None else [self.label_fields[self.peers]]

    @cached_property
    def filter(self) -> Filter | None:
        return None if self.where is None else parse_filter(self.where)

    @cached_property
    def _feature_settings(self) -> dict[str, FeatureSettings]:
        settings: dict[str, FeatureSettings] = {}
        for item in self.features if isinstance(self.features, list) else [self.features]:
            for name, value in ({item: item} if isinstance(item, str) else item).items():
                if name in settings:
                    raise UserError(f"features: {name!r} is listed twice")
                settings[name] = FeatureSettings(value=value) if isinstance(value, str) else value
        return settings or ({"count": FeatureSettings()} if self.window_us else {})

    @cached_property
    def measures(self) -> list[Feature]:
        """The features, parsed."""
        windowed = self.window_us is not None
        return [parse_feature(*item, windowed) for item in self._feature_settings.items()]

    @cached_property
    def terms(self) -> list[Feature]:
        """The parts of its features that read events."""
        return [term for feature in self.measures for term in feature.terms]

    @cached_property
    def series_fields(self) -> list[str]:
        """Those that tell one of a key's counters from the others."""
        if not any(term.function == "rate" for term in self.terms):
            return []
        named = self.label_fields.values() if self.series is None else self.series
        return sorted({*([named] if isinstance(named, str) else named)} - {*self.key_fields})

    @cached_property
    def limits(self) -> list[Limit]:
        return [each for item in self._feature_settings.items() for each in parse_limits(*item)]

    @cached_property
    def planned_mutes(self) -> list[tuple[dict[str, str], Span | Recurring]]:
        if len(self.mutes) > MOST_MUTES:
            raise UserError(f"mutes: at most {MOST_MUTES:,} are allowed")
        return [(mute.match, parse_mute(mute)) for mute in self.mutes]

    @cached_property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.measures]

    @cached_property
    def rules(self) -> list[Rule]:
        """One for each feature."""
        parse_change(self.min_change)
        return [
            Rule(
                own.direction or self.direction,
                *parse_change(self.min_change if own.min_change is None else own.min_change),
                parse_persistence(own.persistence),
            )
            for own in self._feature_settings.values()
        ]

    @cached_property
    def shared_persistence(self) -> tuple[int, int] | None:
        """The n and m that hold for the features and categories that have none of their own."""
        return parse_persistence(self.persistence)

    @cached_property
    def budget(self) -> tuple[float, int] | None:
        """So many false alarms in so many microseconds, if alpha is given that way."""
        return units.budget(str(self.alpha)) if "/" in str(self.alpha) else None

    @cached_property
    def fixed_alpha(self) -> float | None:
        """Alpha as a number; None under a budget, and for `auto`."""
        if self.budget or _is_auto(self.alpha):
            return None
        try:
            if 0 < float(self.alpha) < 1:
                return float(self.alpha)
        except ValueError:
            pass
        raise UserError(
            f"alpha: {self.alpha!r} is not auto, between 0 and 1, or a budget such as 10/day"
        )

    @cached_property
    def window_us(self) -> int | None:
        return None if self.window is None else units.period(self.window, "window")

    @cached_property
    def silence_us(self) -> int | None:
        return None if self.silence is None else units.period(self.silence, "silence")

    @property
    def is_seasonal(self) -> bool:
        return self.season is None or str(self.season).strip().lower() != "none"

    @cached_property
    def season_us(self) -> int | None:
        """The length of a season that the user has named."""
        if not self.is_seasonal or self.season is None or _is_auto(self.season):
            return None
        length = units.period(self.season, "season")
        if length not in (units.DAY, units.WEEK):
            raise UserError(f"season: {self.season!r} must be auto, 1d, 1w or none")
        if self.window_us and (length % self.window_us or length == self.window_us):
            raise UserError(f"season: {self.season} must hold two or more whole windows")
        return length

    @cached_property
    def zone(self) -> ZoneInfo:
        try:
            return ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError(
                f"timezone: {self.timezone!r} is not a zone such as UTC or Europe/Berlin"
            ) from None

    @cached_property
    def learning_limit(self) -> tuple[Literal["count", "duration", "time"], int] | None:
        if self.learn_until is None:
            return None
        text = str(self.learn_until)
        if text.isdecimal() and int(text) > 0:
            return "count", int(text)
        if units.is_duration(text):
            return "duration", units.period(text, "learn_until")
        if (time := units.instant(text)) is None:
            raise UserError(
                f"learn_until: {text!r} is not a number of events, a duration such as 7d, "
                "or a time such as 2027-01-31T00:00:00Z"
            )
        return "time", time

    @cached_property
    def memory_bytes(self) -> int:
        size = MONITOR_BYTES if self.memory is None else units.size(self.memory, "memory")
        if size < LEAST_BYTES:
            raise UserError(f"memory: {self.memory!r} is less than 1MiB; write a size like 512MiB")
        return size

    @cached_property
    def expiry_us(self) -> int | None:
        """How long a key may be idle. It outlasts all that the monitor waits for."""
        periods = [self.window_us, self.season_us, self.silence_us]
        longest = max(each or 0 for each in periods + [each.period for each in self.measures])
        if self.expire_after == "never":
            return None
        if self.expire_after is None:
            return max(DEFAULT_EXPIRY, 4 * longest)
        length = units.period(self.expire_after, "expire_after")
        if length <= longest:
            raise UserError(
                f"expire_after must be longer than {units.spell_duration(longest)}, "
                "the monitor's longest window, season, silence or trailing period"
            )
        return length

    @cached_property
    def needs_time(self) -> str | None:
        """The first setting that means nothing without event times, if any."""
        limit = self.learning_limit
        settings = {
            "window": self.window_us,
            "season": self.season_us,
            "silence": self.silence_us,
            "a budget for alpha": self.budget,
            "peers": self.peers,
            "mutes": self.mutes,
            "a limit's `for` or `within`": any(each.lasting or each.within for each in self.limits),
            "learn_until": limit and limit[0] != "count",
            **{f"the feature {each.name}": each.function != "value" for each in self.measures},
        }
        return next((name for name, used in settings.items() if used), None)

    @property
    def _filters(self) -> list[Filter]:
        return [each for each in (self.filter, *(f.where for f in self.measures)) if each]

    @property
    def numbers(self) -> tuple[str, ...]:
        """The field paths wanted as numbers."""
        paths = [f.field for f in self.terms if f.field and not f.reads_text]
        return tuple(dict.fromkeys(paths + [p for each in self._filters for p in each.numbers]))

    @property
    def texts(self) -> tuple[str, ...]:
        """The field paths wanted as text."""
        paths = [*self.key_fields, *self.categories, *self.include, *self.label_fields.values()]
        paths += [f.field for f in self.terms if f.field and f.reads_text]
        paths += self.series_fields
        return tuple(dict.fromkeys(paths + [p for each in self._filters for p in each.texts]))

    def model_settings(self) -> dict[str, Any]:
        """All that shapes learned state, as JSON data. If it changes, the monitor must relearn."""
        settings = {
            "key": self.key_fields,
            "where": self.filter,
            "features": [asdict(feature) | {"name": None} for feature in self.measures],
            "categories": self.categories,
            "window": self.window_us,
            "series": self.series,
        }
        return dict(msgspec.json.decode(msgspec.json.encode(settings)))
