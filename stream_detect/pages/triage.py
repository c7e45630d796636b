"""Decides what becomes of each alert: a page of its own, a part of a group's page, or nothing.

A new case joins an open group at once, or else waits for company. If its wait ends and no group
has formed, its alerts are its pages.
"""

from collections.abc import Sequence

from stream_detect.config import Monitor
from stream_detect.engine.alerting.alerts import WHOLE_STREAM
from stream_detect.engine.alerting.explanations import Field
from stream_detect.engine.notes import Began, Census, Note, Raised
from stream_detect.engine.output import Alert
from stream_detect.pages import group_pages
from stream_detect.pages.cases import Case
from stream_detect.pages.churn import Churn
from stream_detect.pages.grouping import Grouping
from stream_detect.pages.memory import Incident, Memory
from stream_detect.pages.roster import Roster
from stream_detect.pages.symptoms import (
    FAR_WORSE,
    SILENT,
    WORSE,
    Symptom,
    is_worse,
    signs_of,
    symptoms_of,
)


def _is_news(field: Field, case: Case) -> bool:
    """Whether a further alert tells more than the page that a lone incident has already."""
    times = FAR_WORSE if case.foretells else WORSE
    return not case.grouped and (
        case.symptom.change == "rare" or is_worse(field, case.field, times)
    )


def _foretells(alert: Alert) -> bool:
    return alert.get("cause") in ("trend", "peers")


