"""YAML text to plain data, leaving each unquoted scalar's type for its setting to decide."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from stream_detect.errors import UserError

LARGEST_FILE = 1 << 20
MOST_VALUES = 200_000  # aliases can make a small file unfold without end
VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
TRAILING_SUM = re.compile(r"\bsum\([^()\n]*\)")
SHIELD = str.maketrans("{},", "\ue000\ue001\ue002")
UNSHIELD = {private: plain for plain, private in SHIELD.items()}
YAML_TAG = "tag:yaml.org,2002:"


class Unquoted(str):
    """YAML would make a boolean of the field name `no`, an octal of `010` and text of `1e-4`."""


def read(path: Path, without: tuple[str, ...] = ()) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise UserError("a configuration may be at most 1 MiB")
        return parse(content.decode("utf-8-sig"), without)
    except OSError as error:
        raise UserError(error.strerror) from None
    except UnicodeDecodeError:
        raise UserError("not UTF-8 text; save the file as UTF-8") from None


def parse(text: str, without: tuple[str, ...] = ()) -> Any:
    try:
        root = yaml.compose(_shielded(text), yaml.SafeLoader)
        if isinstance(root, yaml.MappingNode):
            root.value = [(key, value) for key, value in root.value if key.value not in without]
        return None if root is None else _Unfolder().unfold(root)
    except yaml.reader.ReaderError:
        raise UserError("holds a control character; save it as plain UTF-8 text") from None
    except RecursionError:
        raise UserError("nested too deeply, or an alias refers to itself") from None
    except yaml.MarkedYAMLError as error:
        raise UserError(_syntax_message(error)) from None


def _shielded(text: str) -> str:
    """Swap in private characters, or YAML would refuse `[${A}]` and split `[sum(f, 10m)]`."""
    for whole in (VARIABLE, TRAILING_SUM):
        text = whole.sub(lambda found: found[0].translate(SHIELD), text)
    return text


def _syntax_message(error: yaml.MarkedYAMLError) -> str:
    """PyYAML's own message quotes the line, which may hold a password."""
    problem = re.sub(r" '[^'<]{3,}'", "", error.problem or "")
    if "'\\t'" in (error.problem or ""):
        problem = "found a tab; YAML is laid out with spaces"
    elif "cannot start any token" in problem or "alias" in problem:
        problem += "; put the value in quotes"
    line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
    start = f", begun on line {error.context_mark.line + 1}" if error.context_mark else ""
    return f"{line}not valid YAML: {problem}{start}"


def _mistake(node: yaml.Node, message: str) -> UserError:
    return UserError(f"line {node.start_mark.line + 1}: {message}")


class _Unfolder:
    def __init__(self) -> None:
        self._values = 0

    def unfold(self, node: yaml.Node) -> Any:
        self._values += 1
        if self._values > MOST_VALUES:
            raise UserError(f"its aliases unfold to more than {MOST_VALUES:,} values")
        if not node.tag.startswith(YAML_TAG) or node.tag.startswith(f"{YAML_TAG}python"):
            raise _mistake(node, "YAML tags are not supported; quote a value that begins with '!'")
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.unfold(item) for item in node.value]
        return self._mapping(node)

    def _mapping(self, node: yaml.Node) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _mistake(key, "a setting's name must be text")
            if key.tag == f"{YAML_TAG}merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise _mistake(key, "only mappings can be merged with <<")
                    merged = self.unfold(source) | merged
            elif (name := _substituted(key)) in own:
                raise _mistake(key, f"{name!r} is set twice")
            else:
                own[name] = self.unfold(value)
        return merged | own


def _scalar(node: yaml.ScalarNode) -> str | None:
    if node.tag == f"{YAML_TAG}null":
        return None
    return _substituted(node) if node.style else Unquoted(_substituted(node))


def _substituted(node: yaml.ScalarNode) -> str:
    """Fill in variables after parsing, so that no value can change the file's structure."""

    def value(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise _mistake(node, f"the environment variable {name} is not set")
        return os.environ[name]

    return VARIABLE.sub(value, node.value.translate(UNSHIELD))
