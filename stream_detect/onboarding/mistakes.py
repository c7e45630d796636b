"""Monitors that read their fields well, and would still tell nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_detect.config import Config, Monitor
from stream_detect.engine.features.filters import passes
from stream_detect.events.batch import Batch
from stream_detect.events.roles import profiles, words_of
from stream_detect.events.values.texts import is_among
from stream_detect.onboarding.logs import message_field
from stream_detect.onboarding.metrics import NAME_FIELDS, name_and_value

FEW_LINES = 50  # may all differ, and still be all that there are
LOG_POSITIONS = {"lsn", "pos", "ord", "scn", "row", "txId", "xmin", "sequence", "event_serial_no"}


def mistakes(config: Config, sample: list[dict[str, Any]], batch: Batch) -> Iterator[str]:
    paths = {path for event in sample for path in event}
    for monitor in config.monitors:
        own = batch.take(np.flatnonzero(passes(monitor.filter, batch))) if monitor.filter else batch
        for path in (*monitor.key_fields, *monitor.categories):
            if path in paths and _holds_raw_lines(path, own, sample):
                yield f"{monitor.name}: most values of {path} are new. Watch template({path})"
        if config.input and config.input.has_series and _reads_totals(monitor, own):
            yield f"{monitor.name}: the value of a counter only ever rises. Watch rate(value)"
        for path in (feature.field for feature in monitor.terms if feature.field in paths):
            assert path is not None
            if _is_log_position(path, paths):
                yield f"{monitor.name}: {path} is a position in the log; the row is in `after`"
            elif (name := _mixed_names(path, sample)) and not _reads_a_name(monitor):
                yield (
                    f"{monitor.name}: {path} holds several metrics, which would share one model. "
                    f"Add {name} to the key"
                )


def _holds_raw_lines(path: str, own: Batch, sample: list[dict[str, Any]]) -> bool:
    is_wordy = message_field(profiles([{path: event.get(path)} for event in sample]))
    return bool(is_wordy) and len(np.unique(own.texts[path].hashes)) > max(len(own) / 2, FEW_LINES)


def _reads_totals(monitor: Monitor, own: Batch) -> bool:
    is_raw = any((each.function, each.field) == ("value", "value") for each in monitor.measures)
    types = own.texts.get("type") if len(own) else None
    return is_raw and types is not None and bool(is_among(types, "counter").all())


def _reads_a_name(monitor: Monitor) -> bool:
    return any(" ".join(words_of(path)) in NAME_FIELDS for path in monitor.texts)


def _is_log_position(path: str, paths: set[str]) -> bool:
    envelope, found, member = path.rpartition("source.")
    return bool(found) and f"{envelope}op" in paths and member in LOG_POSITIONS


def _mixed_names(path: str, sample: list[dict[str, Any]]) -> str | None:
    """The field that names metrics, if those that have this path are several."""
    events = [event for event in sample if event.get(path) is not None]
    if path.startswith("fields.") and len({str(event.get("name")) for event in events}) > 1:
        return "name"
    pair = name_and_value(events, profiles(events))
    if not pair or pair[1].path != path or " ".join(pair[0].words) not in NAME_FIELDS:
        return None
    # Without labels, `name` may as well be that of a person.
    labelled = any(each.startswith(("labels", "tags")) for each in events[0])
    return pair[0].path if labelled or pair[0].words != ["name"] else None
