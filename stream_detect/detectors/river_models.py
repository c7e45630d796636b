"""Making river's estimators from a configuration, and driving them one event at a time."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from importlib import import_module
from math import log, nan
from typing import Any

from river import base

from stream_detect.errors import UserError
from stream_detect.wording import suggestion

# Only classes that these modules of river export can be named. None reads files or runs text.
MODULES = (
    "anomaly",
    "forest",
    "linear_model",
    "neighbors",
    "optim",
    "optim.initializers",
    "optim.losses",
    "optim.schedulers",
    "preprocessing",
    "stats",
    "time_series",
    "tree",
)
DETECTORS = (base.AnomalyDetector, base.SupervisedAnomalyDetector)
# Their scores crowd below 1, where no tail could be fitted.
BOUNDED = ("HalfSpaceTrees", "GaussianScorer")
# Parameters that say for how many events a detector answers 0, whatever it is shown.
WARM_UPS = ("grace_period", "window_size", "warmup_period")

Features = dict[int, float]


def make(choice: Mapping[str, Any], module: str, kinds: tuple[type, ...] = (base.Base,)) -> Any:
    """An estimator from `{model: NAME, parameter: value, ...}`. Values may be estimators too."""
    parameters = dict(choice)
    name = str(parameters.pop("model", "")).removeprefix("river.")
    place, _, name = name.rpartition(".")
    if (place or module) not in MODULES:
        raise UserError(f"{place!r} cannot be named. {suggestion(place, MODULES)}")
    exports = import_module(f"river.{place or module}")
    classes = {
        each: kind
        for each in exports.__all__
        if inspect.isclass(kind := getattr(exports, each)) and issubclass(kind, kinds)
    }
    if name not in classes:
        hint = suggestion(name, classes) if classes else ""
        raise UserError(f"river.{place or module} has no {name!r} that fits here. {hint}".strip())
    known = inspect.signature(classes[name]).parameters
    for key, value in parameters.items():
        if key not in known:
            raise UserError(f"{name} has no parameter {key!r}. {suggestion(key, known)}")
        if key == "limits":
            raise UserError("limits: name a scaler instead; river sees no feature names")
        if isinstance(value, Mapping):
            parameters[key] = make(value, place or module)
    if "seed" in known and parameters.get("seed") is None:
        parameters["seed"] = 0  # the same log must give the same alerts
    return classes[name](**parameters)


class Model:
    """One key's river detector, behind its scaler.

    A supervised detector judges a target, so there is one for each feature, given the others.
    """

    def __init__(
        self, detector: Mapping[str, Any], scaler: Mapping[str, Any] | None, features: int
    ) -> None:
        first = make(detector, "anomaly", DETECTORS)
        self._name = type(first).__name__
        if scaler is None and self._name == "HalfSpaceTrees":
            scaler = {"model": "MinMaxScaler"}  # it can only split values between 0 and 1
        self._scaler = scaler and make(scaler, "preprocessing", (base.Transformer,))
        self._warming = next(filter(None, (getattr(first, each, 0) for each in WARM_UPS)), 1)
        self._supervised = isinstance(first, base.SupervisedAnomalyDetector)
        self._detectors = [deepcopy(first) for _ in range(features if self._supervised else 1)]

    def score(self, features: Features, learn: bool) -> float:
        """Score an event, and then perhaps learn it. NaN while the detector warms up."""
        scaled = self._scaler.transform_one(features) if self._scaler else features
        # Scoring moves this one's threshold.
        restless = self._name == "PredictiveAnomalyDetection" and not learn
        detectors = deepcopy(self._detectors) if restless else self._detectors
        score = nan
        with suppress(ArithmeticError):  # such as a division by zero on constant data
            if not self._warming:
                calls = self._calls(detectors, scaled)
                score = max(each.score_one(*given) for each, given in calls)
        if learn:
            self.learn(features)
        return -log(max(1 - score, 0) + 1e-17) if self._name in BOUNDED else float(score)

    def learn(self, features: Features) -> None:
        self._warming = max(self._warming - 1, 0)
        if self._scaler:
            self._scaler.learn_one(features)
            features = self._scaler.transform_one(features)
        for each, given in self._calls(self._detectors, features):
            with suppress(ArithmeticError):
                each.learn_one(*given)

    def _calls(self, detectors: list[Any], features: Features) -> list[tuple[Any, tuple[Any, ...]]]:
        if not self._supervised:
            return [(detectors[0], (features,))]
        return [
            (each, ({name: x for name, x in features.items() if name != target}, features[target]))
            for each, target in zip(detectors, features, strict=False)
        ]
