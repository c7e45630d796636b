"""Work that is laid out first and done afterwards, so that it can be done again on new input.

Laying out a batch costs ten times as much as scoring one event, which matters to a caller that
has only one event at a time.
"""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec

import numpy as np

from stream_detect.arrays import Floats
from stream_detect.compiled import direct

Arguments = ParamSpec("Arguments")


class Steps:
    def __init__(self) -> None:
        self.calls: list[partial[object]] = []

    def add(
        self, step: Callable[Arguments, object], *given: Arguments.args, **named: Arguments.kwargs
    ) -> None:
        """The step must write its results into arrays that it is given."""
        self.calls.append(partial(step, *given, **named))

    def filled(self, shape: int | tuple[int, ...], value: float) -> Floats:
        """An array that holds this value whenever the steps added after it begin."""
        array = np.empty(shape)
        self.add(array.fill, value)
        return array

    def make_direct(self, start: int = 0) -> None:
        """Compile the steps from this one on, and call them with less ado."""
        self.calls[start:] = map(direct, self.calls[start:])

    def run(self) -> None:
        for call in self.calls:
            call()
