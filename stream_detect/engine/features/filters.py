"""Applies a filter to the columns of a batch."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from stream_detect.arrays import Bools, Floats
from stream_detect.config.features import Feature
from stream_detect.config.filters import Comparison, Filter
from stream_detect.events.batch import Batch
from stream_detect.events.values.texts import is_among

_ORDERINGS: dict[str, Callable[[Floats, float], Bools]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def passes(where: Filter, batch: Batch) -> Bools:
    alternatives = (
        reduce(operator.and_, (_holds(test, batch) for test in tests))
        for tests in where.alternatives
    )
    return reduce(operator.or_, alternatives)


def inputs(feature: Feature, batch: Batch) -> Floats:
    """The feature's field, or 1 if it has none; NaN for events that its filter leaves out."""
    values = batch.numbers[feature.field] if feature.field else np.ones(len(batch))
    if feature.where is None:
        return values if values.flags.writeable else values.copy()  # or kernels compile twice
    return np.where(passes(feature.where, batch), values, np.nan)


def _holds(test: Comparison, batch: Batch) -> Bools:
    if test.operator in _ORDERINGS:
        return _ORDERINGS[test.operator](batch.numbers[test.field], test.numbers[0])
    if test.texts:
        holds = is_among(batch.texts[test.field], *test.texts)
    else:
        holds = reduce(operator.or_, (batch.numbers[test.field] == each for each in test.numbers))
    return holds if test.operator == "in" else ~holds
