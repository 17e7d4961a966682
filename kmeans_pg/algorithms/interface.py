"""What an algorithm declares, what it is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from kmeans_pg import compute

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
    from kmeans_pg.compute.kmeans import History
    from kmeans_pg.compute.scores.stability import Refit
    from kmeans_pg.messages import Finding
    from kmeans_pg.options import Options
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Floats, Ints, Shapes, Snapshot, Times
    from kmeans_pg.spec import Spec


class Capability(StrEnum):
    """What is true of a result. It is stored, for layers, styles, text and the report to ask."""

    CENTROIDS = auto()  # The centroids define the clusters, and label new points.
    HISTORY = auto()  # The centroids' way to the result is stored.
    TERRITORIES = auto()  # The map can be divided among the centroids.
    NOISE = auto()  # Points may be left out of every cluster.
    CORE_POINTS = auto()  # Core points within eps define the clusters, and label new points.
    HIERARCHY = auto()  # Points have a strength, clusters a persistence. The nearest point labels.
    TIME = auto()  # With --time, the rows of a cluster are also close in time.
    CONTIGUOUS = auto()  # Each cluster is connected on the map. A new row joins the one it lies in.
    ZONES = auto()  # Each cluster of points has the part of the map that is nearest to them.
    # These follow from the rows, whatever the algorithm.
    SHAPES = auto()  # The rows are not all points, and their shapes are stored. Among them are:
    POLYGONS = auto()
    LINES = auto()
    MULTIPOINTS = auto()  # or points.


@dataclass(frozen=True)
class Algorithm:
    """A subclass is a dataclass whose fields are its options; see `kmeans_pg.options.option`."""

    title: ClassVar[str]  # What prose calls it. It may hold {column}.
    capabilities: ClassVar[tuple[Capability, ...]] = ()
    takes_column: ClassVar[bool] = False  # Whether it is named with a column, as in column:state.

    column: str | None = None

    def check(self, spec: Spec) -> None:
        """Refuse options that cannot go together, before any row is read."""

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        """Cluster one group of rows. A run without --by has one."""
        raise NotImplementedError

    def measure(self, found: Clustering) -> dict[str, float | None]:
        """Metrics of its own that follow from a clustering: of a group, or of all groups joined."""
        return {}

    def predict(self, model: Model, points: Floats, rows: Snapshot) -> Ints:
        """A cluster id or NOISE for new rows at these points. sql/ does the same, by capability."""
        return model.cluster_id[compute.kmeans.nearest(points, model.points)]


class WarmStart(NamedTuple):
    """What a fit may take over from the previous version."""

    chosen: Options  # The choices that still hold.
    centroids: Floats | None = None  # (m, d)
    labels: Ints | None = None  # Each row's place among them, or -1.
    metrics: Mapping[str, float | None] = {}  # Those of the previous result, or of its group.
    settled: Mapping[str, Any] = {}  # What the earlier algorithms of this run have chosen.


class Centroids(NamedTuple):
    """The centres that a fit optimised, which are then scored instead of the clusters' means."""

    history: History
    metric: str = "euclidean"
    converged: bool = True
    has_territories: bool = False  # Location alone, and any prices, decide a cluster.

    @property
    def final(self) -> Floats:
        return self.history.centroids[-1]


@dataclass(frozen=True)
class Clustering:
    """An algorithm's labels, and whatever else it knows."""

    labels: Ints  # NOISE, or from 0 with none unused.
    centroids: Centroids | None = None
    per_point: dict[str, NDArray[Any]] = field(default_factory=dict)  # Fields of `Assignments`.
    per_cluster: dict[str, NDArray[Any]] = field(default_factory=dict)  # Fields of `Clusters`.
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # Such as "candidates".
    chosen: Options = field(default_factory=dict)  # The values that its options came to.
    metrics: dict[str, float | None] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    refit: Refit | None = None  # For --stability.
    is_warm_started: bool = False

    @property
    def n_clusters(self) -> int:
        return len(self.centroids.final) if self.centroids else int(self.labels.max()) + 1


class Model(NamedTuple):
    """One group of a stored result: the points that label new ones, and their clusters."""

    transform: FeatureTransform
    points: Floats
    cluster_id: Ints
    metrics: dict[str, Any]
    times: Times | None = None
    radii: Floats | None = None  # By cluster id: how far from its points a cluster labels.
    prices: Floats | None = None  # Of the centroids, under limits.
    shapes: Shapes | None = None  # Of the points, if the gaps to them count.
