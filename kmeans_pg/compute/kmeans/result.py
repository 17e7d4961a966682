"""What a fit returns."""

from dataclasses import dataclass

from kmeans_pg.compute.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class History:
    """The path to a result, which is its last entry.

    An entry's sizes and WCSS are those of the rows nearest to that entry's centroids.
    """

    steps: tuple[str, ...]  # (t,): "start", "lloyd" or "relocate"
    centroids: Floats  # (t, k, d)
    sizes: Ints  # (t, k), in rows
    wcss: Floats  # (t, k)

    def __len__(self) -> int:
        return len(self.steps)


@dataclass(frozen=True, eq=False)
class Fit:
    """A clustering. Each row's label is its nearest centroid, whether or not it converged."""

    labels: Ints  # (n,), in the order of the input
    history: History
    converged: bool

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
