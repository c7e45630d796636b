"""Picking the pages from the alert topic and the pages topic, read together.

Workers mark each alert that they hand to the pager. The pages are then all of the pages topic and
the alerts without a mark, whatever the forwarder's own configuration says of labels.

When the labels are taken away, or the pager begins anew, it resolves its open pages as `forgotten`,
though their faults go on. That is held back here until the page's incidents have resolved.

When labels come, an incident that fired without a mark resolves with one, and as a page too. The
first of the two is taken, since a restart may go back further in one topic than in the other.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from stream_detect.engine.output import Alert
from stream_detect.forward.entry import Entry
from stream_detect.forward.history import LONGEST_INCIDENT_SECONDS
from stream_detect.pages.symptoms import fits


class Pages:
    def __init__(self, pages_topic: str | None) -> None:
        self._topic = pages_topic
        # By incident: the first entry of each that is open, and resolutions that have to wait.
        self._marked: dict[str, Entry] = {}
        self._open: dict[str, Entry] = {}
        self._held_back: dict[str, Entry] = {}
        self._unmarked: dict[str, Entry] = {}
        self._resolved_early: dict[str, Entry] = {}  # whose pages are still to say so
        self._just_closed: list[Entry] = []

    def sift(self, entries: Iterable[Entry]) -> list[Entry]:
        """The pages among these entries, which come in the order of their writing."""
        self._just_closed, pages = [], list[Entry]()
        for entry in entries:
            is_page = entry.partition.topic == self._topic
            pages += self._take_page(entry) if is_page else self._take_alert(entry)
        return pages + list(self._release())

    def followed(self) -> list[Entry]:
        """What a restart must read again. The latest sift's pages may not be delivered yet."""
        oldest = time.time() - LONGEST_INCIDENT_SECONDS
        for entries in (self._marked, self._open, self._unmarked, self._resolved_early):
            for incident in [name for name, each in entries.items() if each.written_at < oldest]:
                del entries[incident]
        kept = self._marked, self._open, self._held_back
        return self._just_closed + [entry for entries in kept for entry in entries.values()]

    def _take_page(self, page: Entry) -> Iterator[Entry]:
        incident, is_forgotten = page.alert["incident"], page.alert.get("reason") == "forgotten"
        if is_forgotten and incident in self._open and self._has_members(page.alert):
            self._held_back[incident] = page
            return
        is_told = False
        if page.alert["status"] != "firing":
            self._unmarked.pop(incident, None)
            is_told = bool(self._resolved_early.pop(incident, None)) and incident not in self._open
        self._follow(self._open, page)
        if not is_told:
            yield page

    def _take_alert(self, entry: Entry) -> Iterator[Entry]:
        incident, ends = entry.alert["incident"], entry.alert["status"] != "firing"
        first = self._unmarked.pop(incident, None) if ends else None
        if first and entry.paged_in:
            self._resolved_early[incident] = entry
            self._just_closed.append(first)
        is_page = not (entry.paged_in or self._grouped(incident))
        if is_page or first or (ends and incident in self._held_back):
            yield entry
            if ends:
                self._close(self._open, incident)
                self._close(self._held_back, incident)
            elif entry.opens_incident:
                self._unmarked.setdefault(incident, entry)
        if entry.paged_in or ends:
            self._follow(self._marked, entry)
        if ends:
            yield from self._release(entry)

    def _release(self, last: Entry | None = None) -> Iterator[Entry]:
        """The pages whose incidents have resolved, or have been open for too long to follow."""
        for incident, held in list(self._held_back.items()):
            if self._has_members(held.alert):
                continue
            began = self._open.get(incident, held).alert["summary"]
            self._close(self._open, incident)
            self._close(self._held_back, incident)
            if last is None:
                yield held
            else:
                ending = {name: last.alert.get(name) for name in ("time", "reason")}
                ending["summary"] = f"its last incident has ended; began: {began}"
                yield replace(last, alert=held.alert | ending | {"duration": None})

    def _follow(self, entries: dict[str, Entry], entry: Entry) -> None:
        if entry.opens_incident:
            entries.setdefault(entry.alert["incident"], entry)
        else:
            self._close(entries, entry.alert["incident"])

    def _close(self, entries: dict[str, Entry], incident: str) -> None:
        if incident in entries:
            self._just_closed.append(entries.pop(incident))

    def _grouped(self, incident: str) -> bool:
        if incident not in self._marked:
            return False
        pages = (self._open | self._held_back).values()
        return any(self._covers(page.alert, self._marked[incident].alert) for page in pages)

    def _has_members(self, page: Alert) -> bool:
        if "group" not in page:
            return page["incident"] in self._marked
        return any(self._covers(page, each.alert) for each in self._marked.values())

    def _covers(self, page: Alert, alert: Alert) -> bool:
        """It errs towards yes, which only keeps a group's page open for longer."""
        return (
            "group" in page
            and alert["incident"] not in self._open
            and alert["monitor"] in page["group"]["monitors"]
            and fits(alert.get("labels", {}), page["group"]["by"], page.get("labels", {}))
        )
