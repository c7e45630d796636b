"""`scan --scores`: every score, as CSV."""

from typing import BinaryIO

import numpy as np
import polars as pl

from stream_detect.api.backtest import Step
from stream_detect.config import Config, Monitor
from stream_detect.engine import Scored
from stream_detect.events.batch import NO_TIME

COLUMNS = {
    "row": pl.Int64,
    "time": pl.Int64,
    "key": pl.String,
    "score": pl.Float64,
    "flagged": pl.Int8,
}
FORMULA = r"^\s*[=+\-@]|^[\t\r]"


class ScoreFile:
    """Each monitor gives a line for each input row, or for each window if it has windows."""

    def __init__(self, config: Config, file: BinaryIO) -> None:
        self._monitors, self._file = config.monitors, file
        file.write(f"monitor,{','.join(COLUMNS)}\n".encode())

    def add(self, step: Step) -> None:
        for monitor in self._monitors:
            _lines(monitor, step).write_csv(
                self._file, include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ"
            )


def _lines(monitor: Monitor, step: Step) -> pl.DataFrame:
    pieces = [_frame(scored) for scored in step.output.scored[monitor.name]]
    lines = pl.concat([pl.DataFrame(schema=COLUMNS), *pieces])
    if not monitor.window_us and len(lines) < len(step.rows):
        rows = pl.DataFrame({"row": np.arange(step.rows.start, step.rows.stop)})
        lines = rows.join(lines, on="row", how="left", maintain_order="left")
    return lines.with_columns(monitor=pl.lit(monitor.name)).select(
        "monitor",
        "row",
        pl.when(pl.col("time") != NO_TIME).then("time").cast(pl.Datetime("us")),
        "key",
        pl.col("score").fill_nan(None),
        pl.col("flagged").fill_null(0),
    )


def _frame(scored: Scored) -> pl.DataFrame:
    slots, positions = np.unique(scored.slots, return_inverse=True)
    names = pl.Series([scored.names[slot] or None for slot in slots.tolist()], dtype=pl.String)
    # A spreadsheet would run a key such as =cmd() as a formula.
    risky = names.str.contains(FORMULA) & ~names.str.contains(r"^-\d+(\.\d+)?$")
    names = ("'" + names).zip_with(risky.fill_null(False), names)
    columns = (scored.offsets, scored.times, names.gather(positions), scored.verdicts.scores)
    return pl.DataFrame(dict(zip(COLUMNS, (*columns, scored.flagged), strict=True))).cast(COLUMNS)  # type: ignore[arg-type]
