"""Samples of metrics. Whatever their source, each is an event with the same fields."""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import cache, lru_cache

import numpy as np

from stream_detect.arrays import Ints
from stream_detect.config.input import Series
from stream_detect.events.batch import Texts
from stream_detect.events.feeds.series_names import Pairs, join_columns, spell_labels
from stream_detect.events.feeds.tree import Nodes, Tree, hashed, scattered
from stream_detect.events.feeds.unnest import FeedEvents
from stream_detect.events.values import buckets
from stream_detect.events.values.texts import constant_texts, distinct, is_among

FIELDS = ("name", "labels", "type", "value", "buckets")
GAUGE, COUNTER, HISTOGRAM, IGNORED = range(4)
REMEMBERED_NAMES = 1 << 14
BOUND = "le"  # the label in which Prometheus has a bucket's upper bound


def type_names(tree: Tree, types: Ints) -> Nodes:
    return tree.add_texts(constant_texts(("gauge", "counter", "histogram", "ignored")))[types]


def samples(tree: Tree, events: FeedEvents, series: Series) -> FeedEvents:
    holders = events.field(series.value)
    owners, values = tree.members(holders)
    members = values * (values != holders[owners])
    if has_members := members.any():
        numbers = tree.numbers(values)
        kept = np.flatnonzero((members == 0) | ~np.isnan(numbers))  # Telegraf's may be text
        values = np.where(members == 0, values, tree.add_numbers(numbers))
        owners, values, members = owners[kept], values[kept], members[kept]
    # Events without a value stay, to be told of as any missing field is.
    if len(lacking := np.flatnonzero(holders == 0)):
        places = np.searchsorted(owners, lacking)
        owners = np.insert(owners, places, lacking)
        values, members = np.insert(values, places, 0), np.insert(members, places, 0)

    parts = [tree.spans(events.field(path)).take(owners) for path in series.name_paths]
    parts += [tree.spans(members, of_names=True)] if has_members or not parts else []
    spelled = join_columns(tree, parts, b".")
    types = _types(hashed(spelled), series)
    names = tree.add_texts(spelled) * (spelled.ends > spelled.starts)
    of_buckets = np.flatnonzero(types == HISTOGRAM)
    labels, bounds = _labels(tree, events, series, owners[of_buckets])
    return events.take(owners).having(
        name=lambda: names,
        labels=lambda: labels[owners],
        type=lambda: type_names(tree, types),
        value=lambda: values,
        buckets=lambda: scattered(
            of_buckets, _edges(tree, bounds, values[of_buckets]), len(owners)
        ),
    )


def _edges(tree: Tree, bounds: Nodes, totals: Nodes) -> Nodes:
    if not len(bounds):
        return bounds
    is_last = tree.is_among(bounds, "+Inf", "Inf", "inf", "+inf", "Infinity")
    uppers, counts = np.where(is_last, np.inf, tree.numbers(bounds)), tree.numbers(totals)
    packed = tree.add_texts(buckets.pack_alone(uppers, counts))
    return np.where(np.isnan(uppers) | np.isnan(counts), 0, packed)


def _labels(
    tree: Tree, events: FeedEvents, series: Series, of_buckets: Ints
) -> tuple[Nodes, Nodes]:
    """Each event's labels, and the bounds of those of buckets, which are no labels."""
    count = len(events.rows)
    found = [tree.members(events.field(path)) for path in series.label_paths]
    owners, nodes = np.hstack([np.empty((2, 0), np.int64), *found])
    names, bounds = hashed(tree.spans(nodes, of_names=True)), np.zeros(count, np.int64)
    if len(of_buckets):
        is_bucket = np.bincount(of_buckets, minlength=count) > 0
        rows = np.flatnonzero(is_bucket[owners] & is_among(names, BOUND))
        bounds[owners[rows]], nodes[rows] = nodes[rows], 0
    labels = spell_labels(tree, Pairs(owners, names, nodes), count, "__name__".__eq__)
    return tree.add_texts(labels), bounds[of_buckets]


def _types(names: Texts, series: Series) -> Ints:
    words, which = distinct(names)
    type_of = _typist(tuple(series.ignored), tuple(series.gauges), tuple(series.counters))
    return np.array(list(map(type_of, words)), np.int64)[which]


@cache
def _typist(*patterns: tuple[str, ...]) -> Callable[[str], int]:
    """From the patterns of ignored names, of gauges and of counters. The first to fit counts."""
    expressions = [
        re.compile("|".join(map(translate, each)) or "(?!)") for each in (*patterns, ["*_bucket"])
    ]
    rules = list(zip(expressions, (IGNORED, GAUGE, COUNTER, HISTOGRAM), strict=True))
    return lru_cache(REMEMBERED_NAMES)(
        lambda name: next((kind for rule, kind in rules if rule.match(name)), GAUGE)
    )
