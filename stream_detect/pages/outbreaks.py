"""Which cases belong together: those of one monitor with one symptom, within one scope."""

from collections import Counter, defaultdict
from typing import NamedTuple

from stream_detect.config import Monitor
from stream_detect.pages.cases import Case
from stream_detect.pages.roster import Cell, Roster, cell_of
from stream_detect.pages.scopes import CONTRAST, Count, Scope, find_scopes, tally, total, within
from stream_detect.pages.symptoms import Labels, Symptom, includes


class Concentration(NamedTuple):
    monitor: Monitor
    scope: Labels
    labels: Labels  # all that its cases share
    cases: list[Case]
    inside: Count
    outside: Count

    @property
    def subject(self) -> tuple[str, Symptom]:
        return self.monitor.name, self.cases[0].symptom

    @property
    def signs(self) -> list[Symptom]:
        """What most of its alerts name is part of the fault, even where it is slight."""
        counts = Counter(sign for case in self.cases for sign in case.signs)
        return [sign for sign, count in counts.items() if 2 * count > len(self.cases)]

    def is_about(self, scope: Labels, labels: Labels) -> bool:
        """Whether both name the same keys, if perhaps by labels that go together."""
        return includes(labels, self.scope) and includes(self.labels, scope)


class Outbreak:
    """The cases of one symptom in one monitor that began together."""

    def __init__(self, monitor: Monitor, roster: Roster, cases: list[Case]) -> None:
        self.monitor, self.cases, self._roster = monitor, cases, roster
        census = roster.census()
        self.subject = monitor.name, cases[0].symptom
        # Only a label that cases share can name them. Without the rest, the census is far smaller.
        held = Counter(label for case in cases for label in case.labels.items())
        shared = {label for label, count in held.items() if count >= min(2, len(cases))}
        self._census: Counter[Cell] = Counter()
        for cell, keys in census.items():
            self._census[tuple(filter(shared.__contains__, cell))] += keys
        # A label that the census leaves out keeps changing, so it says nothing about a key.
        names = (
            {name for cell in self._census for name, _ in cell} if census else monitor.label_fields
        )
        shared = {label for label in shared if label[0] in names}
        self._cells: defaultdict[Cell, list[Case]] = defaultdict(list)
        for case in cases:
            self._cells[tuple(sorted(shared & case.labels.items()))].append(case)
        self._hits = Counter(
            {cell: len({case.key for case in own}) for cell, own in self._cells.items()}
        )

    def findings(self) -> list[Concentration]:
        if len({case.key for case in self.cases}) < 2:
            return self._canary()
        scopes = find_scopes(self._hits, self._census, list(self.monitor.label_fields))
        return [self._finding(scope) for scope in scopes]

    def filling(self, labels: Labels) -> Concentration | None:
        """Its cases in a scope, if they are most of the monitor's keys there, even one of one."""
        if 2 * sum(includes(case.labels, labels) for case in self.cases) <= len(self.cases):
            return None
        cells = tally(self._hits, self._census)
        chosen = within(cells, cell_of(labels))
        inside = total(chosen)
        outside = total(cells).without(inside)
        if inside.share <= 0.5 or inside.share < CONTRAST * outside.share:
            return None
        return self._finding(Scope(labels, set(chosen), inside, outside))

    def _canary(self) -> list[Concentration]:
        """A key that fails just as it alone takes a new label stands for that label."""
        case = min(self.cases, key=lambda case: case.order)
        label = self._roster.canary_label(case.labels, case.time)
        others = Count(0, self._census.total() - 1)
        if not (label and others.keys):
            return []
        return [self._finding(Scope(label, set(self._cells), Count(1, 1), others))]

    def _finding(self, scope: Scope) -> Concentration:
        cases = [case for cell, own in self._cells.items() if cell in scope.cells for case in own]
        cases.sort(key=lambda case: case.order)
        labels = shared_labels(cases)
        return Concentration(self.monitor, scope.labels, labels, cases, scope.inside, scope.outside)


def shared_labels(cases: list[Case]) -> Labels:
    return {
        name: value
        for name, value in cases[0].labels.items()
        if all(case.labels.get(name) == value for case in cases)
    }
