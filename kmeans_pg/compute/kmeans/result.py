"""What a fit returns."""

from dataclasses import dataclass

import numpy as np

from kmeans_pg.input_limits import MAX_HISTORY
from kmeans_pg.records import Floats, Ints


@dataclass(frozen=True, eq=False)
class History:
    """The path to a result, which is its last entry.

    An entry's sizes and WCSS are those of the rows that were assigned to its centroids.
    """

    steps: tuple[str, ...]  # (t,): "start", "lloyd" or "relocate"
    centroids: Floats  # (t, k, d)
    sizes: Ints  # (t, k), in rows
    wcss: Floats  # (t, k)

    def __len__(self) -> int:
        return len(self.steps)


@dataclass(frozen=True, eq=False)
class Fit:
    """A clustering. Converged or not, each row is with its nearest centroid, unless constrained."""

    labels: Ints  # (n,), in the order of the input
    history: History
    converged: bool
    warm_started: bool = False  # Whether a warm start with the same k was tried.

    @property
    def centroids(self) -> Floats:
        """(k, d)"""
        centroids: Floats = self.history.centroids[-1]
        return centroids

    @property
    def wcss(self) -> float:
        """The weighted sum of squared distances to the centroids, whatever the metric."""
        return float(self.history.wcss[-1].sum())

    @property
    def iterations(self) -> int:
        """How many entries of the history follow the start."""
        return len(self.history) - 1

    def __repr__(self) -> str:
        return (
            f"Fit(k={len(self.centroids)}, wcss={self.wcss:.6g}, "
            f"iterations={self.iterations}, converged={self.converged})"
        )


def room_for_steps(k: int) -> int:
    """How many steps of k centroids a history may have."""
    return max(2, MAX_HISTORY // k)


def kept_steps(steps: int, k: int) -> Ints:
    """The steps that a history has room for: all, or evenly spaced from the first to the last."""
    return np.linspace(0, steps - 1, min(steps, room_for_steps(k))).round().astype(np.int32)
