"""Each key's baseline and gate, and what the keys have in common."""

import numpy as np

from stream_detect.arrays import Floats
from stream_detect.state.migrations.base import Settings
from stream_detect.state.migrations.forecasts import records
from stream_detect.state.tables import Table, Tables

# The columns of an old baseline, an old population, and the old `level` detector.
COUNT, MEAN, VARIANCE, LAST, STEP, RUN, RUN_COUNT, RUN_MEAN, RUN_VARIANCE = range(9)
FORMER_MEAN, FORMER_DEVIATION = 9, 10
NEGATIVE, JUMPS = 6, 7
LEVEL_VARIANCE = 3

SUSTAINED = 4  # outliers, from which a run was no longer learned
REACH = 4.0  # deviations; no records were kept, so they are put this far out
FARTHEST = 6.0  # deviations, at which the gate clips
GROWN = 256  # values
RETURN_DAYS = 10.0


def deviation(variance: Floats, step: Floats) -> Floats:
    least: Floats = np.maximum(np.sqrt(variance), np.maximum(step / 2, 1e-150))
    return least


def convert(keys: Table) -> Floats:
    """Returns the old baselines, as [key, feature, column]."""
    old = keys.arrays.pop("baseline")
    keys.declare("baseline", old.shape[1:2], records.BASELINE)
    new = keys["baseline"]
    for column, name in enumerate(("count", "level", "variance", "last", "step")):
        new[name] = old[..., column]
    reach = REACH * np.sqrt(new["variance"])
    new["low"], new["high"] = new["level"] - reach, new["level"] + reach
    return old


def add_models(tables: Tables, settings: Settings, old: Floats) -> None:
    """The frame and the short forecast start empty, and set out from the baseline."""
    keys, models = tables["keys"], tables["models"]
    models.declare("peaks", old.shape[1:2], records.PEAKS)
    for name, dtype in ("recent", records.RECENT), ("gate", records.GATE), ("frame", records.FRAME):
        models.declare(name, old.shape[1:2], dtype)
    slots = np.flatnonzero(keys["model"])
    rows, old, new = keys["model"][slots], old[slots], keys["baseline"][slots]
    age, gap = (keys["history"][name][slots, None] for name in ("age", "gap"))
    gate, spread = models["gate"][rows], deviation(old[..., VARIANCE], old[..., STEP])
    for label in [each.label for each in settings.detectors if each.method == "level"][:1]:
        levels = models[f"{label}.levels"][rows]
        gate["count"] = np.minimum(levels[..., COUNT], GROWN)
        gate["variance"] = np.minimum(levels[..., LEVEL_VARIANCE], spread**2) / spread**2

    # Under a season the old baseline was of residuals.
    unit = np.sqrt(new["variance"]) / spread if settings.season else np.ones(spread.shape)
    last, shift = old[..., LAST] - old[..., MEAN], old[..., RUN_MEAN] - old[..., MEAN]
    held = (old[..., RUN] >= SUSTAINED) & (np.abs(last) > 2 * spread)
    far = np.clip(shift, -FARTHEST * spread, FARTHEST * spread) / spread
    since = np.maximum(age - gap * old[..., RUN_COUNT], 0)
    hold = {
        **dict.fromkeys(("held", "run"), np.maximum(old[..., RUN_COUNT], SUSTAINED)),
        **dict.fromkeys(("smooth", "latest"), far),
        **dict.fromkeys(("since", "reviewed"), since),
        "unrest": np.abs(far),
        "latest_unrest": np.abs(far),
        "shift": shift * unit,
        "steepest": np.abs(shift * unit),  # it is taken for a step, not a trend
        "shift_variance": old[..., RUN_VARIANCE] * unit**2,
        "previous": last * unit,
    }
    for name, value in hold.items():
        gate[name] = np.where(held, value, 0)
    # But from there, a shift under way would look like a new jump.
    effect = new["last"] - new["level"] if settings.season else 0.0
    error = deviation(new["variance"], new["step"])
    following = {
        **dict.fromkeys(("medium", "fast", "magnitude"), new["level"] + effect + last * unit),
        **dict.fromkeys(("medium_season", "fast_season"), effect),
        **dict.fromkeys(("medium_error", "fast_error", "error"), error),
        "slow_error": error + np.abs(shift * unit),
        "count": GROWN / 4,
    }
    for name, value in following.items():
        models["recent"][name][rows] = np.where(held, value, 0)
    adopted = old[..., FORMER_DEVIATION] > 0
    gate["adopted"] = np.where(adopted, (old[..., MEAN] - old[..., FORMER_MEAN]) * unit, 0)
    gate["adopted_until"] = np.where(adopted, age + RETURN_DAYS, 0)
    models["gate"][rows] = gate


def convert_population(tables: Tables, settings: Settings) -> None:
    shared = tables["shared"]
    olds = shared.arrays.pop("population")[0]
    shared.declare("population", (len(olds),), records.POPULATION)
    for feature, (old, new) in enumerate(zip(olds, shared["population"][0], strict=True)):
        own = tables["keys"]["baseline"][:, feature]
        own = own[own["count"] > 0]
        if not settings.season:
            new["count"], new["level"], new["variance"] = old[: VARIANCE + 1]
            new["signed"] = old[NEGATIVE] > 0
            for at, name in enumerate(("jumps", "log_jump", "jump_scatter", "stays", "usual_jump")):
                new[name] = old[JUMPS + at]
        elif len(own):
            new["count"], new["level"] = np.minimum(own["count"], 16).sum(), own["level"].mean()
            new["variance"] = own["level"].var() + own["variance"].mean()
            new["signed"] = (own["low"] + REACH * np.sqrt(own["variance"]) < 0).any()
        if len(own := own[own["count"] >= 4]):
            count = np.minimum(own["count"], GROWN / 2)
            variance = deviation(own["variance"], own["step"]) ** 2
            logs = np.log([own["level"] ** 2 + variance, variance])
            for name, value in _spread_by_level(logs, count).items():
                new[name] = value


def _spread_by_level(logs: Floats, count: Floats) -> dict[str, float]:
    """The regression of the keys' log variances on their log squared levels."""
    chance = 2 / (count - 1)
    weights = 1 / (chance + 0.1)
    means = np.average(logs, axis=1, weights=weights)
    across, up = logs - means[:, None]
    scatter, covariance = np.average([across * across, across * up], axis=1, weights=weights)
    slope = np.clip(covariance / scatter, 0, 1) if scatter else 0
    # Each key lies near a line that it helped to fit, so a few keys say little of the next.
    unlikeness = np.average((up - slope * across) ** 2 - chance, weights=weights) + 2 / len(count)
    return {
        "lessons": np.floor(np.log2(count / 2)).sum(),
        "weight": min(weights.sum(), 2000.0),
        "log_level": means[0],
        "log_variance": means[1],
        "level_scatter": scatter,
        "covariance": covariance,
        "unlikeness": unlikeness,
    }
