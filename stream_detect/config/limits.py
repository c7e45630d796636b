"""Hard limits on a feature, which alert whatever has been learned."""

import math
from typing import Literal, NamedTuple

from stream_detect.config import units
from stream_detect.config.features import FeatureSettings
from stream_detect.errors import UserError


class Limit(NamedTuple):
    feature: str
    side: Literal["above", "below"]
    value: float
    lasting: int  # how long it must have been passed
    within: int  # how early to warn of it; 0 for never

    @property
    def name(self) -> str:
        return f"{self.feature} {self.side} {self.value!r}"


def parse_limits(feature: str, own: FeatureSettings) -> list[Limit]:
    lasting = 0 if own.lasting is None else units.duration(own.lasting, f"{feature}: for")
    within = 0 if own.within is None else units.period(own.within, f"{feature}: within")
    limits = [
        Limit(feature, side, value, lasting, within)
        for side, value in _sides(own).items()
        if value is not None
    ]
    if not limits and (own.lasting is not None or within):
        raise UserError(f"{feature}: `for` and `within` need a limit, `above` or `below`")
    if not all(math.isfinite(each.value) for each in limits):
        raise UserError(f"{feature}: a limit must be a finite number")
    if len(limits) == 2 and limits[0].value < limits[1].value:
        raise UserError(f"{feature}: `above` is less than `below`, so every value would alert")
    return limits


def _sides(own: FeatureSettings) -> dict[Literal["above", "below"], float | None]:
    return {"above": own.above, "below": own.below}
