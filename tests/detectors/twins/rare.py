"""Counts exactly, so it agrees for as long as the values fit the product's tallies."""

from collections import Counter, defaultdict

import numpy as np


class Tally(Counter):
    lately = 0.0

    def add(self, value):
        self.lately += ((value not in self) - self.lately) / 16
        self[value] += 1


def chance(counts, value, prior_events):
    if not counts:
        return 1.0
    once = sum(count == 1 for count in counts.values())
    new = max((once + 0.5) / (counts.total() + prior_events), counts.lately**4)
    return min(new + counts[value] / max(counts.values()), 1.0)


def field_scores(events, values):
    raw, keys, population = np.full(len(values), np.nan), defaultdict(Tally), Tally()
    repeats = novel = 0
    for row, value in enumerate(values.tolist()):
        if not value:
            continue
        own = keys[events.slots[row]]
        is_new = value not in own
        likely = chance(own, value, (repeats + 1) / (novel + 1) / 2)
        likely *= chance(population, value, 0.5) if is_new else 1
        likely *= 1 - own.total() * (5**0.5 - 1) / 2 % 1 / 2
        raw[row] = min(4 * likely, 1) ** (-1 / 8)
        if events.learn[row]:
            if own and events.models[row] == 0:
                repeats, novel = repeats * (1 - 2**-16) + 1, novel * (1 - 2**-16) + is_new
            own.add(value)
            if is_new:
                population.add(value)
    return raw


def scores(events):
    return np.fmax.reduce([field_scores(events, values) for values in events.categories.T])
