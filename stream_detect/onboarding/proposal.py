"""Chooses monitors for a sample of events: a key, a time, features and categories."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from stream_detect.config.input import Input
from stream_detect.errors import UserError
from stream_detect.events.objects import flattened
from stream_detect.events.roles import Profile, as_feature, mostly, profiles
from stream_detect.onboarding import fleets, metrics
from stream_detect.onboarding.change_logs import change_log
from stream_detect.onboarding.draft import Draft, Sample, Setting, Settings, given, monitor
from stream_detect.onboarding.logs import (
    EPISODE_SECONDS,
    learn_templates,
    message_field,
    of_messages,
    of_requests,
    why_not_watched,
)
from stream_detect.onboarding.percentages import Percentage, percentages
from stream_detect.onboarding.senders import of_senders
from stream_detect.onboarding.times import choose_time, events_in, silence, time_settings
from stream_detect.wording import suggestion

RECORD_KEY = "$key"
ENTITY_WORDS = {
    *("host", "hostname", "server", "node", "pod", "instance", "container", "service", "machine"),
    *("device", "sensor", "meter", "vehicle", "station", "store", "symbol", "ip", "tenant"),
    *("user", "client", "customer", "account", "card"),
}
CODE_WORDS = {"status", "code", "method", "type", "kind", "state", "result", "currency"}
CATEGORY_WORDS = CODE_WORDS | {"level"}  # a level that is a number is a measurement
MOST_CATEGORY_VALUES = 100
MOST_FEATURES = 32
WHY_LEFT_OUT = {
    "number": f"beyond the first {MOST_FEATURES} numbers",
    "time": "a time",
    "id": "an id",
    "label": "a label; measure against it with scan --label",
    "free text": "free text",
    "list": "a list",
    "empty": "no value in the sample",
}


def propose(sample: Sample, key: str | None = None, time: str | None = None) -> Draft:
    """`key` and `time` are the user's own choices, if any."""
    paths = {path: None for event in sample.events for path, _ in flattened(event)}
    for path in (key, time):
        if path not in (None, RECORD_KEY, *paths):
            raise UserError(f"the sample has no field {path!r}. {suggestion(path or '', paths)}")
    settings = sample.input or Input()
    if settings.pattern == "access" and not key:
        return _of_access_log(sample)
    if not (settings.has_series or settings.feed == "otlp_spans"):
        return _of_rows(sample, key, time)
    if key:
        raise UserError("--key does not apply to metrics and spans; change `key` in the draft")
    is_spans = settings.feed == "otlp_spans"
    return metrics.of_spans(sample) if is_spans else metrics.of_series(sample, time)


def _of_access_log(sample: Sample) -> Draft:
    fields = profiles(sample.events)
    when = choose_time(fields, len(sample.events))
    monitors = [of_requests(), *of_senders(sample.events, fields, when)]
    return Draft(time_settings(when), sample.input, monitors)


def _of_rows(sample: Sample, key: str | None, time: str | None) -> Draft:
    events = [dict(flattened(event)) for event in sample.events]
    fields = {each.path: each for each in profiles(events)}
    keyed_by, changes = _partition_field(sample, fields), change_log(fields)
    own_times = [[fields[path]] for path in (changes.times if changes else ()) if path in fields]
    chosen = (choose_time(each, len(events)) for each in (*own_times, fields.values()))
    when = fields[time] if time else next(filter(None, chosen), None)
    draft, timed = Draft(time_settings(when), sample.input, [], keyed_by), when or sample.stamped
    rest = [each for each in fields.values() if each is not when]
    if RECORD_KEY in (keyed_by, key):
        fields[RECORD_KEY] = Profile(RECORD_KEY, "id", list(filter(None, sample.record_keys)))

    if changes:
        draft.keyed_by = None if keyed_by == RECORD_KEY != key else keyed_by  # no monitor's key
        rest, draft.left_out = changes.columns(rest, when)
        draft.monitors += [changes.of_deletes()] if timed else []
    told: list[str] = []
    if message := None if changes else message_field(rest):
        draft.left_out = {each.path: why for each in rest if (why := why_not_watched(each))}
        rest = [each for each in rest if each is not message and each.path not in draft.left_out]
        labels = fleets.named_labels(rest)
        episode = events_in(EPISODE_SECONDS, events, when)
        draft.monitors += of_messages(message, key, labels, bool(timed), episode)
        draft.monitors += of_senders(events, rest, when)
        told += labels.values()
        draft.templates = learn_templates(message.values)
    if pair := None if key or changes else metrics.name_and_value(events, rest):
        used, monitors = metrics.of_rows(events, rest, *pair, when)
        monitors += [] if message else of_senders(events, rest, when, are_metrics=True)
    else:
        record_key = [fields[RECORD_KEY]] if RECORD_KEY in fields and not changes else []
        possible = _possible_keys(sample, rest) + record_key
        who = fields[key] if key else _key(possible, keyed_by, len(events))
        rest = [each for each in rest if each is not who]
        labels = fleets.key_labels(events, rest, who) if who and who.path != RECORD_KEY else {}
        rest = [each for each in rest if each.path not in labels.values()]
        categories = list(filter(_is_category, rest))
        numbers = [each for each in rest if each.role == "number" and each not in categories]
        # A log's rare levels and paths are everyday events, and its templates tell more.
        used = numbers[:MOST_FEATURES] + ([] if message else categories)
        wait = None if changes or message else silence(events, when, who.path if who else None)
        paths = [each.path for each in used if each not in categories]
        group = fleets.peers(events, [who.path], labels, paths) if who and timed else None
        own = _of_events(
            who,
            changes.kept if changes else None,
            *fleets.settings(labels, group),
            *_watched(used, categories, bool(timed)),
            Setting("silence", wait, "they send by the clock")
            if wait
            else Setting("silence", "10m", "would tell when events stop", True),
        )
        monitors = [own] if used or (timed and not message) else []
    draft.monitors[:0] = monitors
    unused = {
        each.path: _why_left_out(each)
        for each in rest
        if each not in used and each.path not in told
    }
    draft.left_out = unused | draft.left_out
    return draft


