"""What the notes say of one monitor's keys: how many have which labels, and how often they send."""

from collections import Counter
from itertools import filterfalse, takewhile

import msgspec

from stream_detect.config.units import MINUTE, SECOND
from stream_detect.engine.notes import Census
from stream_detect.pages.symptoms import Labels

SHORTEST_WAIT, LONG_WAIT, LONGEST_WAIT = 2 * SECOND, 30 * SECOND, 5 * MINUTE
SHORT_PATIENCE, LONG_PATIENCE = 5 * MINUTE, 20 * MINUTE

Label = tuple[str, str]
Cell = tuple[Label, ...]  # a set of labels, in order of name


def cell_of(labels: Labels) -> Cell:
    return tuple(sorted(labels.items()))


class Moves(msgspec.Struct):
    """The labels that keys have lately taken in place of others, such as a new version."""

    taken: dict[Label, int] = {}  # and when, the oldest first
    left: dict[Label, None] = {}  # those of the cells that shrank at `time`
    time: int = 0

    def see(self, cell: Cell, growth: int, time: int, memory: int) -> None:
        """A key that moves leaves one cell and enters another at the same time."""
        if time != self.time:
            self.left, self.time = {}, time
            for label in list(takewhile(lambda each: self.taken[each] < time - memory, self.taken)):
                del self.taken[label]
        if growth < 0:
            self.left |= dict.fromkeys(cell)
        elif growth and self.left:
            for label in filterfalse(self.left.__contains__, cell):
                self.taken.pop(label, None)
                self.taken[label] = time


class Roster(msgspec.Struct):
    cells: dict[str, dict[Cell, int]] = {}  # by source, as are the next two
    paces: dict[str, int] = {}
    first_counted: dict[str, int] = {}
    moves: Moves = msgspec.field(default_factory=Moves)

    def forget(self, source: str) -> None:
        for each in (self.cells, self.paces, self.first_counted):
            each.pop(source, None)

    def count(self, source: str, census: Census) -> None:
        self.first_counted.setdefault(source, census.time)
        cells, cell = self.cells.setdefault(source, {}), cell_of(census.labels)
        growth = census.keys - census.joined - cells.get(cell, 0)
        self.moves.see(cell, growth, census.time, self.patience + self.wait)
        cells[cell] = census.keys
        if not census.keys:
            del cells[cell]

    def census(self) -> Counter[Cell]:
        total: Counter[Cell] = Counter()
        for cells in self.cells.values():
            total.update(cells)
        return total

    def canary_label(self, labels: Labels, time: int) -> Labels:
        """One that the key took shortly before this time, and that no other key has."""
        for label in labels.items():
            taken = self.moves.taken.get(label)
            if taken is None or time - taken > self.patience:
                continue
            if sum(keys for cell, keys in self.census().items() if label in cell) == 1:
                return dict([label])
        return {}

    @property
    def pace(self) -> int:
        return max(self.paces.values(), default=LONG_WAIT)

    @property
    def wait(self) -> int:
        """How long an alert waits for company: until each key has had its turn, or two."""
        turns = max(self.pace, min(2 * self.pace, LONG_WAIT))
        return min(max(turns, SHORTEST_WAIT), LONGEST_WAIT)

    @property
    def patience(self) -> int:
        """Incidents that begin further apart than this did not begin together."""
        return max(8 * self.pace, min(60 * self.pace, LONG_PATIENCE), SHORT_PATIENCE)
