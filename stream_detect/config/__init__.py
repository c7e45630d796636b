"""Typed settings, validated once."""

from stream_detect.config.fields import Fields
from stream_detect.config.load import load, parse
from stream_detect.config.monitor import Monitor
from stream_detect.config.settings import Config

__all__ = ["Config", "Fields", "Monitor", "load", "parse"]
