"""What a version holds, as arrays. The layers hand these to each other.

Locations are (longitude, latitude) in geodesic space, and the source's own x, y in planar space.
NaN stands for an undefined number.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.errors import DataError

if TYPE_CHECKING:
    from kmeans_pg.spec import Spec

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Flags = NDArray[np.bool_]
Texts = NDArray[np.bytes_]  # UTF-8
Times = NDArray[np.int64]  # Microseconds since 1970: in UTC, or as written if there is no zone.
Shapes = NDArray[np.object_]  # shapely geometries

NOISE = -1
ABSENT = -2  # The point was not in that version.
_STATISTICS = "share", "mean", "sd", "q1", "median", "q3"
PROFILE_NUMBERS = "difference", *_STATISTICS, *(f"overall_{name}" for name in _STATISTICS)
_YEARS = np.array(["0001", "10000"], "M8[us]").view(np.int64)  # What Python and QGIS can show.


def is_finite(values: NDArray[Any]) -> Flags:
    return np.abs(values) < 1e100  # Larger numbers are fill values, and overflow when squared.


def is_time(values: Times) -> Flags:
    return (values >= _YEARS[0]) & (values < _YEARS[1])


@dataclass(frozen=True)
class Rows:
    """A file's checked rows, no two with one key. NaN, empty text and masked entries are NULL."""

    key: tuple[str, ...]
    columns: dict[str, NDArray[Any]]  # Only those that the file has.
    locations: Floats | None = None  # (n, 2) in degrees, for the column `geom`

    def __len__(self) -> int:
        return len(self.columns[self.key[0]])

    def take(self, rows: NDArray[np.intp]) -> "Rows":
        columns = {name: values[rows] for name, values in self.columns.items()}
        locations = None if self.locations is None else self.locations[rows]
        return replace(self, columns=columns, locations=locations)


class Height(NamedTuple):
    """A Z coordinate that varies between rows, and that no feature holds."""

    variance: float
    query: str  # SQL for the source with Z as a column.
    column: str


@dataclass(frozen=True)
class Snapshot:
    """The n rows that a version clustered."""

    ids: Texts
    locations: Floats  # (n, 2)
    srid: int
    labels: Texts | None = None
    weights: Floats | None = None
    features: Floats | None = None  # (n, f)
    times: Times | None = None
    # None if every row is a point. They are valid, in 2D, and in the coordinates of `locations`.
    # On the globe they are cut at the antimeridian, and their edges are straight in degrees.
    shapes: Shapes | None = None
    shape_hashes: NDArray[np.int64] | None = None  # Equal where shapes are.
    columns: dict[str, Texts] = field(default_factory=dict)  # Empty text is NULL.
    described: dict[str, Floats | Times | Texts] = field(default_factory=dict)  # For profiles.
    skipped: dict[str, list[str]] = field(default_factory=dict)  # The ids left out, by reason.
    origins: tuple[tuple[float, float], ...] = ()  # The locations that a stored (0 0) comes to.
    height: Height | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def all_ids(self) -> Texts:
        """The ids, and after them those of the rows that were skipped."""
        left_out = [id_.encode() for ids in self.skipped.values() for id_ in ids]
        return np.append(self.ids, left_out) if left_out else self.ids

    def take(self, rows: NDArray[np.intp]) -> "Snapshot":
        """These rows, in this order."""
        arrays: dict[str, Any] = {
            name: value.take(rows, axis=0)
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }
        for name in ("columns", "described"):
            arrays[name] = {column: values[rows] for column, values in vars(self)[name].items()}
        return replace(self, **arrays)

    def usable(self, spec: "Spec", faults: dict[str, Flags], hint: str = "") -> "Snapshot":
        """Skip the rows with these faults of geometry, and those that lack a number or a time."""
        numbers = dict(
            zip(spec.features, () if self.features is None else self.features.T, strict=True)
        )
        if spec.weight and self.weights is not None:
            numbers[spec.weight] = self.weights
        for name, values in numbers.items():
            faults[f"{name} is missing"] = np.isnan(values)
            faults[f"{name} is not finite"] = ~is_finite(values)
        if self.times is not None:
            faults[f"{spec.time} is missing"] = ~is_time(self.times)
        if not len(rows := self.without(faults)):
            counts = "; ".join(f"{reason}: {len(ids):,}" for reason, ids in rows.skipped.items())
            raise DataError(f"No row of {spec.source} can be clustered ({counts}).", hint)
        return rows

    def without(self, faults: dict[str, Flags]) -> "Snapshot":
        """Skip each faulty row, under the first reason that applies."""
        usable = np.ones(len(self), bool)
        skipped = dict(self.skipped)
        for reason, faulty in faults.items():
            if (rows := np.flatnonzero(faulty & usable)).size:
                skipped[reason] = sorted(id_.decode() for id_ in self.ids[rows].tolist())
                usable[rows] = False
        return self if usable.all() else replace(self.take(np.flatnonzero(usable)), skipped=skipped)


@dataclass(frozen=True)
class Assignments:
    """What one algorithm says of each row of the snapshot."""

    cluster_id: Ints  # or NOISE
    distance: Floats
    silhouette: Floats
    core: Flags | None = None
    confidence: Floats | None = None
    strength: Floats | None = None
    group_cluster_id: Ints | None = None  # A cluster of its group, which tells the group of noise.
    previous_cluster_id: Ints | None = None  # or NOISE, or ABSENT
    stands_alone: Flags | None = None  # Its shape is not in `Clusters.zone`.


