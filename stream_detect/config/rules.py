"""Alert rules: which flagged events deserve an alert. They never shape what is learned."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from stream_detect.errors import UserError

LONGEST_PERSISTENCE = 32  # a key's recent history is the bits of one word

Direction = Literal["up", "down", "both"]


@dataclass(frozen=True)
class Rule:
    """What a feature must do before it may raise an alert."""

    direction: Direction = "both"
    absolute: float = 0.0  # least distance from the expected value
    relative: float = 0.0  # the same, as a share of the expected value
    persistence: tuple[int, int] | None = None  # n of the last m, for this feature alone


def parse_change(value: float | str | None) -> tuple[float, float]:
    """The absolute and the relative part of `5` or `20%`."""
    text = str(value or 0).strip()
    try:
        amount = float(text.removesuffix("%"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise UserError(f"min_change: {value!r} is not an amount such as 5, or a share such as 20%")
    return (0.0, amount / 100) if text.endswith("%") else (amount, 0.0)


def parse_persistence(value: int | str | None) -> tuple[int, int] | None:
    """The n and m of `3 of 5`. A plain number means that many in a row."""
    if value is None:
        return None
    match = re.fullmatch(r"(\d+)(?:\s*(?:of|/)\s*(\d+))?", str(value).strip())
    needed, among = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 1 <= needed <= among <= LONGEST_PERSISTENCE:
        raise UserError(
            f"persistence: {value!r} is not like `3 of 5`, "
            f"with both numbers from 1 to {LONGEST_PERSISTENCE} and the smaller one first"
        )
    return needed, among
