"""The assigners of unconstrained k-means: each point goes to its nearest centroid."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.tree import SUM, WEIGHT, subtrees
from kmeans_pg.compute.kmeans.cluster_sums import Signature, empty_sums, means_of, recentre
from kmeans_pg.compute.kmeans.dataset import Dataset
from kmeans_pg.compute.kmeans.hamerly_bounds import HamerlyBounds, PointBatch, reassign
from kmeans_pg.compute.kmeans.kdtree_filtering import FilterWorkspace, filter_tree
from kmeans_pg.compute.kmeans.lloyd import NO_LABELS, Assigner, Assignment
from kmeans_pg.compute.kmeans.medians import Medians
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Floats, Ints

WIDEST_FOR_TREE = 4


def nearest(points: Floats, centroids: Floats, metric: str = "euclidean") -> Ints:
    """Which of centroids (k, d) is nearest to each point. As in a fit, the first wins a tie."""
    if not len(points):
        return np.empty(0, np.int32)
    return nearest_labels(Dataset.of(Index(points)), np.array(centroids, float, order="C"), metric)


def nearest_labels(dataset: Dataset, centroids: Floats, metric: str) -> Ints:
    """`nearest`, for the rows of a dataset."""
    labels = np.empty(dataset.n_rows, np.int32)
    for part in filter(None, (dataset, dataset.zero_weight)):
        part.label_rows(nearest_assigner(part, len(centroids), metric).labels(centroids), labels)
    return labels


def nearest_assigner(dataset: Dataset, k: int, metric: str) -> "NearestAssigner":
    if metric == "manhattan":
        return ManhattanAssigner(dataset, k)
    return (TreeAssigner if dataset.width <= WIDEST_FOR_TREE else BoundsAssigner)(dataset, k)


class NearestAssigner(Assigner):
    """Its work is split by the dataset and k alone, never by the number of threads."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.surface = dataset, dataset.surface

    @abstractmethod
    def labels(self, centroids: Floats) -> Ints:
        """The nearest centroid of each unique point."""

    def update(self, assignment: Assignment) -> Floats:
        if not assignment.has_empty_cluster:
            return super().update(assignment)
        tree, labels = self.dataset.tree, self._refilled(assignment)
        sums = np.zeros_like(assignment.sums)
        sums[:, WEIGHT] = np.bincount(labels, tree.weights, len(sums))
        for axis, column in enumerate(tree.points.T):
            sums[:, SUM + axis] = np.bincount(labels, tree.weights * column, len(sums))
        return means_of(sums, self.surface, assignment.centroids)

    def _refilled(self, assignment: Assignment) -> Ints:
        """The labels after each empty cluster takes one of the points of largest error."""
        labels = self.labels(assignment.centroids).copy()
        gaps = self.dataset.tree.points - assignment.centroids[labels]
        empty = np.flatnonzero(assignment.sums[:, WEIGHT] == 0)
        labels[np.argsort(-np.einsum("ij,ij->i", gaps, gaps), kind="stable")[: len(empty)]] = empty
        return labels


class TreeAssigner(NearestAssigner):
    def __init__(self, dataset: Dataset, k: int) -> None:
        super().__init__(dataset)
        # A part must take a few tenths of a millisecond to be worth waking a thread for.
        effort = (dataset.n_unique * k) ** 0.5 * 3 ** (dataset.width - 2)
        roots = subtrees(dataset.tree, 1 if effort < 3_000 else min(4 + int(effort / 10_000), 16))
        self.workspaces = [FilterWorkspace.of(dataset.tree, k, root) for root in roots]

    def assign(self, centroids: Floats, labels: Ints = NO_LABELS) -> Assignment:
        def run(workspace: FilterWorkspace) -> tuple[Floats, Signature]:
            return workspace.sums, filter_tree(self.dataset.tree, centroids, workspace, labels)[0]

        return _add_up(centroids, in_threads(run, self.workspaces))

    def labels(self, centroids: Floats) -> Ints:
        labels = np.empty(self.dataset.n_unique, np.int32)
        self.assign(centroids, labels)
        return labels


class BoundsAssigner(NearestAssigner):
    """Updates the sums as points change cluster, so it never visits those that stay."""

    manhattan = False
    bounds: HamerlyBounds
    latest: Assignment
    peaks: Floats  # (k, 2): each cluster's largest weight and error so far

    def __init__(self, dataset: Dataset, k: int) -> None:
        super().__init__(dataset)
        m, width = dataset.n_unique, dataset.width
        n = 1 if m < 20_000 else 2 + m * k * width // 200_000_000
        self.parts = [(m * i // n, m * (i + 1) // n, PointBatch.of(width)) for i in range(n)]
        self._reset(k)

    def assign(self, centroids: Floats) -> Assignment:
        before = self.latest
        if before.sums.any():
            self.bounds.drift(centroids - before.centroids)
        kept = recentre(before.sums, before.centroids, centroids)
        change = self._reassign(centroids)
        sums = kept + change.sums
        # A sum that was once far larger than it is now has lost its last digits.
        self.peaks = np.maximum.reduce([self.peaks, kept[:, :SUM], sums[:, :SUM]])
        if (self.peaks > 1000 * sums[:, :SUM]).any():
            self._reset(len(centroids))
            return self.assign(centroids)
        self.latest = Assignment.of(centroids, sums, (before.signature + change.signature) % 2**64)
        return self.latest

    def labels(self, centroids: Floats) -> Ints:
        if centroids is not self.latest.centroids:
            self.assign(centroids)
        return self.bounds.labels

    def _reassign(self, centroids: Floats) -> Assignment:
        tree, bounds = self.dataset.tree, self.bounds
        singles = bounds.in_single_precision(centroids)

        def run(part: tuple[int, int, PointBatch]) -> tuple[Floats, Signature]:
            (start, end, batch), change = part, empty_sums(*centroids.shape)
            return change, reassign(tree, start, end, centroids, singles, bounds, batch, change)

        return _add_up(centroids, in_threads(run, self.parts))

    def _reset(self, k: int) -> None:
        self.bounds = HamerlyBounds.of(self.dataset.tree, k, self.manhattan)
        width = self.dataset.width
        self.latest = Assignment.of(np.zeros((k, width)), empty_sums(k, width), 0)
        self.peaks = np.zeros((k, SUM))


class ManhattanAssigner(BoundsAssigner):
    manhattan, allows_momentum = True, False

    @cached_property
    def medians(self) -> Medians:
        return Medians(self.dataset.tree.points)

    def update(self, assignment: Assignment) -> Floats:
        centroids = assignment.centroids
        refills = assignment.has_empty_cluster
        labels = self._refilled(assignment) if refills else self.labels(centroids)
        return self.medians.of(self.dataset.tree.weights, labels, centroids)

    def finish(self, assignment: Assignment) -> Assignment:
        tree, centroids = self.dataset.tree, assignment.centroids
        gaps = np.abs(tree.points - centroids[self.labels(centroids)])
        return assignment._replace(cost=float((gaps.sum(axis=1) * tree.weights).sum()))


def _add_up(centroids: Floats, parts: list[tuple[Floats, Signature]]) -> Assignment:
    sums, signatures = zip(*parts, strict=True)
    return Assignment.of(centroids, np.add.reduce(sums), sum(map(int, signatures)) % 2**64)
