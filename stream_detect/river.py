"""Our detectors as river's `AnomalyDetector`s, on the same scorer as the service.

>>> model = Ensemble()
>>> for step in range(1000):
...     model.learn_one({"cpu": 40 + step % 7, "region": "eu"})
>>> model.score_one({"cpu": 43, "region": "eu"}) < 4 < model.score_one({"cpu": 95, "region": "eu"})
True
"""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from inspect import getdoc
from math import isfinite, isnan, nan
from numbers import Real
from struct import pack_into
from typing import Any, ClassVar, NamedTuple
from zlib import crc32

import numpy as np
from river.base import AnomalyDetector

from stream_detect import detectors as registry
from stream_detect.arrays import Bools, Floats, Hashes
from stream_detect.detectors.base import Detector, Layout
from stream_detect.errors import UserError
from stream_detect.scoring import Scorer
from stream_detect.state import State

REPLAYED = 512  # recent events that are learned again when a new feature appears
MOST_FEATURES = 256
NUMERIC = float, int, Real  # the first two are there because they are quick to check

# An event's finite numbers, and the hashes of its other values.
Event = tuple[dict[Hashable, float], dict[Hashable, int]]


class _Pair(NamedTuple):
    """The scorer's input for an event to learn, and then one to score."""

    values: Floats
    hashes: Hashes
    learn: Bools
    scores: Iterator[float]


class _Adapter(AnomalyDetector):
    """A call to the scorer costs more than an event, so learning waits for the next score."""

    def __init__(self, choices: Sequence[registry.Choice] | None) -> None:
        self._choices = choices
        # This also refuses a wrong name or parameter now, and not at the first event.
        chosen = registry.build(choices or [], Layout(features=1, categories=1)).values()
        self._wants_numbers = not chosen or any(each.cause != "category" for each in chosen)
        self._wants_texts = not chosen or any(each.cause == "category" for each in chosen)
        self._numbers: dict[Hashable, None] = {}
        self._texts: dict[Hashable, None] = {}
        self._scorer: Scorer | None = None
        self._recent: deque[Event] = deque(maxlen=REPLAYED)
        self._waiting: list[Event] = []
        self._last: tuple[Event, float] | None = None
        self._pair: _Pair | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pair": None}

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        event = numbers, texts = self._read(x)
        if not (numbers.keys() <= self._numbers.keys() and texts.keys() <= self._texts.keys()):
            self._widen(event)
        self._recent.append(event)
        self._waiting.append(event)
        self._last = None
        if len(self._waiting) >= REPLAYED:
            self._catch_up()

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """-log10 of the chance of so odd an event: 4 is one in 10,000. 0 while `warming`."""
        event = self._read(x)
        # river's filters score each event again before they learn it.
        if self._last is None or self._last[0] != event:
            score = self._score(event)
            self._last = event, 0.0 if isnan(score) else score
        return self._last[1]

    @property
    def warming(self) -> bool:
        """Whether too little has been learned to give a score."""
        self._catch_up()
        return self._scorer is None or bool(self._scorer.warming(np.zeros(1, np.int64))[0])

    def _read(self, x: Mapping[Any, Any]) -> Event:
        numbers, texts = {}, {}
        for name, value in x.items():
            numeric = isinstance(value, NUMERIC)
            if value is None or (numeric and not isfinite(value)):
                continue
            if numeric and self._wants_numbers:
                numbers[name] = float(value)
            elif self._wants_texts:
                texts[name] = crc32(str(value).encode(errors="replace")) + 1
        return numbers, texts

    def _widen(self, event: Event) -> None:
        """Start again with room for new features. They are sorted, so their order is no matter."""
        numbers, texts = self._numbers | event[0], self._texts | event[1]
        if len(numbers) + len(texts) > MOST_FEATURES:
            raise UserError(
                f"more than {MOST_FEATURES} features; pass a category as text, not one-hot encoded"
            )
        self._numbers = dict.fromkeys(sorted(numbers, key=repr))
        self._texts = dict.fromkeys(sorted(texts, key=repr))
        self._waiting, self._pair = list(self._recent), None
        lacking = (self._wants_numbers and not numbers) or (self._wants_texts and not texts)
        if self._choices and lacking:
            return  # some detector has nothing to read yet
        state = State()
        self._scorer = Scorer(state, self._choices, len(numbers), len(texts))
        state.keys.reserve(1)

    def _score(self, event: Event) -> float:
        if len(self._waiting) > 1:
            self._catch_up()
        if self._scorer is None:
            return nan
        pair, self._pair = self._pair, None  # an exception, such as Ctrl-C, ends its iterator
        if pair is None:
            columns = *self._columns([event, event]), np.zeros(2, np.bool_)
            pair = _Pair(*columns, self._scorer.repeat(np.zeros(2, np.int64), *columns))
        values, hashes, learn, scores = pair
        learn[0] = bool(self._waiting)
        self._fill(values, hashes, [self._waiting.pop() if self._waiting else event, event])
        score, self._pair = next(scores), pair
        return score

    def _catch_up(self) -> None:
        """Learn the events that wait."""
        events, self._waiting = self._waiting, []
        if self._scorer and events:
            slots, learn = np.zeros(len(events), np.int64), np.ones(len(events), np.bool_)
            self._scorer.score(slots, *self._columns(events), learn)
            self._pair = None

    def _columns(self, events: list[Event]) -> tuple[Floats, Hashes]:
        values = np.empty((len(events), len(self._numbers)))
        hashes = np.empty((len(events), len(self._texts)), np.uint64)
        self._fill(values, hashes, events)
        return values, hashes

    def _fill(self, values: Floats, hashes: Hashes, events: list[Event]) -> None:
        """Packing is several times as fast as numpy's reading of lists."""
        if self._numbers:
            cells = [numbers.get(name, nan) for numbers, _ in events for name in self._numbers]
            pack_into(f"{len(cells)}d", values.data, 0, *cells)
        if self._texts:
            marks = [texts.get(name, 0) for _, texts in events for name in self._texts]
            pack_into(f"{len(marks)}Q", hashes.data, 0, *marks)


class Ensemble(_Adapter):
    """Several detectors as one calibrated score. Numbers are features, and text is categories.

    `detectors` is written as in a monitor: `("zscore", {"knn": {"k": 5}})`. None is the default.
    """

    def __init__(self, detectors: Sequence[registry.Choice] | None = None) -> None:
        super().__init__([detectors] if isinstance(detectors, str) else detectors)
        self.detectors = detectors


class _Single(_Adapter):
    _method: ClassVar[str]

    def __init__(self, **parameters: Any) -> None:
        super().__init__([{self._method: parameters}])
        self.parameters = parameters


def _single(method: str, kind: type[Detector]) -> type[_Single]:
    takes = ", ".join(f"`{name}`" for name in kind.__struct_fields__) or "no parameters"
    description = f"{getdoc(kind)}\n\nTakes {takes}."
    members = {"_method": method, "__doc__": description, "__module__": __name__}
    return type(kind.__name__, (_Single,), members)


# Each registered detector, under the name of its own class: `ZScore`, `Knn` and so on.
_SINGLES = {
    kind.__name__: _single(method, kind)
    for method, kind in registry.DETECTORS.items()
    if method != "river"
}
__all__ = ["Ensemble", *_SINGLES]


def __getattr__(name: str) -> type[_Single]:
    if name not in _SINGLES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _SINGLES[name]


def __dir__() -> list[str]:
    return __all__
