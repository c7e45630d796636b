"""Records that cannot be used: their dead letters, and a loud word when that is all there is."""

import logging
import time
from collections import Counter

import msgspec
import numpy as np

from stream_detect.config import Config
from stream_detect.config.kafka import Kafka
from stream_detect.events.decoder import Decoded, Decoder
from stream_detect.events.records import Records
from stream_detect.events.rejects import EXPLANATIONS, Rejects
from stream_detect.wording import listing

log = logging.getLogger(__name__)

LONGEST_PAYLOAD = 1 << 19  # in base64 it still fits Kafka's default limit on a record
TELLING_RUN = 1000  # records
REPEAT_SECONDS = 60


def dead_letters(kafka: Kafka, records: Records, rejects: Rejects) -> list[bytes]:
    """One JSON document for each reject but a tombstone, which is no mistake."""
    letters = []
    offsets = records.offsets[rejects.rows].tolist()
    for row, offset, reason in zip(rejects.rows.tolist(), offsets, rejects.reasons, strict=True):
        if reason == "tombstone":
            continue
        letter = {
            "topic": kafka.topic,
            "partition": records.partition,
            "offset": offset,
            "reason": reason,
            "detail": EXPLANATIONS[reason],
        }
        if kafka.dead_letter_payloads:
            payload = records.value(row) or b""
            letter |= {"payload_bytes": len(payload), "payload_base64": payload[:LONGEST_PAYLOAD]}
        letters.append(msgspec.json.encode(letter))
    return letters


class RejectWatch:
    """Tells the user when the configuration does not fit the topic."""

    def __init__(self, config: Config, decoder: Decoder) -> None:
        self._decoder = decoder
        self._wanted = config.fields.paths
        self._unseen = {*config.fields.numbers, *config.fields.texts}
        self._usable = 0
        self._run: Counter[str] = Counter()  # the rejects since the last usable record
        self._sample: Records | None = None
        self._quiet_until = 0.0

    def note(self, records: Records, decoded: Decoded) -> None:
        batch = decoded.batch
        self._usable += len(batch)
        if len(batch):
            self._run.clear()
        else:
            self._run.update(each for each in decoded.rejects.reasons if each != "tombstone")
        self._unseen -= {
            path
            for path in self._unseen
            if (path in batch.numbers and not np.isnan(batch.numbers[path]).all())
            or (path in batch.texts and batch.texts[path].hashes.any())
        }
        self._sample = records if self._run or self._unseen else None

    def report(self) -> None:
        if self._sample is None or time.monotonic() < self._quiet_until:
            return
        if self._run and (not self._usable or self._run.total() >= TELLING_RUN):
            [(reason, _)] = self._run.most_common(1)
            log.error(
                "NOTHING IS USABLE: the last %d records were all rejected, most because %s. %s "
                "After mending it, `stream-detect state reset CONFIG --rewind` reads them again.",
                *(self._run.total(), EXPLANATIONS[reason], self._comparison(self._sample)),
            )
            self._quiet_until = time.monotonic() + REPEAT_SECONDS
        elif self._unseen and self._usable >= TELLING_RUN:
            log.warning(
                "None of %d events had a usable value for %s. %s",
                *(self._usable, listing(sorted(self._unseen)), self._comparison(self._sample)),
            )
            self._unseen.clear()

    def _comparison(self, sample: Records) -> str:
        found = listing(self._decoder.fields_found(sample)) or "none"
        return f"Fields found: {found}. The configuration names: {listing(self._wanted)}."
