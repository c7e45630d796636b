"""`stream_detect.explain`: why a key did, or did not, alert at some time."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from stream_detect.api.backtest import Scan
from stream_detect.api.settings import ConfigSource, configure, opened
from stream_detect.api.witness import Told, Witness
from stream_detect.config import Config, units
from stream_detect.engine.alerting.alerts import iso
from stream_detect.engine.keys.names import MISSING, SEPARATOR
from stream_detect.engine.time.clock import NEVER
from stream_detect.errors import UserError
from stream_detect.wording import listing


def explain(
    source: Any,
    config: ConfigSource = None,
    *,
    at: datetime | str | None = None,
    of: object = None,
    label: str | None = None,
    decimal: str | None = None,
    feedback: Iterable[Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Told:
    """What `scan` made of the key `of` at a time, whether or not it alerted or had warmed up.

    It tells of the event at that time or the last before it, or of the window that holds it. A
    time without a zone is UTC, and by default it is the key's latest. Of several monitors, the one
    that found the most is told. The other keywords are those of `scan`.

    >>> cpu = [50.0 + row % 7 for row in range(1000)] + [5.0]
    >>> rows = {"ts": [1_800_000_000 + 60 * row for row in range(1001)], "cpu": cpu}
    >>> explain(rows, time="ts", features=["cpu"], direction="up")["held_back_by"]
    ['direction']
    """
    with opened(source, decimal) as file:
        scan = Scan(file, configure(file, config, settings, label), None, feedback or ())
        return ask_scan(scan, of, moment(at))[0]


def moment(at: object) -> int:
    return NEVER if at is None else units.required_instant(at, "at")


def ask_scan(scan: Scan, of: object, at: int) -> list[Told]:
    if scan.config.time is None:
        raise UserError("explain needs the events' times. Name their field with `time`")
    witnesses = summon(scan.config, of, at)
    for step in scan:
        for witness in witnesses:
            if step.batch is not None:
                witness.see(step.batch)
            witness.add(step.output)
    return answers(witnesses)


def summon(config: Config, of: object, at: int) -> list[Witness]:
    """One for each monitor that scores something, and that has a key if one is asked about."""
    scoring = [each for each in config.monitors if each.measures or each.categories]
    if not scoring:
        raise UserError("there is nothing to explain, as no monitor has features or categories")
    parts = of if isinstance(of, tuple | list) else ["" if of is None else of]
    key = SEPARATOR.join(MISSING if part is None else str(part) for part in parts)
    fitting = [each for each in scoring if bool(each.key_fields) == bool(key)]
    if not fitting and key:
        raise UserError(f"there is no key {key!r}, as no monitor has a `key`")
    if not fitting:
        raise UserError(f"name the key to explain: a value of {listing(scoring[0].key_fields)}")
    return [Witness(monitor, key, at) for monitor in fitting]


def answers(witnesses: Sequence[Witness]) -> list[Told]:
    """The most remarkable first."""
    if found := [told for each in witnesses if (told := each.tell())]:
        return sorted(found, key=lambda told: (not told["flagged"], -(told["score"] or 0)))
    key, at = witnesses[0].key, witnesses[0].at
    whose = f" of the key {key!r}" if key else ""
    if any(each.knows_key for each in witnesses) and at != NEVER:
        raise UserError(f"the first event{whose} came after {iso(at)}")
    hint = ". The parts of a compound key are joined by |"
    is_compound = any(len(each.monitor.key_fields) > 1 for each in witnesses)
    raise UserError(f"there is no usable event{whose}{hint * is_compound}")