def _of_events(key: Profile | None, where: str | None, *others: Setting) -> Settings:
    keyless = "FIELD", "would give each host, user or device its own model", True
    name = "traffic" if any(each.name == "window" for each in others) else "events"
    own = (key.path, f"a model for each; {key.distinct:,} in the sample") if key else keyless
    return [*monitor(name, key=own, where=where), *others]


def _watched(used: list[Profile], categories: list[Profile], timed: bool) -> Settings:
    numbers = [each for each in used if each not in categories]
    limits = percentages({each.path: each.values for each in numbers})
    features = [_feature(each, limits.get(each.path), timed) for each in numbers]
    rare = [
        Setting("", each.path, f"{each.distinct} in the sample")
        for each in used
        if each in categories
    ]
    return given(
        features=features or None,
        categories=(rare or None, "a rare value is an anomaly"),
        window=(None if used else "1m", "there are no numbers, so events are counted"),
    )


def _feature(field: Profile, limit: Percentage | None, timed: bool) -> Setting:
    if limit is None:
        return Setting("", as_feature(field.path), _such_as(field))
    return Setting("", {field.path: limit.settings(timed)}, limit.comment)


def _such_as(field: Profile) -> str:
    """For numbers only: text may be personal, and the draft will be shared."""
    shown = (f"{each:.6g}" if isinstance(each, float) else str(each)[:32] for each in field.values)
    return "such as " + ", ".join(list(dict.fromkeys(shown))[:3])


def _why_left_out(each: Profile) -> str:
    if each.role in ("text", "flag"):
        if _is_named_an_id(each):
            return WHY_LEFT_OUT["id"]
        if _is_category(each):
            return "the messages' templates tell more"
        return "never changes" if each.distinct == 1 else "too many values for a category"
    return WHY_LEFT_OUT[each.role]


def straddlers(keys: Iterable[Hashable], partitions: Iterable[int]) -> int:
    """How many keys were seen in more than one partition."""
    places = defaultdict(set)
    for key, partition in zip(keys, partitions, strict=True):
        places[key].add(partition)
    return sum(len(seen) > 1 for seen in places.values())


def _partition_field(sample: Sample, fields: dict[str, Profile]) -> str | None:
    """A wrong guess would split models, so it takes record keys that each stay in one partition."""
    keys = sample.record_keys
    if not keys or None in keys or straddlers(keys, sample.partitions):
        return None
    for path in fields:
        if all(str(event.get(path)) == key for event, key in zip(sample.events, keys, strict=True)):
            return path
    # Record keys that merely stand for a field, as "host:7" does for 7.
    for path in fields if len(set(keys)) <= len(keys) / 2 else ():
        values = [str(event.get(path)) for event in sample.events]
        if len(set(zip(values, keys, strict=True))) == len(set(values)) == len(set(keys)) > 1:
            return path
    return RECORD_KEY


def _possible_keys(sample: Sample, fields: list[Profile]) -> list[Profile]:
    """A batch's id repeats in all its events, and the hour on every day. Neither is anybody."""
    inner = sample.input and sample.input.unnest not in (None, ".") and f"{sample.input.unnest}."

    def names_the_record(each: Profile) -> bool:
        return (
            bool(inner)
            and not each.path.startswith(str(inner))
            and each.distinct > sample.records / 2
        )

    return [
        each
        for each in fields
        if each.words not in (["time"], ["date"]) and not names_the_record(each)
    ]


def _key(fields: Iterable[Profile], keyed_by: str | None, events: int) -> Profile | None:
    def is_entity(each: Profile) -> bool:
        naming = [word for word in each.words if word not in ("id", "name", "number", "address")]
        return bool(ENTITY_WORDS & set(naming[-1:] or each.path.lower().split(".")[-2:-1]))

    def fits(each: Profile) -> bool:
        if len(each.values) < events / 2 or CATEGORY_WORDS & set(each.words[-1:]):
            return False
        chosen = each.path == keyed_by
        if each.role not in ("text", "id") and not (chosen and each.role == "number"):
            return each.role == "number" and is_entity(each) and mostly(map(_is_whole, each.values))
        # A fleet may be larger than the sample.
        is_machine = fleets.known_name(each.path) in fleets.MACHINES
        repeats = each.distinct <= len(each.values) / 2
        return (repeats and each.distinct > 1) or (
            is_entity(each) and (chosen or is_machine or each.distinct < len(each.values))
        )

    def merit(each: Profile) -> tuple[bool, bool, bool, int]:
        is_id = "id" in each.words
        return each.path == keyed_by, is_entity(each), is_id, each.distinct

    return max(filter(fits, fields), key=merit, default=None)


def _is_named_an_id(each: Profile) -> bool:
    return each.words[-1:] in (["id"], ["uuid"])


def _is_whole(value: Any) -> bool:
    return str(value).isdecimal()


def _is_category(each: Profile) -> bool:
    coded = bool(CODE_WORDS & set(each.words[-1:])) and mostly(map(_is_whole, each.values))
    if not (each.role in ("text", "flag") or (each.role == "number" and coded)):
        return False
    most = min(MOST_CATEGORY_VALUES, max(2, len(each.values) // 5))
    return not _is_named_an_id(each) and (coded or each.distinct > 1) and each.distinct <= most
