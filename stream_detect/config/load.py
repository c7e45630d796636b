"""A file or plain data to a validated configuration, with messages that say what to mend."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from stream_detect.config import document
from stream_detect.config.monitor import Monitor
from stream_detect.config.settings import Config
from stream_detect.errors import UserError
from stream_detect.wording import suggestion

INTEGER = re.compile(r"[-+]?\d[\d_]{0,30}(?<!_)", re.ASCII)
DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
BOOLEANS = {"true": True, "false": False}
SWITCHES = BOOLEANS | {"yes": True, "no": False, "on": True, "off": False}
NUMBER_TYPES = {inspect.AnyType, inspect.IntType, inspect.FloatType}
TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}


def load(path: str | os.PathLike[str], without: tuple[str, ...] = ()) -> Config:
    """The sections named in `without` are skipped, so their variables need not be set."""
    try:
        return parse(document.read(Path(path), without))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse(settings: Any) -> Config:
    if not isinstance(settings, dict):
        raise UserError("a configuration is a mapping of settings, with a list of `monitors`")
    try:
        return msgspec.convert(_fit(settings, inspect.type_info(Config), ""), Config, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(_reworded(str(error))) from None


def split_names(text: str) -> list[str]:
    """The names in `a, b`. The comma of `sum(amount, 10m)` separates nothing."""
    return [name for part in re.split(r",(?![^(]*\))", text) if (name := part.strip())]


def _fit(value: Any, expected: inspect.Type, place: str) -> Any:
    """Give unquoted values the type that their setting takes, and refuse unknown settings."""
    options = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
    kinds: dict[type, Any] = {type(option): option for option in options}
    if hasattr(value, "tolist"):  # from numpy or pandas
        value = value.tolist()
    if isinstance(value, dict) and inspect.StructType in kinds:
        return _fit_settings(value, kinds[inspect.StructType], place)
    if isinstance(value, dict):
        inner = getattr(kinds.get(inspect.DictType), "value_type", inspect.AnyType())
        return {str(name): _fit(item, inner, f"{place}.{name}") for name, item in value.items()}
    if isinstance(value, list | tuple):
        inner = getattr(kinds.get(inspect.ListType), "item_type", inspect.AnyType())
        return [_fit(item, inner, f"{place}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, str):
        return _fit_text(value, kinds)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    only_text = inspect.StrType in kinds and not kinds.keys() & NUMBER_TYPES
    return str(value) if only_text and type(value) is int else value  # a column named 0


def _fit_text(text: str, kinds: dict[type, Any]) -> Any:
    if inspect.ListType in kinds and inspect.StrType not in kinds:
        return split_names(text)  # `features: cpu, memory`
    if inspect.LiteralType in kinds:
        spellings = {str(each).lower(): each for each in kinds[inspect.LiteralType].values}
        return spellings.get(text.lower(), str(text))
    if inspect.BoolType in kinds:
        return SWITCHES.get(text.lower(), str(text))
    if not (isinstance(text, document.Unquoted) and kinds.keys() & NUMBER_TYPES):
        return str(text)
    if INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text) if DECIMAL.fullmatch(text) else BOOLEANS.get(text.lower(), str(text))


def _fit_settings(given: dict[Any, Any], struct: inspect.StructType, place: str) -> dict[str, Any]:
    known = {field.encode_name: field.type for field in struct.fields}
    fitted = {}
    for name, value in given.items():
        inside = f"{place}.{name}".lstrip(".")
        if name not in known and not str(name).startswith("x-"):  # x-... holds YAML anchors
            raise _unknown(str(name), list(known), place)
        if name in known and value is not None:
            fitted[str(name)] = _fit(value, known[name], inside)
            _check_choice(fitted[name], known[name], inside)
    return fitted


def _check_choice(value: Any, expected: inspect.Type, place: str) -> None:
    for option in getattr(expected, "types", (expected,)):
        if isinstance(option, inspect.LiteralType) and value not in option.values:
            raise UserError(f"{place}: must be one of {', '.join(map(str, option.values))}")


def _unknown(name: str, known: list[str], place: str) -> UserError:
    where = f"{place}: " if place else ""
    # What follows the name in `password:hunter2` is a value, and is never shown.
    stem, *rest = re.split(r"[:=\s]", name, maxsplit=1)
    if rest:
        return UserError(f"{where}write a colon and a space after {stem!r}")
    if not place and name in Monitor.__struct_fields__:
        return UserError(f"{name!r} is a setting of a monitor; put it in an item of `monitors`")
    if place and name in Config.__struct_fields__:
        return UserError(f"{where}{name!r} belongs at the top level")
    return UserError(f"{where}unknown setting {name!r}. {suggestion(name, known)}")


def _reworded(message: str) -> str:
    problem, _, place = message.partition(" - at `$.")
    if types := re.fullmatch(r"Expected `(.+)`, got `(\w+)`", problem):
        wanted = [TYPE_WORDS.get(each, each) for each in types[1].split(" | ") if each != "null"]
        problem = f"expected {' or '.join(wanted)}, found {TYPE_WORDS.get(types[2], types[2])}"
    problem = re.sub(r"Object missing required field (`.*`)", r"\1 is missing", problem)
    return f"{place.rstrip('`')}: {problem}" if place else problem
