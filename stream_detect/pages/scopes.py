"""Finds the fewest labels that account for the keys that have a symptom.

It starts from the whole fleet, and splits off the label value in which those keys are most
surprisingly concentrated, given the census. It does the same inside that value, and among the
keys that are left. Keys that no label accounts for stay alone, unless they are a crowd.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import exp, lgamma, log
from typing import NamedTuple

from stream_detect.pages.roster import Cell, Label, cell_of
from stream_detect.pages.symptoms import Labels

CHANCE = 0.05  # that scattered keys are taken for concentrated ones
CHANCE_OF_ALL = 0.2  # the same, for a label that every key with the symptom has
MOST_PARTS = 3  # more faults than this at once, with one symptom, are one wider fault
CONTRAST = 4  # a part stands out if its share of keys with the symptom is this many times higher
FEW, SHARE, FLOOD = 5, 0.1, 20  # a crowd is a few that are this share of the keys, or a flood


class Count(NamedTuple):
    hit: int  # keys with the symptom
    keys: int

    def without(self, part: "Count") -> "Count":
        return _count(self.hit - part.hit, self.keys - part.keys)

    @property
    def share(self) -> float:
        return self.hit / max(self.keys, 1)

    @property
    def is_most(self) -> bool:
        return self.hit >= 2 and self.share > 0.5

    @property
    def is_crowd(self) -> bool:
        return self.is_most or self.hit >= FLOOD or (self.hit >= FEW and self.share >= SHARE)


def _count(hit: int, keys: int) -> Count:
    """An alert's labels can be older or newer than the census."""
    return Count(hit, max(hit, keys))


Cells = dict[Cell, Count]


class Scope(NamedTuple):
    labels: Labels
    cells: set[Cell]  # of its members
    inside: Count
    outside: Count


def find_scopes(
    hits: Mapping[Cell, int], census: Mapping[Cell, int], names: Sequence[str]
) -> list[Scope]:
    """`hits` counts the keys with the symptom. Between labels that tie, the first name wins."""
    cells = tally(hits, census)
    scopes = []
    for path, members in _explain(cells, (), names):
        labels = _fewest(path, cells)
        inside = total(within(cells, labels))
        scopes.append(Scope(dict(labels), set(members), inside, total(cells).without(inside)))
    return scopes


def tally(hits: Mapping[Cell, int], census: Mapping[Cell, int]) -> Cells:
    cells = {cell: Count(0, keys) for cell, keys in census.items()}
    return cells | {cell: Count(hit, census.get(cell, 0)) for cell, hit in hits.items()}


def within(cells: Cells, labels: Sequence[Label]) -> Cells:
    wanted = set(labels)
    return {cell: count for cell, count in cells.items() if wanted.issubset(cell)}


def total(cells: Cells) -> Count:
    return _count(sum(c.hit for c in cells.values()), sum(c.keys for c in cells.values()))


def _explain(cells: Cells, path: Cell, names: Sequence[str]) -> list[tuple[Cell, Cells]]:
    """The groups among these cells, which all have the labels of `path`."""
    whole, rest = [(path, cells)], cells
    parts: list[tuple[Label, Cells]] = []
    while label := _most_telling(rest, names, path, first=not (path or parts)):
        if len(parts) == MOST_PARTS:
            return whole
        parts.append((label, within(rest, [label])))
        rest = {cell: count for cell, count in rest.items() if label not in cell}
    left = total(rest)
    if not parts:
        return whole if path or left.is_crowd else []
    if path and len(parts) > 1 and total(cells).is_most:
        return whole
    if left.is_crowd and CONTRAST * left.share >= total(cells).without(left).share:
        return whole
    found = [each for label, part in parts for each in _explain(part, (*path, label), names)]
    if len(found) > MOST_PARTS:
        return whole
    return found + [(path, rest)] * left.is_crowd


def _most_telling(cells: Cells, names: Sequence[str], path: Cell, first: bool) -> Label | None:
    everyone = total(cells)
    if everyone.hit < 2:
        return None
    hits: Counter[Label] = Counter()
    keys: Counter[Label] = Counter()
    for cell, count in cells.items():
        for label in cell:
            keys[label] += count.keys
            if count.hit:
                hits[label] += count.hit
    telling = []
    for label, hit in hits.items():
        inside = _count(hit, keys[label])
        outside = everyone.without(inside)
        if hit < 2 or label[0] not in names or not outside.keys or inside.share <= outside.share:
            continue
        # Among many labels and values, some will look concentrated by luck.
        chance = _log_chance(inside, outside)
        luck = exp(chance) * everyone.keys / inside.keys
        surprises = luck * len(names) < CHANCE or (
            first and not outside.hit and luck < CHANCE_OF_ALL
        )
        # A fleet of a few keys can never surprise, so there it is enough to stand out.
        stands_out = inside.is_most and hit >= max(outside.hit, 2 + len(path))
        if surprises or (stands_out and inside.share >= CONTRAST * outside.share):
            telling.append((chance, names.index(label[0]), label))
    return min(telling)[-1] if telling else None


def _log_chance(inside: Count, outside: Count) -> float:
    """That at least so many of the hits fall inside, were they dealt at random."""
    terms: list[float] = []
    for more in range(min(inside.keys - inside.hit, outside.hit) + 1):
        ways = _log_ways(inside.keys, inside.hit + more)
        terms.append(ways + _log_ways(outside.keys, outside.hit - more))
        if terms[-1] < terms[0] - 10:
            break
    tail = terms[0] + log(sum(exp(term - terms[0]) for term in terms))
    return tail - _log_ways(inside.keys + outside.keys, inside.hit + outside.hit)


def _log_ways(among: int, chosen: int) -> float:
    return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)


def _fewest(path: Cell, cells: Cells) -> Cell:
    """Drop each label that the others imply, as a rack implies its zone."""
    labels, keys = dict(path), total(within(cells, path)).keys
    for name, _ in path:
        others = {other: value for other, value in labels.items() if other != name}
        if total(within(cells, cell_of(others))).keys == keys:
            labels = others
    return tuple(labels.items())
