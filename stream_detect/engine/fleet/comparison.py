"""How far each key's mean lies from those of its peers."""

from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Bools, Floats, Ints

FEWEST_PEERS = 3
SCATTER_QUANTILE, ITS_DEVIATIONS = 0.75, 1.15  # so that a quarter of a group may depart
DEVIATIONS, DOUBT = 4.0, 20.0  # of the scatter; the second is shared among the other peers
NOISE = 1.5  # deviations of single values, which a departure must exceed too
LEAST_SHARE = 0.15  # of the level; like machines differ by less for no reason worth a page
CHANCE = 3.0  # standard errors of a mean, on top of that
HALFWAY = 0.5  # to the end of the range, from where a key's move away from its usual place counts


class Means(NamedTuple):
    """Those in the same cell are peers."""

    cells: Ints
    values: Floats
    spreads: Floats  # of single values
    counts: Floats


class PeerRanges(NamedTuple):
    departure: Floats  # 1 or -1 at the ends of the group's range; NaN in too small a group
    expected: Floats
    low: Floats
    high: Floats
    is_ratio: Bools
    score: Floats


def compare(given: Means) -> PeerRanges:
    """Where all are positive, they are compared as ratios."""
    cells, means = given.cells, given.values
    counts = np.bincount(cells)
    firsts, peers = (np.cumsum(counts) - counts)[cells], counts[cells]

    def quantile(values: Floats, share: float) -> Floats:
        ranks: Ints = firsts + (share * (peers - 1)).astype(np.int64)
        return values[np.lexsort((values, cells))][ranks]

    with np.errstate(all="ignore"):
        is_ratio = quantile(means, 0) > 0
        places = np.where(is_ratio, np.log(means), means)
        centre = (quantile(places, 0.5) - quantile(-places, 0.5)) / 2
        expected, gaps = np.where(is_ratio, np.exp(centre), centre), places - centre
        scatter = quantile(np.abs(gaps), SCATTER_QUANTILE) / ITS_DEVIATIONS
        spread = quantile(given.spreads, 0.5)
        chance = CHANCE * spread / np.sqrt(given.counts)
        least = np.maximum(NOISE * spread, LEAST_SHARE * np.abs(expected) + chance)
        deviations = DEVIATIONS + DOUBT / (peers - 1)
        reach = np.fmax(deviations * scatter, np.where(is_ratio, np.log1p(least / expected), least))
        low, high = (
            np.where(is_ratio, np.exp(end), end) for end in (centre - reach, centre + reach)
        )
        departure = np.where(peers >= FEWEST_PEERS, gaps / reach, np.nan)
        # About the tail of Student's t.
        score = (peers - 2) / 2 * np.log10(1 + (departure * deviations) ** 2 / (peers - 2))
    return PeerRanges(departure, expected, low, high, is_ratio, score)


def allowing_for(usual: Floats, means: Means, plain: PeerRanges) -> PeerRanges:
    """Compare each key with its usual ratio to its peers too, where that shows more.

    Peers that differ for good make a wide range, yet keep their places in it. So a drift shows
    sooner this way. It counts only if it leads out of the group.
    """
    moved = compare(means._replace(values=means.values / usual))
    moved = moved._replace(
        expected=moved.expected * usual, low=moved.low * usual, high=moved.high * usual
    )
    outward = plain.departure * np.sign(moved.departure)
    shows = plain.is_ratio & (outward >= HALFWAY) & (np.abs(moved.departure) > outward)
    return PeerRanges._make(np.where(shows, *pair) for pair in zip(moved, plain, strict=True))
