"""The detectors' channels, pooled into how unusual an event is and how large.

Its evidence is the mean rarity of the detectors that see its features together, as in Fisher's
method, or one detector's own, less a handicap. Its size is 1 or more if it is plainly large.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_detect.arrays import Array, Floats, Ints, Record, record
from stream_detect.compiled import columns, helper, kernel, prefetch
from stream_detect.detectors.base import Detector, Events, Findings, ahead
from stream_detect.scoring import peaks, tails
from stream_detect.scoring.forecast import MASK_BITS, Forecast
from stream_detect.scoring.tuning import Tuning
from stream_detect.state import State

MEMBER = record(
    first="i8",  # its channels
    stop="i8",
    least_p90="f8",  # these as `Detector` has them
    least_p99="f8",
    weight="f8",
    plain="f8",
    votes="f8",  # in the average
    handicap="f8",  # against the average
    witnesses="f8",  # how many of its largest features' sizes are averaged
    by_feature="?",
    point="?",  # it looks at one value alone
    abrupt="?",
    adds="?",
    joint="?",  # it sees the features together
)
COMBINED = record(
    evidence="f8",  # NaN if no detector has an opinion
    size="f8",
    jump="f8",  # the size of what has happened at this very event
    suspects="i8",  # the set of features at fault
    deviations="f8",  # by which its rarest value is from normal
    routine="?",  # these two as in `forecast.VALUE`, if that value is at fault
    repeated="?",
    gross="?",  # a value is far from normal
    unheard_of="?",  # and far outside all that its key has sent
)


class _Learned(NamedTuple):
    scales: Array  # [model, channel]
    streaks: Array  # [key]: its unusual events in a row
    slots: Ints
    models: Ints


class Combiner:
    def __init__(
        self, state: State, detectors: Mapping[str, Detector], features: int, tuning: Tuning
    ) -> None:
        # Those that see the features together come last, as they need to know what the others saw.
        order = sorted(detectors.items(), key=lambda item: (not item[1].by_feature, repr(item[1])))
        self._state, self._tuning = state, tuning
        self._members = np.zeros(len(order), MEMBER)
        self._channels: dict[str, slice] = {}
        fields, repeats, first = [], Counter[str](), 0
        for member, (name, each) in zip(self._members, order, strict=True):
            member.first, member.stop = first, first + (features if each.by_feature else 1)
            member.least_p90, member.least_p99 = each.ordinary
            member.weight, member.plain, member.adds = each.weight, each.plain, each.adds
            member.by_feature, member.abrupt = each.by_feature, each.abrupt
            member.point = each.cause == "value"
            # Among many features, one or another is always acting up.
            member.witnesses = min(1 + (features - 1) / tuning.witnesses**2, tuning.witnesses)
            if each.cause == "level":  # and drifting a little; `zscore` sees one that goes far
                member.plain *= member.witnesses
            member.joint = each.cause == "combination"
            member.votes = each.votes * member.joint
            if member.joint and features == 1 and order[0][1].by_feature:
                # One feature has no combinations, so its own score speaks for these.
                member.votes, member.weight, member.plain = 0, each.weight / tuning.solo, np.inf
            self._channels[name], first = slice(member.first, member.stop), member.stop
            # A field for each detector, so that the others keep theirs when the list changes.
            repeats[method := type(each).__name__] += 1
            fields.append((f"{method}{repeats[method]}", tails.SCALE, (first - member.first,)))
        if self._members["votes"].any():
            # There are many single features, and they alone say nothing of the others.
            self._members["handicap"] = tuning.solo / np.where(self._members["by_feature"], 1, 3)
        state.keys.declare("streak", (), np.int32)
        state.models.declare("scales", (), fields)

    @property
    def _scales(self) -> Array:
        """[model, channel]."""
        stored = self._state.models["scales"]
        return stored.view(tails.SCALE).reshape(len(stored), -1)

    def loosen(self, models: Ints) -> None:
        """Let these copies of the shared model soon find scales of their own.

        A long tail may be other keys'. And young keys have no gate, so that a fleet's first rush
        can inflate the shared scale.
        """
        scales, members, clip = self._scales[models], self._members, self._tuning.clip
        each = members.repeat(members["stop"] - members["first"])
        long = each["by_feature"] & (scales["p99"] > clip * scales["p90"])
        inflated = each["by_feature"] & (scales["p90"] > clip * each["least_p90"])
        scales["p90"][inflated] = scales["p99"][inflated] = 0
        unsure = long | inflated.any(axis=1, keepdims=True)
        scales["count"][unsure] = np.minimum(scales["count"][unsure], self._tuning.least_memory)
        self._scales[models] = scales

    def plan(
        self, findings: Mapping[str, Findings], events: Events, forecast: Forecast
    ) -> tuple[Array, dict[str, Floats]]:
        """COMBINED for each event, and each detector's rarities as [channel, event]."""
        scales = self._scales
        rarities, combined = columns(scales.shape[1], len(events)), np.empty(len(events), COMBINED)
        raws = [np.atleast_2d(findings[name].raw) for name in self._channels]
        events.steps.add(partial(np.concatenate, raws, out=rarities[:, : len(events)]))
        learned = _Learned(scales, self._state.keys["streak"], events.slots, events.models)
        largest = np.empty(int(self._tuning.witnesses))
        events.steps.add(
            _combine, self._members, learned, forecast, self._tuning, largest, rarities, combined
        )
        return combined, {name: rarities[self._channels[name], : len(events)] for name in findings}


