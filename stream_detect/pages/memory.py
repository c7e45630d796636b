"""What the pager remembers: the incidents that are open, and the groups that they form."""

from collections.abc import Sequence

import msgspec

from stream_detect.engine.output import Alert
from stream_detect.pages.cases import Case
from stream_detect.pages.churn import Churn
from stream_detect.pages.roster import Roster
from stream_detect.pages.symptoms import Labels, Symptom, fits

LONGEST_TRICKLE = 12  # in patiences; a noisy monitor must not feed one group for ever
MOST_LISTED = 20  # members in a page


class Incident(msgspec.Struct, array_like=True):
    cases: list[Case] = []
    page: Alert | None = None  # its own
    paged: list[Symptom] = []  # what that is for
    groups: list[str] = []
    ended: Alert | None = None  # held until none of its cases waits, and its sequels have ended
    sequels: list[str] = []  # the key's later incidents that its page stands for
    sequel_of: list[str] = []


class Group(msgspec.Struct):
    page: Alert  # as it fired
    scope: Labels
    fixed_labels: Labels
    symptoms: list[Symptom]
    began: int
    joined: int  # when the last key did
    patience: int
    keys: dict[str, dict[str, None]] = {}  # by monitor
    listed: list[dict[str, str]] = []
    open: dict[str, None] = {}  # incidents
    reasons: dict[str, int] = {}  # why the others ended
    last_shown: str = ""
    peak: float | None = None
    escalated: dict[Symptom, float] = {}  # the severity with which a member has paged again
    room: int | None = None  # for members, if it is limited
    lapses: int | None = None  # when the members that never resolve count as over

    @property
    def size(self) -> int:
        return sum(map(len, self.keys.values()))

    @property
    def closes(self) -> int:
        """After this it takes no latecomer."""
        return min(self.joined + self.patience, self.began + LONGEST_TRICKLE * self.patience)

    @property
    def is_full(self) -> bool:
        return self.room is not None and self.size >= self.room

    def has(self, case: Case) -> bool:
        return case.key in self.keys.get(case.monitor, ())

    def covers(self, case: Case) -> bool:
        return fits(case.labels, self.scope, self.page["labels"])

    def admits(self, case: Case) -> bool:
        """Whether it is a latecomer, or a further event of a member."""
        if case.symptom not in self.symptoms or not self.covers(case):
            return False
        if not case.resolves and self.lapses is not None and self.has(case):
            return True
        return not self.is_full and self.began - self.patience <= case.time <= self.closes

    def add(self, case: Case) -> None:
        if not self.has(case):
            self.keys.setdefault(case.monitor, {})[case.key] = None
            self.joined = max(self.joined, case.time)
            if len(self.listed) < MOST_LISTED:
                member = {"monitor": case.monitor, "key": case.key, "incident": case.incident}
                self.listed.append(member)
        if case.symptom not in self.symptoms:
            self.symptoms.append(case.symptom)
        if case.score is not None:
            self.peak = max(self.peak or 0, case.score)
        self.last_shown = max(self.last_shown, case.shown)
        if case.resolves:
            self.open[case.incident] = None
        else:
            self.lapses = max(self.lapses or case.time, case.time + self.patience)

    def leave(self, incident: str, reason: str) -> None:
        del self.open[incident]
        self.reasons[reason] = self.reasons.get(reason, 0) + 1


class Memory(msgspec.Struct):
    rosters: dict[str, Roster] = {}  # by monitor
    churn: dict[str, Churn] = {}
    incidents: dict[str, Incident] = {}
    groups: dict[str, Group] = {}
    due: int | None = None  # when the first wait ends

    def cases(self) -> list[Case]:
        return [case for incident in self.incidents.values() for case in incident.cases]

    def groups_of(self, case: Case, signs: Sequence[Symptom] = ()) -> list[Group]:
        """The open groups that its incident is in, and that have its symptom or one of these."""
        groups = map(self.groups.get, self.incidents[case.incident].groups)
        wanted = {case.symptom, *signs}
        return [group for group in groups if group and not wanted.isdisjoint(group.symptoms)]

    def is_recent(self, case: Case, now: int) -> bool:
        roster = self.rosters.get(case.monitor)
        if case.held or (roster is not None and now - case.time <= roster.patience):
            return True
        return any(now <= group.closes for group in self.groups_of(case))

    def join(self, group: Group, cases: list[Case]) -> None:
        for case in cases:
            group.add(case)
            case.grouped, case.held = True, []
            groups = self.incidents[case.incident].groups
            if group.page["incident"] not in groups:
                groups.append(group.page["incident"])
