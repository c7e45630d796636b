"""Users' labels beside those that are set here, so that neither is lost."""

from collections.abc import Mapping
from typing import TypeVar

Value = TypeVar("Value")


def beside(own: Mapping[str, Value], users: Mapping[str, Value]) -> dict[str, Value]:
    """A user's name that is taken gets the prefix `exported_`, as it would in Prometheus."""
    merged = {**users, **own}
    for name in sorted(users.keys() & own.keys()):
        free = name
        while free in merged:
            free = f"exported_{free}"
        merged[free] = users[name]
    return merged