@helper
def _bit(member: Record, channel: int) -> int:
    """The set of features that a channel speaks of."""
    return int(1 << (channel - member.first) % MASK_BITS) if member.by_feature else -1


@helper
def _feature_size(member: Record, size: float, value: Record, tuning: Tuning) -> float:
    """Over what would be plain, by what its series has done before."""
    if member.abrupt and value.prominence >= 0:
        return float(np.sqrt(np.sqrt(size * value.prominence)) / tuning.prominent)
    size *= peaks.record_factor(np.float64(value.beyond), tuning)
    if member.point:
        size *= (1 + value.held) / np.float64(value.familiar)
    return float(size / (tuning.plain * member.plain))


@helper
def _size(
    member: Record,
    scales: Array,
    raws: Floats,
    values: Array,
    largest: Floats,
    result: Record,
    tuning: Tuning,
) -> tuple[float, float]:
    """A detector's size over what would be plain, and that of its largest channel as it stands."""
    bare, witnesses, suspects, culprits = 1.0, 0, 0, 0
    for channel in range(member.first, member.stop):
        p90, p99 = tails.percentiles(scales[channel], member, tuning)
        prominent = member.abrupt and values[channel - member.first].prominence > 0
        if not raws[channel] > (0 if prominent else p99):
            continue
        size = raws[channel] / np.sqrt(p90 * p99)
        bare = max(bare, size * (raws[channel] > p99))
        if not member.by_feature:
            is_known = not member.joint or scales[channel].count >= tuning.young
            return size / (tuning.plain * member.plain) * is_known, bare
        size = _feature_size(member, size, values[channel - member.first], tuning)
        suspects |= _bit(member, channel) * (size >= 1)
        culprits |= _bit(member, channel) * (size >= tuning.leeway)
        size *= tuning.clip  # a feature bears witness from this far below plain
        for place in range(witnesses):
            largest[place], size = max(largest[place], size), min(largest[place], size)
        if size > 1 and witnesses < len(largest):
            largest[witnesses], witnesses = size, witnesses + 1
    if not witnesses or largest[0] < tuning.clip:
        return 0.0, bare
    size = 1 / tuning.clip
    for place in range(witnesses):
        size *= largest[place] ** (min(max(member.witnesses - place, 0.0), 1.0) / member.witnesses)
    # Beside a large fault, a feature that is barely plain is no second one.
    result.suspects |= culprits if size >= tuning.leeway else suspects * (size >= 1)
    return size, bare


