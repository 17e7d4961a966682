"""The unique points of a fit in a kd-tree, built once for every start, k and thread."""

from dataclasses import dataclass

import numpy as np

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.tree import Tree
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.records import Floats, Ints


@dataclass(frozen=True, eq=False)
class Dataset:
    tree: Tree
    rows: Indices  # The input rows, in the order of their points.
    surface: bool  # Three columns of Earth-centred metres come first; centroids stay on the globe.
    zero_weight: "Dataset | None" = None  # These rows get labels, but affect no centroid.

    @classmethod
    def of(cls, index: Index, *, surface: bool = False) -> "Dataset":
        weights = index.weights
        if weights is None or weights.all():
            return cls(index.tree, index.unique.rows, surface)

        def part(chosen: Indices, weights: Floats | None) -> tuple[Tree, Indices]:
            some = Index(index.points[chosen], weights)
            return some.tree, chosen[some.unique.rows]

        rows, zeros = (np.flatnonzero(mask).astype(np.uint32) for mask in (weights, weights == 0))
        return cls(*part(rows, weights[rows]), surface, cls(*part(zeros, None), surface))

    @property
    def n_unique(self) -> int:
        """How many unique points have weight."""
        return len(self.tree.points)

    @property
    def n_rows(self) -> int:
        return len(self.rows) + (self.zero_weight.n_rows if self.zero_weight else 0)

    @property
    def width(self) -> int:
        return int(self.tree.points.shape[1])

    def label_rows(self, of_points: Ints, labels: Ints) -> None:
        """Give each row in `labels` the label of its unique point."""
        merged = len(self.rows) > self.n_unique
        labels[self.rows] = of_points.repeat(np.diff(self.tree.starts)) if merged else of_points
