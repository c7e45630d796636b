"""The configuration of a scan: a file if there is one, then the user's settings, then guesses."""

import logging
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import msgspec

from stream_detect.config import Config, Monitor, load, parse
from stream_detect.errors import UserError
from stream_detect.events.files import open_file
from stream_detect.events.roles import as_feature, profiles, require_header
from stream_detect.events.source import Source
from stream_detect.wording import listing, suggestion

log = logging.getLogger(__name__)

ConfigSource = str | os.PathLike[str] | Config | Mapping[str, Any] | None
SHARED = ("time", "time_format", "lateness")
WATCHED = {"features", "categories", "window", "silence"}  # a monitor needs one of these


def opened(source: Any, decimal: str | None) -> AbstractContextManager[Source]:
    if decimal not in (None, ".", ","):
        raise UserError("decimal must be '.' or ','")
    if isinstance(source, str | os.PathLike):
        return open_file(source, decimal)
    from stream_detect.events.frames import Frame  # polars is slow to import

    return nullcontext(Frame(source))


def configure(
    source: Source | None, config: ConfigSource, settings: Mapping[str, Any], label: str | None
) -> Config:
    own = {name: value for name, value in settings.items() if value is not None}
    known = (*Monitor.__struct_fields__, *SHARED, "monitor")
    if unknown := [name for name in settings if name not in known]:
        raise UserError(f"unknown setting {unknown[0]!r}. {suggestion(unknown[0], known)}")
    if config is None and "monitor" in own:
        raise UserError("monitor picks one from a configuration, and none was given")
    plain = {"monitors": [{}]} if config is None else _plain(config, own.pop("monitor", None))
    plain |= {name: own.pop(name) for name in SHARED if name in own}
    if source and config is None and not own.keys() & WATCHED:
        key = own.get("key", [])
        taken = [plain.get("time"), label, *([key] if isinstance(key, str | int) else key)]
        own["features"] = _numeric_fields(source, [str(each) for each in taken if each is not None])
    plain["monitors"] = [monitor | own for monitor in plain["monitors"]]
    try:
        parsed = parse(plain)
    except UserError as error:
        raise UserError(str(error).removeprefix("monitors[0]").lstrip(".: ")) from None
    for monitor in parsed.monitors:
        if label in {*monitor.numbers, *monitor.texts} - set(monitor.include):
            raise UserError(f"the label {label!r} cannot also be a feature, category or key")
    return parsed


def _plain(config: ConfigSource, chosen: str | None) -> dict[str, Any]:
    if isinstance(config, str | os.PathLike):
        config = load(config, without=("kafka", "metrics"))
    elif not isinstance(config, Config):
        config = parse(config)
    plain: dict[str, Any] = msgspec.to_builtins(config, enc_hook=str)  # such as a Timestamp
    names = config.chosen_monitors(chosen)
    plain["monitors"] = [each for each in plain["monitors"] if each["name"] in names]
    return plain


def _numeric_fields(source: Source, taken: list[str]) -> list[Any]:
    if lacking := source.lacking(taken):
        raise UserError(source.no_such_field(lacking[0]))
    used = {path.casefold() for path in taken}
    found = [each for each in profiles(source.sample()) if each.path.casefold() not in used]
    if not source.sample():
        raise UserError(f"{source.name} has no rows that can be read")
    names = source.paths()
    features = [each.path for each in found if each.role == "number"]
    require_header(source.name, names, source.sample())
    if not features:
        raise UserError(
            f"{source.name} has no numeric field to score; name features or categories, or let "
            f"`stream-detect init` draft a configuration. Its fields are: {listing(names)}"
        )
    others = [
        f"{each.path or '(unnamed)'} ({each.role})" for each in found if each.role != "number"
    ]
    left_out = f". Left out: {listing(others)}" if others else ""
    log.info("Features: %s%s", listing(features), left_out)
    return [as_feature(path) for path in features]
