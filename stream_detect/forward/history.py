"""Keeping what is over and old from paging anyone.

An old `firing` alert does not tell whether its incident is over. So it waits until the topic has
been read to its end, and the workers no longer race through a backlog that may hold its end.
"""

import logging
import time

from kafka import TopicPartition

from stream_detect.engine.alerting.alerts import is_repeated
from stream_detect.forward.entry import Entry

log = logging.getLogger(__name__)

SETTLE_SECONDS = 30.0
LEAP_SECONDS = 60  # event time that gains this much on the wall clock is a backlog being read
# An incident that was abandoned never resolves. One that is first seen after Kafka's usual
# retention is taken for such. One that has been delivered is followed for longer than a silent
# key is kept by default, since to let go of it looks like a recovery.
ABANDONED_SECONDS, LONGEST_INCIDENT_SECONDS = 7 * 86400, 35 * 86400


class History:
    def __init__(self, max_age: float) -> None:
        self._max_age = max_age
        self._waiting: dict[str, list[Entry]] = {}  # by incident
        self._newest: dict[tuple[str, str], Entry] = {}  # by monitor and partition of the input
        self._leapt_at = 0.0
        self.passed_over = 0

    def sift(self, entries: list[Entry]) -> list[Entry]:
        """What is to be delivered now."""
        now, due, before = time.time(), [], self.passed_over
        for entry in entries:
            self._note_pace(entry)
            old, incident = now - entry.happened_at > self._max_age, entry.alert["incident"]
            if entry.alert["status"] != "firing":
                firing = self._waiting.pop(incident, [])
                if not old:
                    due += [*firing, entry]
                elif firing and not is_repeated(firing[0].alert):
                    self.passed_over += len(firing) + 1
                else:  # its first alert may have been delivered
                    self.passed_over += len(firing)
                    due.append(entry)
            elif not old:
                due += [*self._waiting.pop(incident, []), entry]
            elif entry.opens_incident:
                self._waiting.setdefault(incident, []).append(entry)
            else:
                self.passed_over += 1
        if self.passed_over and not before:
            log.warning("Passing over alerts of what ended more than --max-age ago")
        return due

    def still_open(self, known_to: float) -> list[Entry]:
        """The old incidents that have not ended, once all that was written by then is sifted."""
        now = time.time()
        due = [
            self._waiting.pop(incident)
            for incident, entries in list(self._waiting.items())
            if known_to - max(entries[0].written_at, self._leapt_at) >= SETTLE_SECONDS
        ]
        kept = [
            entry
            for entries in due
            if now - entries[-1].written_at < ABANDONED_SECONDS
            for entry in entries
        ]
        self.passed_over += sum(map(len, due)) - len(kept)
        return kept

    def oldest_waiting(self) -> dict[TopicPartition, int]:
        return {first.partition: first.offset for first, *_ in reversed(self._waiting.values())}

    def _note_pace(self, entry: Entry) -> None:
        source = entry.alert["monitor"], str(entry.alert.get("source", {}).get("partition"))
        newest = self._newest.setdefault(source, entry)
        if newest.happened_at < entry.happened_at <= entry.written_at:
            gained = entry.happened_at - newest.happened_at - (entry.written_at - newest.written_at)
            if gained > LEAP_SECONDS:
                self._leapt_at = max(self._leapt_at, entry.written_at)
            self._newest[source] = entry
