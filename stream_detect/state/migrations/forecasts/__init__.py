"""Scoring came to rest on one forecast, one gate, one combiner and one histogram."""

from typing import Any

import msgspec
import numpy as np

from stream_detect.state.migrations.base import Settings
from stream_detect.state.migrations.forecasts import baselines, records, scales, seasons
from stream_detect.state.migrations.forecasts.records import DAY, EARLY
from stream_detect.state.tables import Table, Tables

DROPPED = {
    "keys": ["age", "model", "habits", "peak", "season_trial"],
    "models": ["key_histogram"],
    "shared": [
        *("raw_histograms", "kind_totals", "final_histograms", "sequence_histograms"),
        *("band_debts", "crowds", "head_start", "rate"),
    ],
}
HEARD, GAP, FLAGGED, QUIET, LAST_FLAGGED = range(5)  # of a key's incident
MASK_BITS = 63
LEDGER_DAYS, BARS = 7, 3


def convert(tables: Tables, settings: Settings) -> Tables:
    keys, models, shared = tables["keys"], tables["models"], tables["shared"]
    if "baseline" in keys.arrays:  # a monitor of silence alone scores nothing
        _add_histories(keys, shared)
        old = baselines.convert(keys)
        seasons.convert(tables, settings, old)
        baselines.add_models(tables, settings, old)
        baselines.convert_population(tables, settings)
        scales.add_scales(tables, settings)
        scales.add_calibration(keys, shared)
        _convert_incidents(keys, settings)
        _add_budget(keys, shared)
    for table, names in DROPPED.items():
        for name in names:
            tables[table].arrays.pop(name, None)
    for name in list(models.arrays):
        if name.startswith("Level{"):
            del models.arrays[name]
        elif settings.season and name.startswith(("Novelty{", "Shape{")):
            models[name][...] = 0  # they knew residuals, and now get the values themselves
    return tables


def _add_histories(keys: Table, shared: Table) -> None:
    keys.declare("history", (), records.HISTORY)
    history, events, began = keys["history"], keys["age"], shared["progress"][0, 1]
    heard, gap = keys["incident"][:, HEARD], keys["incident"][:, GAP]
    history["events"], history["model"] = events, keys["model"]
    history["heard"] = np.where(events > 0, heard + EARLY, 0)
    history["age"] = events / records.UNTIMED_DAY
    if began:
        history["age"] = np.minimum(events * (gap / DAY), np.maximum(heard - began, 0) / DAY)
        history["bins"] = np.minimum(events, history["age"] * records.DAY_BINS)
    history["gap"] = history["age"] / np.maximum(events, 1)


def _convert_incidents(keys: Table, settings: Settings) -> None:
    old = keys.arrays.pop("incident")
    keys.declare("incident", (), records.INCIDENT)
    new, names = keys["incident"], _feature_names(settings.written["features"])
    new["heard"], new["gap"], new["flagged"] = old[:, HEARD], old[:, GAP], old[:, FLAGGED]
    new["quiet"], new["last_flagged"] = old[:, QUIET], old[:, LAST_FLAGGED]
    new["peak"] = keys["peak"]
    for slot, packed in keys.objects["incident"].items():
        blamed = {field["name"] for field in msgspec.msgpack.decode(packed)[1]["fields"]}
        bits = {1 << at % MASK_BITS for at, name in enumerate(names) if name in blamed}
        # How bad it has been is not known in today's terms, so more of the same is never worse.
        new["suspects"][slot] = sum(bits)
        new["evidence"][slot] = new["told"][slot] = np.inf


def _feature_names(features: Any) -> list[str]:
    items = features if isinstance(features, list) else [features]
    names = [name for item in items for name in ([item] if isinstance(item, str) else item)]
    return names or ["count"]


def _add_budget(keys: Table, shared: Table) -> None:
    """It knows how fast points come. Its bars are set after two days, as in a new monitor."""
    keys.declare("episodes", (BARS,), records.EPISODE)
    shared.declare("ledger", (), records.LEDGER)
    shared.declare("bars", (BARS,))
    shared.declare("peaks", (BARS, LEDGER_DAYS + 1, scales.BINS), np.float32)
    (points, began), now = shared["progress"][0], keys["incident"]["heard"].max(initial=0)
    days = (now - began) / DAY if began else points / records.UNTIMED_DAY
    if days > 0:
        ledger, span = shared["ledger"], min(days, LEDGER_DAYS)
        ledger["points"], ledger["span"], ledger["clock"] = points * span / days, span, now + EARLY
