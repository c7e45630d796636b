"""Opens groups, adds to them and closes them.

All recent cases are looked at together, those that have been paged too. So a trickle becomes a
group, and a group that spreads beyond its labels is followed by a wider one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import inf

from stream_detect.config import Monitor
from stream_detect.engine.output import Alert
from stream_detect.pages import group_pages
from stream_detect.pages.cases import Case
from stream_detect.pages.memory import Group, Memory
from stream_detect.pages.outbreaks import Concentration, Outbreak
from stream_detect.pages.roster import LONG_WAIT
from stream_detect.pages.scopes import SHARE
from stream_detect.pages.symptoms import FAR_WORSE, Labels, Symptom, severity

SAME_FAULT_WAITS = 3  # within which another symptom in the same scope is the same fault
SCATTER_GROWTH = 4  # beyond which a page about scattered keys would hide a real outage


class Grouping:
    def __init__(self, monitors: Mapping[str, Monitor], memory: Memory) -> None:
        self._monitors, self._memory = monitors, memory

    def absorb(self, case: Case) -> None:
        for group in self._memory.groups.values():
            if self._admits(group, case):
                self._memory.join(group, [case])

    def form(self, now: int) -> list[Alert]:
        """Returns the pages of the new groups."""
        outbreaks = self._outbreaks(now)
        found = [finding for outbreak in outbreaks for finding in outbreak.findings()]
        found.sort(key=lambda finding: -len(finding.cases))
        for group in self._memory.groups.values():
            for finding in _about(group.scope, group.page["labels"], found, outbreaks):
                if self._is_same_fault(group, finding):
                    self._memory.join(group, finding.cases)
        return [
            self._open(lead, _about(lead.scope, lead.labels, found, outbreaks), now)
            for lead in found
            if any(case.held and case.is_ripe(now) for case in lead.cases)
        ]

    def keeps_quiet(self, case: Case) -> bool:
        """Of the members whose fault grows or spreads to another feature, the first speaks for all.

        The others are still counted with those that follow, so many at once form a new group.
        """
        for group in self._memory.groups_of(case, case.signs):
            if severity(case.field) < FAR_WORSE * group.escalated.get(case.symptom, 0) < inf:
                return True
            group.escalated[case.symptom] = severity(case.field)
        return False

    def close_if_over(self, group: Group, now: int) -> Iterator[Alert]:
        """A few members that stay open for another fault, which has its own page, are let go."""
        if group.lapses is not None or 2 * len(group.open) >= group.size:
            return
        incidents = (self._memory.incidents[name] for name in group.open)
        if all(set(each.paged).difference(group.symptoms) for each in incidents):
            del self._memory.groups[group.page["incident"]]
            yield group_pages.resolved(group, now)

    def _admits(self, group: Group, case: Case) -> bool:
        """Fixed labels decide who is paged, so monitors that differ in them stay apart."""
        monitor = self._monitors.get(case.monitor)
        alike = monitor is not None and monitor.fixed_labels == group.fixed_labels
        return alike and group.admits(case)

    def _outbreaks(self, now: int) -> list[Outbreak]:
        recent: defaultdict[tuple[str, Symptom], list[Case]] = defaultdict(list)
        for case in self._memory.cases():
            if case.monitor in self._monitors and self._memory.is_recent(case, now):
                recent[case.monitor, case.symptom].append(case)
        return [
            Outbreak(self._monitors[name], self._memory.rosters[name], cases)
            for (name, _), cases in sorted(recent.items())
            if any(case.held for case in cases)
        ]

    def _is_same_fault(self, group: Group, finding: Concentration) -> bool:
        """Whether it is the group's fault, seen in another feature or by another monitor."""
        wait = max(self._memory.rosters[finding.monitor.name].wait, LONG_WAIT)
        # A slow fault can take much longer to become gross in a second feature.
        develops = not set(finding.signs).isdisjoint(set(group.symptoms) - {finding.subject[1]})
        latest = group.closes if develops else group.joined + SAME_FAULT_WAITS * wait
        return (
            group.fixed_labels == finding.monitor.fixed_labels
            and finding.cases[0].time <= latest
            and not group.is_full
            and all(map(group.covers, finding.cases))
        )

    def _open(self, lead: Concentration, others: list[Concentration], now: int) -> Alert:
        memory, fixed_labels = self._memory, lead.monitor.fixed_labels
        findings = [lead] + [
            each
            for each in others
            if each.subject != lead.subject and each.monitor.fixed_labels == fixed_labels
        ]
        cases = [case for finding in findings for case in finding.cases]
        began = min(case.time for case in cases)
        patience = max(memory.rosters[each.monitor.name].patience for each in findings)
        page = group_pages.opening(findings, now)
        group = Group(page, lead.scope, fixed_labels, lead.signs, began, began, patience)
        if lead.scope and lead.inside.share <= 0.5:
            group.patience *= 2  # it is likely to be still spreading
        if not lead.scope and lead.inside.share < SHARE:
            group.room = SCATTER_GROWTH * len(cases)
        memory.groups[page["incident"]] = group
        memory.join(group, cases)
        rest = (case for case in memory.cases() if not case.grouped and self._admits(group, case))
        memory.join(group, sorted(rest, key=lambda case: case.order))
        return group_pages.firing(group)


def _about(
    scope: Labels, labels: Labels, found: list[Concentration], outbreaks: list[Outbreak]
) -> list[Concentration]:
    """What still waits among the same keys: at most one finding for each monitor and symptom."""
    same = {each.subject: each for each in found if each.is_about(scope, labels)}
    for outbreak in outbreaks:
        if scope and outbreak.subject not in same and (filling := outbreak.filling(scope)):
            same[outbreak.subject] = filling
    return [each for each in same.values() if any(case.held for case in each.cases)]
