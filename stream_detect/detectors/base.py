"""What a detector is given, and what it owes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np

from stream_detect.arrays import Array, Bools, Floats, Hashes, Ints, Singles
from stream_detect.compiled import helper
from stream_detect.detectors.steps import Steps
from stream_detect.state import State

Cause = Literal["value", "combination", "shape", "level", "trend", "category", "peers"]
Result = TypeVar("Result")

SHARED_MODEL = 0
"""The row of `state.models` that young keys share. A key's own row starts as a copy of it."""

OWN_MODEL_AFTER = 64
"""The events that earn a key a row of its own."""


@helper
def ahead(rows: Ints, event: int) -> int:
    """The row to prefetch for an event that may lie beyond the batch."""
    return int(rows[min(event, len(rows) - 1)])


def as_records(stored: Array, fields: np.dtype[Any]) -> Array:
    """The same memory, with names for the last axis. Snapshots hold the plain array."""
    return stored.view(fields)[..., 0]


@dataclass(frozen=True)
class Layout:
    """What a detector needs to know before it sees events."""

    features: int
    categories: int
    secret: bytes | None = None  # signs state that can only be pickled


class Measures(NamedTuple):
    """What the forecast has measured of each value. The first four are [feature, event]."""

    departure: Floats  # from the normal, in deviations; NaN where the value is missing
    change: Floats  # from the short forecast, now and over the last few events
    shift: Floats  # of the recent mean from the normal, in that mean's own deviations
    stillness: Floats  # how long it has hardly moved, over the longest that would be ordinary
    foreseen: Singles  # [event, feature]: the short forecast, in the units of `Events.points`
    foreseen_spread: Singles
    grain: Singles  # [event]: the step between the values of coarse features, likewise


class Sample(NamedTuple):
    """The part of `Events` that a kernel needs to fit a model to the usual points."""

    models: Ints
    points: Singles
    present: Bools
    learn: Bools


@dataclass(frozen=True)
class Events:
    """Consecutive events of any keys. The arrays are filled only when the steps run."""

    slots: Ints  # each event's row in state.keys
    models: Ints  # each event's row in state.models
    values: Floats  # [event, feature] as received; NaN where missing
    points: Singles  # the same in deviations from the key's normal; 0 where missing
    expected: Floats  # that normal
    spread: Floats  # the size of one such deviation
    present: Bools  # [event, feature]
    measures: Measures
    categories: Hashes  # [event, category]; 0 where missing
    learn: Bools  # an event where this is false must leave what the model knows unchanged
    usual: Bools  # false during an excursion that the gate holds
    learn_usual: Bools  # both
    steps: Steps
    _results: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def sample(self) -> Sample:
        return Sample(self.models, self.points, self.present, self.learn_usual)

    def unscored(self) -> Floats:
        """Room for raw scores, NaN until they are written."""
        return self.steps.filled(len(self), np.nan)

    def per_feature(self) -> Singles:
        """Room for an explanation."""
        return np.zeros(self.points.shape, np.float32)

    def once(self, name: Hashable, compute: Callable[[], Result]) -> Result:
        """Share one pass over these events between detectors."""
        if name not in self._results:
            self._results[name] = compute()
        result: Result = self._results[name]
        return result


class Findings(NamedTuple):
    """A detector's raw scores, and what it would have expected.

    A raw score is NaN for no opinion, else zero or more, and grows like a distance: about 1 for
    ordinary events, and without a ceiling. The combiner learns its scale for each key.
    """

    raw: Floats  # [event], or [feature, event] from a `by_feature` detector
    expected: Singles | None = None  # [event, feature] in the units of `Events.points`
    spread: Singles | None = None  # the deviation to be expected around that, likewise
    blame: Singles | None = None  # [event, feature or category] if not the gap over the spread


class Detector(msgspec.Struct, frozen=True, dict=True, kw_only=True, forbid_unknown_fields=True):
    """A method and its parameters. All that it learns lives in `State`."""

    cause: ClassVar[Cause] = "combination"
    by_feature: ClassVar[bool] = False  # scores each feature, so a skewed one hides no other
    abrupt: ClassVar[bool] = False  # sees only what has just happened, so it finds a second fault
    adds: ClassVar[bool] = False  # its rarity beyond 2 is added to the others'
    weight: ClassVar[float] = 1.0  # multiplies its rarity
    votes: ClassVar[float] = 1.0  # in the average of those that see the features together
    plain: ClassVar[float] = 1.0  # multiplies the size that it needs to be plainly large
    # The least 90th and 99th percentile of its scores, for data on which it is mostly silent.
    ordinary: ClassVar[tuple[float, float]] = (1e-3, 1e-3)

    def declare(self, state: State, layout: Layout) -> None:
        """Add this detector's arrays to the state, under names that begin with `self.label`."""

    def plan(self, state: State, events: Events) -> Findings:
        """Add steps to `events.steps`, and return the arrays that they will fill.

        The steps take the events in order, and score each one before they learn from it.
        """
        raise NotImplementedError

    def object_bytes(self, layout: Layout) -> int:
        """The memory that each model holds outside the state's arrays."""
        return 0

    def flush(self, state: State, layout: Layout) -> None:
        """Write anything held outside the state into it, before a snapshot."""

    def restored(self, state: State, layout: Layout) -> None:
        """The reverse of `flush`, after the state was filled from a snapshot."""

    @cached_property
    def label(self) -> str:
        """Tells this detector's arrays from those of the same method with other parameters.

        Defaults are left out, so that a new parameter does not rename what users have stored.
        """
        given = {
            each.name: getattr(self, each.name)
            for each in msgspec.structs.fields(self)
            if getattr(self, each.name) != each.default
        }
        return type(self).__name__ + msgspec.json.encode(given, order="sorted").decode()