@dataclass(frozen=True)
class Clusters:
    """One entry for each of m clusters."""

    cluster_id: Ints
    size: Ints
    weight: Floats
    radius: Floats
    wcss: Floats
    silhouette: Floats
    color: list[str]
    locations: Floats  # (m, 2)
    center: Floats  # (m, d), in the coordinates that were clustered
    features: Floats  # (m, f), in their own units
    name: list[str] | None = None
    group_name: list[str] | None = None
    jaccard: Floats | None = None
    drift: Floats | None = None
    price: list[float] | None = None
    persistence: list[float] | None = None
    birth_eps: list[float] | None = None  # A straight distance between coordinates.
    first_time: list[datetime] | None = None
    last_time: list[datetime] | None = None
    outline: Shapes | None = None
    territory: Shapes | None = None
    path: Shapes | None = None
    zone: Shapes | None = None  # Its shapes, dissolved. Those that stand alone are not repeated.


@dataclass(frozen=True)
class CentroidHistory:
    """The t states through which the clusters went, in the order of `Clusters`."""

    steps: tuple[str, ...]
    locations: Floats  # (t, m, 2)
    features: Floats  # (t, m, f)
    size: Ints  # (t, m)
    wcss: Floats  # (t, m)
    shift: Floats  # (t, m)


@dataclass(frozen=True)
class Result:
    """All that one algorithm found."""

    capabilities: list[str]
    assignments: Assignments
    clusters: Clusters
    metrics: dict[str, float | None]
    history: CentroidHistory | None = None
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # Such as "candidates".


@dataclass(frozen=True)
class Header:
    """What a version says of itself."""

    analysis: str
    number: int
    created_at: datetime
    is_current: bool
    pinned: bool
    held: bool  # It changed more than its schedule allows, and waits to be accepted.
    n_points: int
    n_skipped: int
    srid: int
    spec: dict[str, Any]  # Every option, resolved.
    options: dict[str, Any]  # The options that were asked for, which the next run inherits.
    settings: dict[str, str]  # The search path and the time zone in which the source was read.
    frame: dict[str, Any]  # How location and attributes were scaled.
    software: dict[str, str]
    notes: list[str]
    previous: int | None  # The version that was current before it.
    parent: int | None  # The version whose centroids it started from.
    snapshot: int  # The version that first stored the same rows.
    digest: str
    recommended: str | None  # The algorithm to use. None if none finds real clusters,
    verdict: str | None  # and why. None if an earlier release made the version.
    capabilities: dict[str, list[str]]  # By algorithm.

    @property
    def ref(self) -> str:
        return f"{self.analysis}@{self.number}"

    @property
    def space(self) -> tuple[str, int]:
        return self.spec["space"], self.srid

    @property
    def algorithms(self) -> list[str]:
        return list(self.spec["algorithms"])

    @property
    def has_shapes(self) -> bool:
        return bool(self.having("shapes"))

    @property
    def main_algorithm(self) -> str:
        """The one that a reference means if it names none."""
        return (self.having("contiguous") or self.having("centroids") or self.algorithms)[0]

    @property
    def featured(self) -> str:
        """The algorithm whose clusters are listed. Zones or totals that were asked for lead."""
        if self.limits_totals or self.having("contiguous"):
            return self.main_algorithm
        return self.recommended or self.main_algorithm

    @property
    def limits_totals(self) -> bool:
        """Whether a balance or a limit on weight was asked for."""
        return any(self.spec.get(name) for name in ("balance", "min_weight", "max_weight"))

    def having(self, capability: str) -> list[str]:
        """The algorithms whose results have a capability."""
        return [name for name in self.algorithms if capability in self.capabilities[name]]

    def one_way(self, pairs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Of the agreements between each two algorithms, one for each pair."""
        place = self.algorithms.index
        return [pair for pair in pairs if place(pair["algorithm"]) < place(pair["other_algorithm"])]

    def picked(self, algorithm: str | None) -> list[str]:
        """The algorithm that a reference names, or else all, in the order to show them."""
        every = dict.fromkeys([self.main_algorithm, *self.algorithms])
        return [algorithm] if algorithm else list(every)


class LegendEntry(NamedTuple):
    cluster_id: int
    name: str | None
    color: str
    size: int
    radius: float


class ClusterChanges(NamedTuple):
    born: int
    gone: int
    max_drift: float | None


class Changes(NamedTuple):
    """How a version differs from the `previous` one. The counts are of rows."""

    previous: int
    added: int
    removed: int
    moved: int  # By more than rounding would.
    edited: int  # With another label, weight, feature, time or shape.
    changed: int  # In another cluster, by any algorithm.
    share: float  # All those rows, each counted once, over the rows of the previous version.
    clusters: dict[str, ClusterChanges]  # By algorithm.
    recommended: str | None
    recommended_before: str | None
    verdict_changed: bool

    def json(self) -> dict[str, Any]:
        clusters = {algorithm: own._asdict() for algorithm, own in self.clusters.items()}
        return self._asdict() | {"clusters": clusters}


class Reuse(NamedTuple):
    """Which of n new rows a stored version already has, unchanged."""

    version: Header
    positions: NDArray[np.intp]  # (n,): among that version's points, or -1


@dataclass(frozen=True)
class Layer:
    """One kind of feature of one algorithm's result, and where a map finds it."""

    name: str  # Such as texas_kmeans_points.
    algorithm: str
    capabilities: list[str]
    kind: str
    geometry_type: str
    srid: int
    crs: str | None  # As pyproj reads it.
    geodesic: bool
    relation: str  # As SQL.
    filter: str  # As SQL. Empty if the relation follows the current version.
    columns: list[str]
    is_empty: bool
    within: float | None  # With --time: the seconds for which an animation shows a point.
    clusters: list[LegendEntry]
