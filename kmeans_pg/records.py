"""What a version holds, as arrays. The layers hand these to each other.

Locations are (longitude, latitude) in geodesic space, and the source's own x, y in planar space.
NaN stands for an undefined number.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Flags = NDArray[np.bool_]
Texts = NDArray[np.bytes_]  # UTF-8
Shapes = NDArray[np.object_]  # shapely geometries

NOISE = -1
ABSENT = -2  # The point was not in that version.


def group_title(name: str | None) -> str:
    """What to call a group of --by. The rows with NULL or empty text are one group."""
    return name or "(none)"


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
    columns: dict[str, Texts] = field(default_factory=dict)  # Empty text is NULL.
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
        return replace(self, **arrays, columns={c: v[rows] for c, v in self.columns.items()})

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
    previous_cluster_id: Ints | None = None  # or NOISE, or ABSENT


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
    outline: Shapes | None = None
    territory: Shapes | None = None
    path: Shapes | None = None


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

    @property
    def ref(self) -> str:
        return f"{self.analysis}@{self.number}"

    @property
    def algorithms(self) -> list[str]:
        return list(self.spec["algorithms"])

    @property
    def main_algorithm(self) -> str:
        """The one that a reference means if it names none."""
        return "kmeans" if "kmeans" in self.algorithms else self.algorithms[0]

    def picked(self, algorithm: str | None) -> list[str]:
        """The algorithm that a reference names, or else all, with the main one first."""
        every = dict.fromkeys([self.main_algorithm, *self.algorithms])
        return [algorithm] if algorithm else list(every)


@dataclass(frozen=True)
class Draft:
    """A version that is computed, and not yet published."""

    analysis: str
    snapshot: Snapshot
    digest: str
    spec: dict[str, Any]
    options: dict[str, Any]
    settings: dict[str, str]
    frame: dict[str, Any]
    software: dict[str, str]
    results: dict[str, Result]
    notes: list[str]
    previous: int | None
    parent: int | None


class LegendEntry(NamedTuple):
    cluster_id: int
    name: str | None
    color: str
    size: int
    radius: float


@dataclass(frozen=True)
class Layer:
    """One kind of feature of one algorithm's result, and where a map finds it."""

    name: str  # Such as texas_kmeans_points.
    algorithm: str
    kind: str
    geometry_type: str
    srid: int
    crs: str | None  # As pyproj reads it.
    geodesic: bool
    relation: str  # As SQL.
    filter: str  # As SQL. Empty if the relation follows the current version.
    columns: list[str]
    is_empty: bool
    clusters: list[LegendEntry]
