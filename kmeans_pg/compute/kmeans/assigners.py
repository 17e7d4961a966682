"""The two halves of a step of Lloyd's, by whichever method suits the cloud and the metric."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.arrays import Floats, Ints
from kmeans_pg.compute.kmeans.bounds import Bounds, encroachments, scan
from kmeans_pg.compute.kmeans.cloud import Cloud
from kmeans_pg.compute.kmeans.filtering import NO_LABELS, Sieve, sift
from kmeans_pg.compute.kmeans.medians import Medians
from kmeans_pg.compute.kmeans.tally import Signature, means_of, new_tally
from kmeans_pg.compute.kmeans.tree import ERROR, SUM, WEIGHT, subtrees, unrolled
from kmeans_pg.compute.runtime import in_threads

METRICS = ("euclidean", "manhattan")
WIDEST_FOR_TREE = 4


class Assignment(NamedTuple):
    """Centroids, and what the places nearest to each add up to."""

    centroids: Floats
    tally: Floats
    signature: int

    @property
    def wcss(self) -> float:
        return float(self.tally[:, ERROR].sum())

    @property
    def has_empty_cluster(self) -> bool:
        return not self.tally[:, WEIGHT].all()


class Assigner(ABC):
    """Serves one fit. Its parts depend on the cloud and k alone, and never on the threads."""

    manhattan = False

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud

    @abstractmethod
    def assign(self, centroids: Floats) -> Assignment: ...

    @abstractmethod
    def labels(self, centroids: Floats) -> Ints:
        """The nearest centroid of each place."""

    def centres(self, assignment: Assignment) -> Floats:
        """The best centroids for an assignment."""
        return means_of(assignment.tally, self.cloud.surface, assignment.centroids)

    def centres_of(self, labels: Ints, centroids: Floats) -> Floats:
        """The best centroids for any labelling of the places."""
        tree, tally = self.cloud.tree, new_tally(*centroids.shape)
        tally[:, WEIGHT] = np.bincount(labels, tree.weights, len(tally))
        for axis, column in enumerate(tree.points.T):
            tally[:, SUM + axis] = np.bincount(labels, tree.weights * column, len(tally))
        return means_of(tally, self.cloud.surface, centroids)

    def cost(self, assignment: Assignment) -> float:
        """What the fit makes least."""
        return assignment.wcss


def assigner_for(cloud: Cloud, k: int, metric: str) -> Assigner:
    if metric == "manhattan":
        return ManhattanAssigner(cloud, k)
    return TreeAssigner(cloud, k) if cloud.width <= WIDEST_FOR_TREE else BoundsAssigner(cloud, k)


class TreeAssigner(Assigner):
    def __init__(self, cloud: Cloud, k: int) -> None:
        super().__init__(cloud)
        # A part must take a few tenths of a millisecond to be worth waking a thread for.
        effort = (cloud.n_places * k) ** 0.5 * 3 ** (cloud.width - 2)
        roots = subtrees(cloud.tree, min(int(effort / 1000), 16))
        self.sieves = [Sieve.of(k, cloud.width, root) for root in roots]

    def assign(self, centroids: Floats, labels: Ints = NO_LABELS) -> Assignment:
        def run(sieve: Sieve) -> tuple[Floats, Signature]:
            return sieve.tally, sift(self.cloud.tree, centroids, sieve, labels)[0]

        return _add_up(centroids, in_threads(run, self.sieves))

    def labels(self, centroids: Floats) -> Ints:
        labels = np.empty(self.cloud.n_places, np.int32)
        self.assign(centroids, labels)
        return labels


class BoundsAssigner(Assigner):
    def __init__(self, cloud: Cloud, k: int) -> None:
        super().__init__(cloud)
        m = cloud.n_places
        labels, clearances = np.zeros(m, np.int32), np.zeros(m)
        self.bounds = Bounds(labels, clearances, self.manhattan, unrolled(cloud.width))
        self.latest = np.zeros((k, cloud.width))
        self.part_size = max(16_384, m // 64)

    def assign(self, centroids: Floats) -> Assignment:
        encroached = encroachments(self.latest, centroids, self.manhattan)
        self.latest = centroids
        tree, m = self.cloud.tree, self.cloud.n_places

        def run(start: int) -> tuple[Floats, Signature]:
            tally, end = new_tally(*centroids.shape), min(start + self.part_size, m)
            return tally, scan(tree, start, end, centroids, encroached, self.bounds, tally)

        return _add_up(centroids, in_threads(run, range(0, m, self.part_size)))

    def labels(self, centroids: Floats) -> Ints:
        if centroids is not self.latest:
            self.assign(centroids)
        return self.bounds.labels


class ManhattanAssigner(BoundsAssigner):
    manhattan = True

    @cached_property
    def medians(self) -> Medians:
        return Medians(self.cloud.tree)

    def centres(self, assignment: Assignment) -> Floats:
        return self.centres_of(self.labels(assignment.centroids), assignment.centroids)

    def centres_of(self, labels: Ints, centroids: Floats) -> Floats:
        return self.medians.of(labels, centroids)

    def cost(self, assignment: Assignment) -> float:
        tree, centroids = self.cloud.tree, assignment.centroids
        apart = np.abs(tree.points - centroids[self.labels(centroids)])
        return float((apart.sum(axis=1) * tree.weights).sum())


def _add_up(centroids: Floats, parts: list[tuple[Floats, Signature]]) -> Assignment:
    tallies, signatures = zip(*parts, strict=True)
    return Assignment(centroids, np.add.reduce(tallies), sum(map(int, signatures)) % 2**64)