@helper
def _rate(
    member: Record, scales: Array, raws: Floats, learn: bool, held: int, tuning: Tuning
) -> tuple[float, int]:
    """Rate a detector's channels in place, and learn them. Returns the most, or -1, and which."""
    highest, which = -1.0, 0
    for channel in range(member.first, member.stop):
        raw, scale = raws[channel], scales[channel]
        if np.isnan(raw):
            continue
        if member.joint and scale.count < tuning.young:
            raws[channel] = np.nan
            if learn:
                tails.start(scale, raw, tuning)
            continue
        p90, p99 = tails.percentiles(scale, member, tuning)
        if learn and (not held or member.abrupt or not held & _bit(member, channel)):
            tails.track(scale, raw, p90, p99, tuning)
        raws[channel] = rarity = tails.rarity(raw, p90, p99) * member.weight
        which, highest = channel if rarity > highest else which, max(highest, rarity)
    return highest, which


@kernel
def _combine(
    members: Array,
    learned: _Learned,
    forecast: Forecast,
    tuning: Tuning,
    largest: Floats,
    rarities: Floats,
    combined: Array,
) -> None:
    """`rarities[channel, event]` holds raw scores at first. Rates them, and pools them."""
    features = forecast.values.shape[1]
    among, each = np.log10(max(features, 1)), 1 / max(features, 1)
    for event in range(len(combined)):
        result, summary, slot = combined[event], forecast.events[event], learned.slots[event]
        prefetch(learned.scales, ahead(learned.models, event + 2))
        prefetch(forecast.values, min(event + 2, len(combined) - 1))
        scales, raws, values = (
            learned.scales[learned.models[event]],
            rarities[:, event],
            forecast.values[event],
        )
        result.size = result.jump = result.deviations = result.suspects = 0
        result.evidence, result.routine = np.nan, False
        result.repeated = result.gross = result.unheard_of = False
        # An episode counts once, or the percentiles would climb with it.
        learn = (
            forecast.learn[event] and not tuning.clip < learned.streaks[slot] < tuning.least_memory
        )
        highest, total, votes, added = -1.0, 0.0, 0.0, 0.0
        rarest, suspect, is_a_value, explained = 0.0, 0, False, 1.0  # of single features
        for number in range(len(members)):
            member = members[number]
            size, bare = _size(member, scales, raws, values, largest, result, tuning)
            if bare > 1 or size:
                size /= explained if member.joint else 1.0
                explained = max(explained, bare * member.by_feature)
                result.size = max(result.size, size)
                result.jump = max(result.jump, size * member.abrupt)
            rarity, channel = _rate(member, scales, raws, learn, summary.held, tuning)
            if rarity < 0:
                continue
            alone = rarity
            if member.by_feature:
                if rarity > rarest:
                    rarest, suspect, is_a_value = rarity, channel - member.first, member.point
                alone = rarity = max(rarity - among, rarity * each)
            elif member.joint and explained > 2:
                # One feature's long tail is no rarer for being seen twice.
                alone = min(rarity, rarest)
            highest = max(highest, alone - member.handicap / max(alone, 1.0), 0.0)
            added += member.adds * max(rarity - 2, 0.0)
            total, votes = total + rarity * member.votes, votes + member.votes
        if highest < 0:
            continue
        result.evidence = max(highest, total / max(votes, 1)) + added
        if is_a_value and rarest > result.evidence / 2:
            result.routine, result.repeated = values[suspect].routine, values[suspect].repeated
        if rarest:
            result.suspects |= 1 << suspect % MASK_BITS
            result.deviations = abs(forecast.points[event, suspect])
        if rarest >= tuning.gross:
            result.gross = result.deviations >= tuning.gross
            result.unheard_of = values[suspect].beyond >= tuning.worse
        if forecast.learn[event]:
            streak = learned.streaks[slot] + (tuning.hold if result.evidence >= tuning.gross else 1)
            learned.streaks[slot] = min(streak, 1 << 30) * (result.evidence > tuning.leeway)
