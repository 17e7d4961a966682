"""What an algorithm is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kmeans_pg.compute.frame import Frame
from kmeans_pg.errors import OptionError
from kmeans_pg.records import Flags, Floats, Ints, Snapshot
from kmeans_pg.spec import METRES, Length, Options, Spec

if TYPE_CHECKING:
    from kmeans_pg.compute.kmeans import History


@dataclass(frozen=True)
class Problem:
    """Rows to cluster."""

    rows: Snapshot
    spec: Spec
    frame: Frame
    points: Floats  # (n, d): the rows, embedded by the frame.
    metres_per_unit: float | None = None  # None where the space's unit is not a known length.
    kept: Options = field(default_factory=dict)  # Choices to keep from the previous version.
    parent: Floats | None = None  # The previous version's centroids, if the search starts there.

    def measure(self, length: Length) -> float:
        """A length in the unit of the space."""
        if not length.unit:
            return length.value
        if self.frame.locates and self.metres_per_unit:
            return length.value * METRES[length.unit] / self.metres_per_unit
        unit = (
            f"the units of SRID {self.rows.srid}" if self.frame.locates else "standard deviations"
        )
        raise OptionError(
            f"{length.json()} means nothing here: distances are in {unit}.",
            "Give a bare number, or measure on the ground in geodesic space.",
        )


@dataclass(frozen=True)
class Clustering:
    """An algorithm's labels, from 0 with none unused, and whatever else it knows."""

    labels: Ints
    centroids: Floats | None = None  # By default, the clusters' means.
    metric: str = "euclidean"
    history: "History | None" = None
    core: Flags | None = None
    names: list[str] | None = None
    by_nearest_centroid: bool = False  # On the map, so that the clusters have territories.
    started_from_parent: bool = False
    resolved: Options = field(default_factory=dict)  # Options that it took from the data.
    metrics: dict[str, float | None] = field(default_factory=dict)
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    refit: Callable[[Floats, Floats | None, int], Ints] | None = None  # (points, weights, seed)
