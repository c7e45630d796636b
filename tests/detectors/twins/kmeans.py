from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
from numpy.linalg import norm

VARIANTS = [{"k": 1}, {"k": [2, 6], "batch": 8}, {"relative": False, "least_share": 0.03}]
TOLERANCE = 1e-3
BLUR, DOUBTFUL = 0.25, 1.5


@dataclass(eq=False)
class Cluster:
    centre: np.ndarray
    weight: float
    median: float
    joined: list = field(default_factory=list)


class Clustering:
    def __init__(self, features, k, batch, waiting, least_share):
        self.clusters = [Cluster(np.zeros(features), 1, np.sqrt(features))]
        self.k, self.batch, self.waiting, self.least_share = k, batch, waiting, least_share
        self.seen, self.doubtful = 1, []

    def nearest(self, point):
        distances = [norm(np.nan_to_num(point - each.centre)) for each in self.clusters]
        return self.clusters[np.argmin(distances)], min(distances) + BLUR

    def learn(self, point):
        cluster, distance = self.nearest(point)
        point, median = np.where(np.isnan(point), cluster.centre, point), cluster.median
        self.seen += 1
        step = max(0.01, 1 / (cluster.weight + len(cluster.joined) + 4))
        cluster.median *= 1 + step * np.sign(distance - median)
        if distance <= DOUBTFUL * median:
            cluster.joined.append(point)
        else:
            self.doubtful = [*self.doubtful, (self.seen, point)][-self.waiting :]
        if self.seen % self.batch == 0:
            still_doubtful = self.retest()
            total = self.move()
            formed = still_doubtful and self.found(still_doubtful, total)
            if not formed and distance <= median and cluster in self.clusters:
                self.split(cluster, point)

    def retest(self):
        still = []
        for place, (arrival, point) in enumerate(self.doubtful):
            if self.seen - arrival <= self.waiting / self.least_share:
                cluster, distance = self.nearest(point)
                if distance > DOUBTFUL * cluster.median:
                    still.append((arrival, point, distance))
                    continue
                cluster.joined.append(point)
            self.doubtful[place] = -np.inf, None
        return still

    def move(self):
        memory = np.clip(self.seen / 4, 2 * self.batch, 2048)
        for each in self.clusters:
            each.weight = each.weight * (1 - self.batch / memory) + len(each.joined)
            pull = sum(point - each.centre for point in each.joined)
            each.centre, each.joined = each.centre + pull / max(each.weight, 1), []
        total = sum(each.weight for each in self.clusters)
        least = total * min(0.8 * self.least_share, 0.4 / self.k)
        self.clusters = [each for each in self.clusters if each.weight >= least]
        return total

    def found(self, doubtful, total):
        _, founder, distance = doubtful[-1]
        near = [(at, point) for at, point, _ in doubtful if norm(point - founder) <= distance / 2]
        share, points = len(near) / (self.seen - near[0][0] + 1), np.array([p for _, p in near])
        if len(near) < self.waiting / 2 or share < self.least_share:
            return False
        if self.make_room(share * total * distance**2):
            width = norm(points - founder, axis=1).sum() / (len(points) - 1)
            self.clusters.append(Cluster(points.mean(axis=0), share * total, width + BLUR))
        return True

    def split(self, parent, point):
        if self.make_room(parent.weight * (parent.median - BLUR) ** 2 / len(point), parent):
            parent.weight /= 2
            self.clusters.append(Cluster((parent.centre + point) / 2, parent.weight, parent.median))

    def make_room(self, gain, spared=None):
        losses = {
            (leaver, heir): leaver.weight * norm(leaver.centre - heir.centre) ** 2
            for leaver, heir in permutations(self.clusters, 2)
            if leaver is not spared
        }
        if len(self.clusters) == self.k and losses and 4 * min(losses.values()) < gain:
            leaver, heir = min(losses, key=losses.get)
            heir.weight += leaver.weight
            self.clusters.remove(leaver)
        return len(self.clusters) < self.k


def scores(events, k=4, batch=32, waiting=16, least_share=0.1, relative=True):
    if isinstance(k, list):
        each = [scores(events, size, batch, waiting, least_share, relative) for size in k]
        return np.exp(np.log(each).mean(axis=0))
    raw, model = np.full(len(events), np.nan), None
    for row, (point, learn) in enumerate(
        zip(events.values, events.learn & events.usual, strict=True)
    ):
        if model:
            cluster, distance = model.nearest(point)
            raw[row] = distance / cluster.median if relative else distance
        if learn and model:
            model.learn(point)
        elif learn:
            model = Clustering(len(point), k, batch, waiting, least_share)
    return raw
