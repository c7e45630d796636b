"""Quantiles and distinct counts in bounded memory. Both are exact until their row is full."""

import math

import numpy as np

from stream_detect.arrays import Floats, Hashes, Ints
from stream_detect.compiled import helper, kernel

# A histogram keeps sorted buckets, each a value's leading bits. When it is full it drops one more
# bit, which merges neighbours, so it is as fine as the values allow, whatever their scale.
BUCKETS = 128
HISTOGRAM_SHAPE = (2, BUCKETS + 2)  # buckets and counts; each ends in a spare and a header
HEADER = BUCKETS + 1  # the number of buckets, and the number of bits dropped
MAGNITUDE = 2**63 - 1

# A distinct count keeps the smallest hashes. How small they are tells how many there were.
SMALLEST = 256
DISTINCT_SHAPE = (SMALLEST + 2,)  # the hashes, a spare, and their number


@kernel
def add_to_histograms(rows: Ints, values: Floats, histograms: Ints) -> None:
    for event in range(len(rows)):
        if math.isnan(values[event]):
            continue
        buckets, counts = histograms[rows[event], 0], histograms[rows[event], 1]
        bucket = _in_order(int(np.float64(values[event]).view(np.int64))) >> counts[HEADER]
        size = buckets[HEADER]
        at = _place(buckets, size, bucket)
        if at == size or buckets[at] != bucket:
            _insert(buckets, size, at, bucket)
            _insert(counts, size, at, 0)
            buckets[HEADER] += 1
        counts[at] += 1
        while buckets[HEADER] > BUCKETS:
            _coarsen(buckets, counts)


@kernel
def read_quantiles(rows: Ints, quantile: float, histograms: Ints, out: Floats) -> None:
    """Interpolates between ranks, as numpy does."""
    for window in range(len(rows)):
        buckets, counts = histograms[rows[window], 0], histograms[rows[window], 1]
        total = 0
        for at in range(buckets[HEADER]):
            total += counts[at]
        out[window] = math.nan
        if total:
            rank = quantile * (total - 1)
            below = _ranked(buckets, counts, int(rank))
            above = _ranked(buckets, counts, min(int(rank) + 1, total - 1))
            out[window] = below + (above - below) * (rank - int(rank))


@kernel
def add_to_distinct(rows: Ints, hashes: Hashes, sketches: Ints) -> None:
    for event in range(len(rows)):
        kept, value = sketches[rows[event]], int(np.int64(hashes[event] >> np.uint64(1)))
        size = kept[-1]
        if not hashes[event] or (size == SMALLEST and value >= kept[size - 1]):
            continue
        at = _place(kept, size, value)
        if at == size or kept[at] != value:
            _insert(kept, size, at, value)
            kept[-1] = min(size + 1, SMALLEST)


def read_distinct(rows: Ints, sketches: Ints) -> Floats:
    sizes = sketches[rows, -1]
    estimates = (SMALLEST - 1) * float(MAGNITUDE) / np.maximum(sketches[rows, SMALLEST - 1], 1)
    counts: Floats = np.where(sizes < SMALLEST, sizes, np.maximum(estimates.round(), SMALLEST))
    return counts


@helper
def _in_order(bits: int) -> int:
    """Between a float's bits and an integer that sorts as the float does, either way."""
    return bits ^ MAGNITUDE if bits < 0 else bits


@helper
def _place(items: Ints, size: int, item: int) -> int:
    """A binary search without a branch that could be mispredicted."""
    low = 0
    while size > 1:
        half = size >> 1
        low, size = low + half * (items[np.uint64(low + half - 1)] < item), size - half
    return int(low + (size and items[np.uint64(low)] < item))


@helper
def _insert(items: Ints, size: int, at: int, item: int) -> None:
    for later in range(size, at, -1):
        items[np.uint64(later)] = items[np.uint64(later - 1)]
    items[at] = item


@helper
def _coarsen(buckets: Ints, counts: Ints) -> None:
    size = 0
    for at in range(buckets[HEADER]):
        if size and buckets[size - 1] == buckets[at] >> 1:
            counts[size - 1] += counts[at]
        else:
            buckets[size], counts[size] = buckets[at] >> 1, counts[at]
            size += 1
    buckets[HEADER] = size
    counts[HEADER] += 1


@helper
def _ranked(buckets: Ints, counts: Ints, rank: int) -> float:
    """The value of this rank, taking a bucket's values to be evenly spread over it."""
    at = 0
    while rank >= counts[at]:
        rank -= counts[at]
        at += 1
    dropped = counts[HEADER]
    within = int((rank + 0.5) / counts[at] * (1 << dropped))
    return float(np.int64(_in_order((buckets[at] << dropped) + within)).view(np.float64))
