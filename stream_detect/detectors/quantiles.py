"""A running quantile of positive values, kept in one number."""

from stream_detect.compiled import helper

LEAST_STEP = 0.02


@helper
def moved(quantile: float, is_above: bool, share_above: float, seen: float) -> float:
    """After one more value. It moves, at first quickly, until that share of values is above it."""
    step = max(LEAST_STEP, 4 / (seen + 8))
    return quantile * (1 + step * (is_above - share_above))
