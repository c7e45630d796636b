"""The few keys of a monitor that most deserve a look, however many keys there are.

A key takes a seat by outscoring a holder, whose claim fades with time. While seated its value
and normal band are followed, so that a graph shows the anomaly and then the recovery.
"""

from dataclasses import dataclass, replace

import numpy as np

from stream_detect.engine.output import Scored

SEATS = 4
HOLD_SECONDS = 15  # a reading outlives one scrape interval, so a brief spike is seen
CLAIM_HALF_LIFE_SECONDS = 300
CANDIDATES = 32  # the most rows of one batch that are looked at


@dataclass(frozen=True)
class KeyReading:
    """One event of one key. The arrays of the batch are not kept."""

    key: str
    partition: int | str
    slot: int
    score: float
    feature: int | None  # the one most at fault; None if the monitor has only categories
    bands: list[list[float]]  # for each feature: value, expected, low and high


@dataclass(frozen=True)
class Seat:
    reading: KeyReading
    read_at: float
    feature: int | None
    peak: float
    peak_at: float

    def claim(self, now: float) -> float:
        return float(self.peak * 0.5 ** ((now - self.peak_at) / CLAIM_HALF_LIFE_SECONDS))

    def stale(self, now: float) -> bool:
        return now - self.read_at > HOLD_SECONDS


class WorstKeys:
    def __init__(self) -> None:
        self.seats: dict[int, Seat] = {}  # by number, from 1

    def readings(self, partition: int | str, scored: Scored, now: float) -> list[KeyReading]:
        """Pick the rows of a batch that could change the seats. Usually there are none."""
        scores = scored.verdicts.scores
        rows: dict[str, int] = {}
        held = {seat.reading.key: seat for seat in self.seats.values()}
        [challengers] = (scores > self._weakest(now)[1]).nonzero()
        if len(challengers) > 1:
            challengers = challengers[np.argsort(-scores[challengers])[:CANDIDATES]]
        for row in challengers.tolist():
            key = scored.key(row)
            if len(rows) < SEATS and (key not in held or scores[row] > held[key].reading.score):
                rows.setdefault(key, row)
        for key, seat in held.items():
            if seat.stale(now) and seat.reading.partition == partition:
                own = np.flatnonzero((scored.slots == seat.reading.slot) & ~np.isnan(scores))
                if len(own) and scored.key(int(own[-1])) == key:  # slots are reused
                    rows.setdefault(key, int(own[-1]))
        return _read(partition, scored, rows) if rows else []

    def offer(self, reading: KeyReading, now: float) -> None:
        fresh = Seat(reading, now, reading.feature, reading.score, now)
        for number, seat in self.seats.items():
            if seat.reading.key == reading.key:
                if reading.score > seat.claim(now):
                    self.seats[number] = fresh
                elif seat.stale(now) or reading.score > seat.reading.score:
                    self.seats[number] = replace(seat, reading=reading, read_at=now)
                return
        number, claim = self._weakest(now)
        if reading.score > claim:
            self.seats[number] = fresh

    def revoke(self, partition: int | str) -> None:
        self.seats = {n: s for n, s in self.seats.items() if s.reading.partition != partition}

    def _weakest(self, now: float) -> tuple[int, float]:
        """The seat that is easiest to take, and the score that it takes."""
        claims = [
            (number, self.seats[number].claim(now) if number in self.seats else -1.0)
            for number in range(1, SEATS + 1)
        ]
        return min(claims, key=lambda item: item[1])


def _read(partition: int | str, scored: Scored, rows: dict[str, int]) -> list[KeyReading]:
    picked = np.array(list(rows.values()), np.int64)
    values, features = scored.values[picked], scored.values.shape[1]
    bands = np.stack([values, *scored.band(picked)], axis=2)
    with np.errstate(all="ignore"):
        blame = np.abs(values - bands[..., 1]) / scored.verdicts.spread[picked]
    # A detector's own range is drawn to show why a point lies outside it, so it suits no other.
    if len(flagged := np.flatnonzero(scored.flagged[picked])):
        why = scored.verdicts.explain(picked[flagged])
        bands[flagged, :, 1:] = np.stack([why.expected, why.low, why.high], axis=2)
        blame[flagged] = why.blame[:, :features]
    return [
        KeyReading(
            key,
            partition,
            int(scored.slots[row]),
            float(scored.verdicts.scores[row]),
            int(np.nan_to_num(blame[index]).argmax()) if features else None,
            bands[index].tolist(),
        )
        for index, (key, row) in enumerate(rows.items())
    ]
