"""Streaming anomaly detection for Kafka."""

from typing import TYPE_CHECKING, Any

from stream_detect.errors import UserError

if TYPE_CHECKING:
    from stream_detect.api import Result, scan

__all__ = ["Result", "UserError", "scan"]


def __getattr__(name: str) -> Any:
    """numpy and numba are imported on first use, which keeps `--help` quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stream_detect import api

    return getattr(api, name)
