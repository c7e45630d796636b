"""Times written in a pattern that the user gives, such as `%d/%m/%Y %H:%M`."""

import polars as pl

from stream_detect.arrays import Ints
from stream_detect.errors import UserError
from stream_detect.events.batch import NO_TIME, Texts
from stream_detect.events.scalars import EARLIEST, LATEST


def parse_times(texts: Texts, pattern: str) -> Ints:
    spans = pl.DataFrame({"start": texts.starts, "length": texts.ends - texts.starts})
    text = pl.lit(texts.data.tobytes()).bin.slice(pl.col("start"), pl.col("length")).cast(pl.String)
    # What Python calls .%f, polars calls %.f.
    time = text.str.to_datetime(pattern.replace(".%f", "%.f"), time_unit="us", strict=False)
    try:
        times = spans.select(time.dt.epoch("us").fill_null(NO_TIME)).to_series()
    except pl.exceptions.PolarsError as error:
        raise UserError(f"time_format {pattern!r}: {str(error).splitlines()[0]}") from None
    micros = times.to_numpy(writable=True)[: len(spans)]
    micros[(micros < EARLIEST) | (micros > LATEST)] = NO_TIME
    return micros
