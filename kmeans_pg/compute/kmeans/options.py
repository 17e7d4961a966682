"""The options of a fit, and whether they suit the points."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.kmeans.dataset import Dataset
from kmeans_pg.errors import OptionError
from kmeans_pg.records import Floats


class FitOptions(NamedTuple):
    """How to fit. `kmeans_pg.kmeans` explains each; centroids are in the dataset's coordinates."""

    init: str | Floats = "search"
    seed: int = 0
    restarts: int = 1
    tol: float | None = None
    max_iter: int = 500
    metric: str = "euclidean"

    @property
    def searches(self) -> bool:
        return isinstance(self.init, str) and self.init == "search"

    @property
    def distinct_restarts(self) -> range:
        """The restarts that can differ: only one, if the start draws nothing at random."""
        draws = isinstance(self.init, str) and self.init != "farthest"
        return range(self.restarts if draws else 1)

    def check(self, dataset: Dataset, k: int) -> None:
        if self.metric == "manhattan" and dataset.surface:
            raise OptionError(
                "Manhattan distance is not defined on the globe.",
                "Use planar space, best with projected coordinates.",
            )
        if not isinstance(self.init, str) and np.shape(self.init) != (k, dataset.width):
            raise OptionError(
                f"The starting centroids have shape {np.shape(self.init)}.",
                f"Give k = {k:,} rows, each as wide as a point.",
            )
