"""Points in spatial order: what every algorithm and every score stands on."""

import numpy as np

from kmeans_pg.compute.index.tree import Tree, build_tree
from kmeans_pg.compute.index.unique_points import UniquePoints, merge_duplicates
from kmeans_pg.records import Flags, Floats


class Index:
    """Finite points (n, d) and their weights (n,). Each structure is built when first asked for."""

    def __init__(self, points: Floats, weights: Floats | None = None) -> None:
        self.points = plain(points)
        self.weights = None if weights is None else plain(weights)
        # Not `cached_property`, which in Python 3.11 lets only one thread build at a time.
        self._unique: UniquePoints | None = None
        self._tree: Tree | None = None

    @property
    def unique(self) -> UniquePoints:
        self._unique = self._unique or merge_duplicates(self.points, self.weights)
        return self._unique

    @property
    def tree(self) -> Tree:
        self._tree = self._tree or build_tree(self.unique)
        return self._tree

    def of(self, points: Floats) -> "Index":
        """The same rows in other coordinates. If those are the same too, nothing is built twice."""
        return self if points is self.points else Index(points, self.weights)

    def ignoring(self, rows: Flags) -> "Index":
        """The same points, with a weight of 0 for these rows."""
        return Index(self.points, np.where(rows, 0, 1.0 if self.weights is None else self.weights))


def plain(numbers: Floats) -> Floats:
    """The one layout that kernels are compiled for."""
    return np.require(numbers, np.float64, ["C", "W"])
