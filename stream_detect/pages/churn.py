"""Tells a key that was replaced from one that was lost. Each new key stands in for one old one.

A key's group is that of its `peers` label, or else of its first. Its replacement is of the same
group, and may differ in the other labels. Without `peers` the first label may be a version, so a
value that the fleet has not had before can stand in too, if all the other labels agree.
"""

import msgspec

from stream_detect.config import Monitor
from stream_detect.config.units import MINUTE
from stream_detect.engine.notes import Census
from stream_detect.engine.output import Alert
from stream_detect.pages.cases import Case
from stream_detect.pages.roster import Roster
from stream_detect.pages.symptoms import Labels

OVERLAP = 5 * MINUTE  # for which a replacement may run beside the key that it replaces
MOST_COMPARED = 100  # of a group's arrivals, with each silent key


class Arrival(msgspec.Struct, array_like=True):
    time: int
    labels: Labels
    keys: int  # that have not yet stood in for another


class Churn(msgspec.Struct):
    arrivals: dict[str, list[Arrival]] = {}  # by group, the oldest first
    born: dict[str, int] = {}  # when each group was first counted
    swept: int | None = None
    first_hidden: str | None = None  # the earliest `last_seen` of a key that was replaced

    def count(self, monitor: Monitor, roster: Roster, source: str, census: Census) -> None:
        if not monitor.silence_us:
            return
        self._sweep(monitor, roster, census.time)
        group = _group(monitor, census.labels)
        # All keys are new to a monitor that has just begun.
        founding = census.time <= roster.first_counted[source] + _overlap(monitor, roster)
        self.born.setdefault(group, roster.first_counted[source] if founding else census.time)
        if census.joined and not founding:
            arrival = Arrival(census.time, census.labels, census.joined)
            self.arrivals.setdefault(group, []).append(arrival)

    def replaced(self, monitor: Monitor, roster: Roster, silent: list[Case]) -> list[Case]:
        """Exact matches go first, so that the key which is left over is the one that was lost."""
        found: dict[str, Case] = {}
        for differences in range(len(monitor.label_fields) + 1):
            for case in silent:
                if case.incident not in found and self._claim(monitor, roster, case, differences):
                    found[case.incident] = case
                    last_seen = case.held[0]["last_seen"]
                    self.first_hidden = min(self.first_hidden or last_seen, last_seen)
        return list(found.values())

    def may_have_hidden(self, resolved: Alert) -> bool:
        """Replaced keys are too many to remember until they expire."""
        if resolved["kind"] != "silence" or self.first_hidden is None:
            return False
        return bool(resolved["last_seen"] >= self.first_hidden)

    def _claim(self, monitor: Monitor, roster: Roster, case: Case, differences: int) -> bool:
        since = case.time - (monitor.silence_us or 0) - _overlap(monitor, roster)
        groups = [_group(monitor, case.labels)]
        if differences == 1 and monitor.peers is None:
            since_start = max(since, min(roster.first_counted.values(), default=since) + 1)
            groups += [each for each in self.arrivals if self.born[each] >= since_start]
        for group in groups[:MOST_COMPARED]:
            arrivals = self.arrivals.get(group, [])
            while arrivals and arrivals[0].time < since:
                del arrivals[0]
            for at, arrival in enumerate(arrivals[:MOST_COMPARED]):
                if sum(case.labels.get(n) != v for n, v in arrival.labels.items()) <= differences:
                    arrival.keys -= 1
                    if not arrival.keys:
                        del arrivals[at]
                    return True
        return False

    def _sweep(self, monitor: Monitor, roster: Roster, now: int) -> None:
        memory = (monitor.silence_us or 0) + _overlap(monitor, roster) + roster.wait
        if self.swept is not None and abs(now - self.swept) < memory:
            return
        self.swept = now
        recent = {
            group: [each for each in arrivals if each.time >= now - memory]
            for group, arrivals in self.arrivals.items()
        }
        self.arrivals = {group: arrivals for group, arrivals in recent.items() if arrivals}
        alive = {_group(monitor, dict(cell)) for cell in roster.census()} | self.arrivals.keys()
        self.born = {group: time for group, time in self.born.items() if group in alive}


def _group(monitor: Monitor, labels: Labels) -> str:
    return labels.get(monitor.peers or next(iter(monitor.label_fields)), "")


def _overlap(monitor: Monitor, roster: Roster) -> int:
    return max(min(OVERLAP, monitor.silence_us or 0), 2 * roster.pace)