class Triage:
    def __init__(self, monitors: Sequence[Monitor], memory: Memory) -> None:
        self._monitors = {each.name: each for each in monitors if each.label_fields}
        self.memory = memory
        memory.rosters = {name: memory.rosters.get(name, Roster()) for name in self._monitors}
        memory.churn = {name: memory.churn.get(name, Churn()) for name in self._monitors}
        self._pages: dict[str, Alert] = {}
        self._grouping = Grouping(self._monitors, memory)

    def take_pages(self) -> list[Alert]:
        pages, self._pages = self._pages, {}
        return list(pages.values())

    def open_pages(self) -> list[Alert]:
        own = (incident.page for incident in self.memory.incidents.values())
        pages = [page for page in own if page and page["incident"] != page["id"]]
        return pages + [group_pages.firing(group) for group in self.memory.groups.values()]

    def next_deadline(self) -> int | None:
        times = [self.memory.due, *(group.lapses for group in self.memory.groups.values())]
        return min((time for time in times if time is not None), default=None)

    def read(self, source: str, note: Note) -> None:
        if isinstance(note, Raised):
            self._read_alert(note.alert, note.time)
        elif (roster := self.memory.rosters.get(note.monitor)) is None:
            return
        elif isinstance(note, Began):
            roster.forget(source)
        elif isinstance(note, Census):
            roster.count(source, note)
            self.memory.churn[note.monitor].count(
                self._monitors[note.monitor], roster, source, note
            )
        else:
            roster.paces[source] = note.interval

    def reach(self, time: int) -> None:
        while (now := self.next_deadline()) is not None and now <= time:
            if now == self.memory.due:
                self._decide(now)
            for group in list(self.memory.groups.values()):
                if group.lapses is not None and group.lapses <= now:
                    group.lapses = None
                    self._send(*self._grouping.close_if_over(group, now))

    def hurry(self, now: int) -> None:
        """Stream time has gone far back, so the waits end now."""
        for case in self.memory.cases():
            case.due = min(case.due, now)
        self.memory.due = now
        self.reach(now)

    def _send(self, *pages: Alert) -> None:
        """An alert with two symptoms can be sent for both, but goes out once."""
        self._pages.update((page["id"], page) for page in pages)

    def _read_alert(self, alert: Alert, now: int) -> None:
        monitor, incidents = self._monitors.get(alert["monitor"]), self.memory.incidents
        whole_stream = alert["kind"] == "silence" and alert["key"] == WHOLE_STREAM
        if alert["status"] == "resolved" and alert["incident"] in incidents:
            incidents[alert["incident"]].ended = alert
            self._end_if_decided(alert["incident"], now)
        elif monitor is None or whole_stream or alert["time"] is None:
            self._pass_on(alert)
        elif alert["status"] == "firing":
            self._read_firing(monitor, alert, now)
        elif not self.memory.churn[monitor.name].may_have_hidden(alert):
            self._send(alert)  # it fired before there was a pager

    def _pass_on(self, alert: Alert) -> None:
        self._send(alert)
        if alert["status"] == "firing" and alert["incident"] != alert["id"]:
            incident = self.memory.incidents.setdefault(alert["incident"], Incident())
            incident.page = incident.page or alert

    def _read_firing(self, monitor: Monitor, alert: Alert, now: int) -> None:
        incident = self.memory.incidents.setdefault(alert["incident"], Incident())
        known, symptoms = {case.symptom: case for case in incident.cases}, symptoms_of(alert)
        # A member's further alerts say nothing new, unless it has become far worse.
        worse = [
            symptom
            for symptom, case in known.items()
            if case.grouped and is_worse(symptoms.get(symptom, {}), case.field, FAR_WORSE)
        ]
        for symptom in worse:
            incident.cases.remove(known.pop(symptom))
        if symptoms.keys() <= known.keys():
            cases = [known[symptom] for symptom in symptoms]
            if waiting := next((case for case in cases if case.held), None):
                waiting.held.append(alert)
            elif any(_is_news(symptoms[case.symptom], case) for case in cases):
                self._send(alert)
                incident.page = incident.page or alert
                for case in cases:
                    case.field = symptoms[case.symptom]
                    case.foretells |= _foretells(alert)
        for symptom, field in symptoms.items():
            if symptom in known:
                continue
            case = Case(
                *(alert["incident"], monitor.name, alert["key"], symptom, alert.get("labels", {})),
                *(now, alert["time"], field, signs_of(alert), alert["score"]),
                resolves=alert["incident"] != alert["id"],
                held=[alert],
                due=now + self.memory.rosters[monitor.name].wait - 1,
                foretells=_foretells(alert),
            )
            incident.cases.append(case)
            if symptom not in worse and (groups := self.memory.groups_of(case)):
                self.memory.join(groups[0], [case])  # a member shows more of its group's fault
            elif symptom != SILENT:  # which must first wait for its replacement
                self._grouping.absorb(case)
            if case.held:
                due = self.memory.due
                self.memory.due = case.due if due is None else min(due, case.due)
        if not any(case.resolves or case.held for case in incident.cases):
            del self.memory.incidents[alert["incident"]]  # the group keeps all there is to know

    def _decide(self, now: int) -> None:
        self._drop_replaced(now)
        waiting = sorted(
            (case for case in self.memory.cases() if case.held), key=lambda case: case.order
        )
        for case in waiting:
            if case.symptom == SILENT and case.is_ripe(now):
                self._grouping.absorb(case)
        self._send(*self._grouping.form(now))
        told = self._open_alone()
        for case in waiting:
            if case.held and case.is_ripe(now):
                self._page_alone(case, told.get(case.subject))
        for case in waiting:
            self._end_if_decided(case.incident, now)
        self.memory.due = min((case.due for case in waiting if case.held), default=None)
        for name, incident in list(self.memory.incidents.items()):
            kept = (case.resolves or self.memory.is_recent(case, now) for case in incident.cases)
            if incident.cases and not any(kept):
                del self.memory.incidents[name]

    def _open_alone(self) -> dict[tuple[str, str, Symptom], Case]:
        """The rises and falls that have an open page of their own."""
        return {
            case.subject: case
            for incident in self.memory.incidents.values()
            for case in incident.cases
            if case.symptom in incident.paged and case.symptom.change in ("up", "down")
            if case.resolves and not (case.held or case.grouped)
        }

    def _page_alone(self, case: Case, told: Case | None) -> None:
        """`told` is of another incident, whose page is open for the same symptom of this key."""
        incident, held, case.held = self.memory.incidents[case.incident], case.held, []
        if told and case.resolves and not incident.sequels and not _is_news(case.field, told):
            self.memory.incidents[told.incident].sequels.append(case.incident)
            incident.sequel_of.append(told.incident)
            case.field, case.foretells = told.field, told.foretells
            return
        if self._grouping.keeps_quiet(case):
            return
        incident.paged.append(case.symptom)
        incident.page = incident.page or held[0]
        self._send(*held)

    def _drop_replaced(self, now: int) -> None:
        silent = [case for case in self.memory.cases() if case.held and case.symptom == SILENT]
        for name, monitor in self._monitors.items():
            own = sorted((case for case in silent if case.monitor == name), key=lambda c: c.order)
            for case in self.memory.churn[name].replaced(monitor, self.memory.rosters[name], own):
                del self.memory.incidents[case.incident]

    def _end_if_decided(self, name: str, now: int) -> None:
        incident = self.memory.incidents.get(name)
        if incident is None or incident.ended is None or any(c.held for c in incident.cases):
            return
        if incident.sequels and incident.ended["reason"] != "dismissed":
            return
        del self.memory.incidents[name]
        if incident.page:
            self._send(incident.ended)
        for group in filter(None, map(self.memory.groups.get, incident.groups)):
            group.leave(name, incident.ended["reason"])
            self._send(*self._grouping.close_if_over(group, now))
        for former in filter(self.memory.incidents.__contains__, incident.sequel_of):
            self.memory.incidents[former].sequels.remove(name)
            self._end_if_decided(former, now)
