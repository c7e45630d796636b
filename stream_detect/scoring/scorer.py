"""One monitor's path from values to scores: forecast, detectors, combiner, calibration."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_detect import detectors as registry
from stream_detect.arrays import Bools, Floats, Hashes, Ints
from stream_detect.detectors.base import OWN_MODEL_AFTER, SHARED_MODEL, Events, Layout
from stream_detect.detectors.level import Level
from stream_detect.detectors.steps import Steps
from stream_detect.first_run import FIRST_RUN
from stream_detect.scoring import calibration, forecast, seasons, tuning
from stream_detect.scoring.combiner import Combiner
from stream_detect.scoring.forecast import Given, Settings
from stream_detect.scoring.verdicts import Evidence, Verdicts
from stream_detect.state import State, Table

FIRST_REVIEW, REVIEW_EVERY = 16, 8192  # events; between them, the gap doubles
NO_TIMES = np.empty(0, np.int64)


class Season(NamedTuple):
    """Which keys get a seasonal profile, and of what."""

    weekly: bool = True
    named: bool = False  # by the user. If not, only keys that send steadily get one,
    room: int = 0  # and only while all keys fit in these bytes
    bytes_per_key: int = 0  # that the caller holds besides


NO_SEASON = Season()


class Scorer:
    """Scores each event against its key's past, then learns from it."""

    def __init__(
        self,
        state: State,
        detectors: Sequence[registry.Choice] | None,
        features: int,
        categories: int,
        secret: bytes | None = None,
        season: Season = NO_SEASON,
        trailing: Sequence[float] = (),
    ) -> None:
        self._state, self._season, self.tuning = state, season, tuning.TUNING
        self._layout = layout = Layout(features, categories, secret)
        choices = detectors or registry.default_ensemble(layout)
        self._detectors = registry.build(choices, layout)
        FIRST_RUN.expect(choices, features, categories)
        state.models.declare("taken", (), np.bool_)
        state.shared.declare("scored", (), np.int64)
        forecast.declare(state, features)
        for detector in self._detectors.values():
            detector.declare(state, layout)
        self._object_bytes = sum(each.object_bytes(layout) for each in self._detectors.values())
        levels = [each for each in self._detectors.values() if isinstance(each, Level)]
        length = min(each.length for each in levels or [Level()])
        self._settings = Settings(
            float(length),
            seasons.WEEK_BINS * season.weekly,
            season.named,
            np.array(trailing or [0.0] * features, float),
        )
        self._combiner = Combiner(state, self._detectors, features, self.tuning)
        calibration.declare(state)
        state.models.reserve(1)
        state.models["taken"][SHARED_MODEL] = state.tables["profiles"]["taken"][0] = True

    def score(
        self,
        slots: Ints,
        values: Floats,
        categories: Hashes,
        learn: Bools,
        times: Ints = NO_TIMES,
        bins: Ints = NO_TIMES,
        trust: Floats | None = None,
        faults: Floats = forecast.NO_FAULTS,
    ) -> Verdicts:
        """Score events in order. `slots` are their keys' rows in `state.keys`."""
        given = Given(slots, values, categories, learn, times, bins, faults=faults)
        if trust is not None:
            given = given._replace(trust=trust)
        evidence: list[Evidence] = []
        start = 0
        while not evidence or start < len(slots):
            due = self._until_review()
            stop = start + due
            if stop < len(slots) and not learn[start:stop].all():
                stop = start + int(np.searchsorted(np.cumsum(learn[start:]), due)) + 1
            steps = Steps()
            evidence.append(self.plan(steps, Given._make(column[start:stop] for column in given)))
            if FIRST_RUN.has_left_forecast:
                FIRST_RUN.has_left_forecast = False
                steps.make_direct(start=1)  # which compiles the others meanwhile
            steps.run()
            learned = np.count_nonzero(learn[start:stop])
            self._state.shared["scored"][0] += learned
            if learned == due:
                self._review()
            start = stop
        return Verdicts(evidence)

    def repeat(
        self, slots: Ints, values: Floats, categories: Hashes, learn: Bools
    ) -> Iterator[float]:
        """The last event's score, for whatever the caller has put in the arrays each time.

        For a few events this is much faster than `score`. `slots` may not change, and any other
        scoring ends the iterator's use.
        """
        given = Given(slots, values, categories, learn, NO_TIMES, NO_TIMES)
        while True:
            steps, due, scored = Steps(), self._until_review(), self._state.shared["scored"].data
            scores = self.plan(steps, given).scores
            steps.make_direct()
            while (learned := sum(learn.tolist())) < due:
                steps.run()
                scored[0] += learned
                due -= learned
                yield scores.item(-1)
            yield self.score(*given).scores.item(-1)

    def _until_review(self) -> int:
        """The events to learn before keys are next reviewed."""
        scored = int(self._state.shared["scored"][0])
        last_power_of_two = 2 ** scored.bit_length() // 2
        every = min(max(FIRST_REVIEW, last_power_of_two), REVIEW_EVERY)
        return every - scored % every

    def plan(self, steps: Steps, given: Given) -> Evidence:
        """Add the steps that score these events, between which no review may fall."""
        state = self._state
        normal = forecast.plan(steps, state, given, self._settings, self.tuning)
        events = Events(
            given.slots,
            state.keys["history"]["model"][given.slots].astype(np.int64),
            given.values,
            normal.points,
            normal.values["centre"],
            normal.units,
            normal.present,
            normal.measures,
            given.categories,
            normal.learn,
            normal.usual,
            normal.learn_usual,
            steps,
        )
        findings = {name: each.plan(state, events) for name, each in self._detectors.items()}
        combined, rarities = self._combiner.plan(findings, events, normal)
        scores = calibration.plan(steps, state, combined, normal, self.tuning)
        categories = self._layout.categories
        return Evidence(normal, categories, self._detectors, findings, rarities, combined, scores)

    def _review(self) -> None:
        """Give a model, and a seasonal profile, to each key that has earned one."""
        keys, models, profiles = self._state.keys, self._state.models, self._profiles
        history = keys["history"]
        ripe = np.flatnonzero((history["events"] >= OWN_MODEL_AFTER) & (history["model"] == 0))
        if len(ripe):
            history["model"][ripe] = rows = take_rows(models, len(ripe))
            for array in models.arrays.values():
                array[rows] = array[SHARED_MODEL]
            # Those that send seldom have too few values to do better than the guess.
            self._combiner.loosen(rows[history["gap"][ripe] <= self.tuning.steady_gap])
        ripe = np.flatnonzero((history["bins"] >= self.tuning.young) & (history["profile"] == 0))
        if len(ripe) and not self._season.named:
            ripe = ripe[history["age"][ripe] <= history["bins"][ripe] * self.tuning.steady_gap]
            # Each key may yet need a model, and a season must never cost a key its place.
            each = (
                keys.row_bytes + models.row_bytes + self._object_bytes + self._season.bytes_per_key
            )
            spare = self._season.room - np.count_nonzero(history["events"]) * each
            ripe = ripe[: max(spare // profiles.row_bytes - profiles["taken"].sum(), 0)]
        if len(ripe) and self._layout.features:
            history["profile"][ripe] = take_rows(profiles, len(ripe))

    @property
    def _profiles(self) -> Table:
        return self._state.tables["profiles"]

    def forget(self, slots: Ints) -> None:
        """Release these keys' models and profiles. The caller then clears their rows."""
        history = self._state.keys["history"][slots]
        for table, rows in (
            (self._state.models, history["model"]),
            (self._profiles, history["profile"]),
        ):
            table.clear(rows[rows > 0].astype(np.int64))

    def forget_seasons(self) -> None:
        """Release every profile. Its swing joins the spread, or it would look like a fault."""
        history, profiles = self._state.keys["history"], self._profiles
        slots = np.flatnonzero(history["profile"])
        rows = history["profile"][slots].astype(np.int64)
        for slot, row in zip(slots.tolist(), rows.tolist(), strict=True):
            swings = [
                (bins["centre"] * (bins["visits"] > 0)).var(axis=-1, dtype=float)
                for bins in (profiles["days"][row], profiles["weeks"][row])
            ]
            self._state.keys["baseline"]["variance"][slot] += np.maximum(*swings)
            recent = self._state.models["recent"][history["model"][slot]]
            recent["slow_error"] += np.sqrt(np.maximum(*swings)) * (history["model"][slot] > 0)
        profiles.clear(rows)
        history["profile"][slots] = 0

    def give_back(self, excess: int) -> None:
        """Free these bytes from profiles that nobody asked for, the least learned first."""
        if self._season.named:
            return
        history = self._state.keys["history"]
        slots = np.flatnonzero(history["profile"])
        slots = slots[np.argsort(history["bins"][slots], kind="stable")]
        slots = slots[: -(-excess // self._profiles.row_bytes)]
        self._profiles.clear(history["profile"][slots].astype(np.int64))
        history["profile"][slots] = 0

    def model_bytes(self, slots: Ints) -> Ints:
        """The memory that each key holds beyond its row in `state.keys`."""
        history = self._state.keys["history"]
        model = (history["model"][slots] > 0) * (self._state.models.row_bytes + self._object_bytes)
        sizes: Ints = model + (history["profile"][slots] > 0) * self._profiles.row_bytes
        return sizes

    def warming(self, slots: Ints) -> Bools:
        """Whether each key's next event would go unscored."""
        ages = self._state.keys["history"]["events"][slots]
        return calibration.warming(self._state, ages, self.tuning)

    def describe(self, slot: int) -> dict[str, Any]:
        """What is known of one key, for a person."""
        key, features = self._state.keys["history"][slot], []
        for own, gate in zip(
            self._state.keys["baseline"][slot],
            self._state.models["gate"][key["model"]],
            strict=True,
        ):
            deviation = float(np.sqrt(own["variance"]))
            features.append(
                {
                    "count": int(own["count"]),
                    "mean": float(own["level"]),
                    "deviation": deviation,
                    "outliers_in_run": int(gate["held"]),
                }
            )
        known: dict[str, Any] = {
            "events": int(key["events"]),
            "warming": bool(self.warming(np.array([slot]))[0]),
            "model": "shared" if key["model"] == SHARED_MODEL else "own",
            "features": features,
        }
        if key["profile"]:
            bins = self._profiles["weeks" if self._season.weekly else "days"][key["profile"]]
            known["season_learned"] = float(np.mean(bins["visits"] > 0))
        return known

    def flush(self) -> None:
        """Bring the state up to date, before a snapshot."""
        for detector in self._detectors.values():
            detector.flush(self._state, self._layout)

    def restored(self) -> None:
        """Take up a state whose tables have just been filled from a snapshot."""
        for detector in self._detectors.values():
            detector.restored(self._state, self._layout)


def take_rows(table: Table, count: int) -> Ints:
    table.reserve(int(np.count_nonzero(table["taken"])) + count)
    rows = np.flatnonzero(~table["taken"])[:count]
    table["taken"][rows] = True
    return rows
