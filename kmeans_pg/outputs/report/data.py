"""All that a report knows of a version."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.algorithms import title_of
from kmeans_pg.outputs.glossary import Groups, Metrics
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.records import NOISE, Floats, Header, Ints, Shapes, Times
from kmeans_pg.words import group_title, printable

MOST_PATHS = 200  # More centroids' paths than this are a blur.


class Paths(NamedTuple):
    """The t steps of a fit, and where m of its centroids went."""

    steps: tuple[str, ...]
    wcss: Floats  # (t,), of all clusters
    cluster_id: list[int]
    locations: Floats  # (t, m, 2)


@dataclass(frozen=True)
class ResultData:
    """One algorithm's result. Its arrays are those of `Assignments`."""

    PER_POINT: ClassVar = "cluster_id", "silhouette", "confidence", "previous_cluster_id"

    algorithm: str
    capabilities: list[str]
    metrics: dict[str, float | None]
    clusters: list[dict[str, Any]]  # The largest first.
    paths: Paths | None
    k_distances: list[dict[str, Any]]  # One curve, or none.
    eps_candidates: list[dict[str, Any]]
    profiles: list[dict[str, Any]]  # As they are stored.
    cluster_id: Ints
    silhouette: Floats
    confidence: Floats | None
    previous_cluster_id: Ints

    @property
    def title(self) -> str:
        return title_of(self.algorithm)

    @cached_property
    def rank(self) -> NDArray[np.intp]:
        """Each point's position in `clusters`, or NOISE."""
        ids = self.column("cluster_id").astype(int)
        positions = np.full(ids.max(initial=0) + 2, NOISE)  # Noise finds itself at the end.
        positions[ids] = np.arange(len(ids))
        return positions[self.cluster_id]

    def foremost(self, most: int) -> list[dict[str, Any]]:
        """The clusters that the owner has named, and then the largest."""
        return sorted(self.clusters, key=lambda cluster: not cluster.get("is_named"))[:most]

    def column(self, name: str) -> Floats:
        """A number for each cluster, NaN where it is undefined."""
        return np.array([cluster[name] for cluster in self.clusters], float)

    @property
    def colors(self) -> list[str]:
        return [cluster["color"] for cluster in self.clusters]


class Alternative(NamedTuple):
    """What an algorithm finds with another value of an option."""

    algorithm: str
    option: str
    value: float
    is_published: bool
    labels: Ints  # NOISE, or a position in `colors`.
    colors: list[str]


@dataclass(frozen=True)
class ReportData:
    version: Header
    previous: Header | None  # None also if it has been pruned.
    locations: Floats
    shapes: Shapes | None
    times: Times | None
    features: Floats | None
    alternatives: list[Alternative]
    results: dict[str, ResultData]
    largest_group: str  # Whose curves are drawn. Without --by, it is empty.
    candidates: list[dict[str, Any]]
    agreement: list[dict[str, Any]]
    groups: Groups
    regions: list[dict[str, Any]]
    crs: str | None  # That of a planar version, as pyproj reads it.

    @property
    def main(self) -> ResultData:
        return self.results[self.version.main_algorithm]

    @property
    def listed(self) -> list[ResultData]:
        """The results whose clusters are described one by one."""
        names = dict.fromkeys([self.version.featured, self.version.main_algorithm])
        return [self.results[name] for name in names if self.results[name].clusters]

    def having(self, capability: str) -> ResultData | None:
        """The first result with a capability."""
        return next((r for r in self.results.values() if capability in r.capabilities), None)

    @property
    def metrics(self) -> Metrics:
        return {name: result.metrics for name, result in self.results.items()}

    @property
    def which_group(self) -> str:
        """With --by, a sentence that says whose curves these are."""
        name = printable(group_title(self.largest_group), 40)
        return f"This is the largest group, {name}. " if self.groups else ""

    @property
    def is_synthetic(self) -> bool:
        return bool(self.version.spec["source"].startswith("kmeans_demo."))

    @cached_property
    def window(self) -> MapWindow:
        return MapWindow(self.locations, self.version.frame["geodesic"], self.crs, self.shapes)
