"""What passes between the stages of a monitor."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from stream_detect.arrays import Bools, Floats, Ints
from stream_detect.engine.time.clock import Moments
from stream_detect.events.batch import Batch

if TYPE_CHECKING:
    from stream_detect.engine.features.culprits import Breakdown
    from stream_detect.engine.features.ratios import Basis


@dataclass(slots=True)
class Stretch:
    """Consecutive rows of the caller's batch, or one tick of the clock without an event."""

    first: int  # the position of its first row in that batch
    moments: Moments

    def __len__(self) -> int:
        return len(self.moments.clock)

    def part(self, start: int, stop: int) -> "Stretch":
        """By positions in the caller's batch."""
        return Stretch(int(start), self.moments.take(slice(start - self.first, stop - self.first)))

    def positions(self, times: Ints) -> Ints:
        """Where in the batch the clock reached each of these times."""
        return self.first + np.searchsorted(self.moments.clock, times)


@dataclass(slots=True)
class Events:
    """The events of a stretch that passed the monitor's filter."""

    batch: Batch
    moments: Moments
    positions: Ints
    slots: Ints

    def take(self, rows: Ints) -> "Events":
        batch, moments = self.batch.take(rows), self.moments.take(rows)
        return Events(batch, moments, self.positions[rows], self.slots[rows])


@dataclass(slots=True)
class Points:
    """What is scored: events, or closed windows. A window's source is its last event."""

    slots: Ints
    values: Floats  # [points, features]
    times: Ints  # an event's own time, or a window's end
    partitions: Ints
    offsets: Ints
    positions: Ints
    clock: Ints  # stream time at which the point came to be
    heard: Ints
    batch: Batch | None = None  # of events, row for row
    unfinished: bool = False  # windows cut short by the end of a file
    beside_outage: Bools | None = None  # windows in which the whole stream stopped or resumed
    trust: Floats | None = None  # [points, features]: the share of a departure that is believed
    samples: dict[int, "Basis"] = field(default_factory=dict)  # of the features that are ratios
    breakdown: "Breakdown | None" = None  # of windows, by labels that are finer than the key

    def __len__(self) -> int:
        return len(self.slots)
