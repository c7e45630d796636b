"""Follows the wanted paths down a schema."""

from collections.abc import Sequence

Wanted = dict[str, int]  # columns by what is left of their path; "" is the value at hand


def wanted_of(paths: Sequence[str | None]) -> Wanted:
    return {path: column for column, path in enumerate(paths) if path is not None}


def beneath(wanted: Wanted, name: str) -> Wanted:
    return {
        path[len(name) + 1 :]: column
        for path, column in wanted.items()
        if path == name or path.startswith(f"{name}.")
    }


def map_keys(wanted: Wanted, nested: bool) -> list[str]:
    """The entries to look for. If a map's values have no members, a dot is part of the key."""
    return list(dict.fromkeys(path.split(".")[0] if nested else path for path in wanted if path))
