"""The rows as algorithms get them: in coordinates, indexed, and divided into groups."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import compute, messages
from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.coordinates.outliers import find_outliers
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.runtime.threads import in_chunks
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.input_limits import MAX_GROUPS
from kmeans_pg.messages import Finding
from kmeans_pg.options import METRES, Length
from kmeans_pg.pipeline.rows import arrange, digest, grouped
from kmeans_pg.records import Flags, Floats, Height, Snapshot
from kmeans_pg.spec import Spec
from kmeans_pg.words import count, id_list

Members = dict[str, NDArray[np.intp]]  # The positions of each group's rows.


@dataclass(frozen=True)
class Inputs:
    """All rows of a run, or one group of them. A group has its own rows, index and outliers."""

    rows: Snapshot
    spec: Spec
    transform: FeatureTransform
    index: Index
    outliers: Flags  # Remote rows and extreme values. With --by, those within each group.
    mean_weight: float = 1.0
    metres_per_unit: float | None = None  # None where the space's unit is not a known length.
    findings: list[Finding] = field(default_factory=list)
    group_name: str = ""
    positions: NDArray[np.intp] | None = None  # Of a group's rows, among all.
    members: Members = field(default_factory=dict)

    @property
    def points(self) -> Floats:
        return self.index.points

    @cached_property
    def digest(self) -> str:
        return digest(self.rows)

    @cached_property
    def active(self) -> Index:
        """The rows, in only those coordinates that count."""
        return self.index.of(self.transform.active(self.points))

    @cached_property
    def neighbours(self) -> "compute.neighbours.Neighbours":
        rows, rook = self.rows, self.spec.adjacency == "rook"
        return compute.neighbours.Neighbours(
            rows.locations, rows.shapes, geodesic=self.transform.geodesic, rook=rook
        )

    @cached_property
    def inliers(self) -> "Inputs":
        """The rows that are not outliers, in their order. With no outliers, this object."""
        if not self.outliers.any():
            return self
        kept = np.flatnonzero(~self.outliers)
        places = np.cumsum(~self.outliers) - 1
        members = {name: places[own[~self.outliers[own]]] for name, own in self.members.items()}
        positions = None if self.positions is None else self.positions[kept]
        return replace(self._take(kept), positions=positions, members=members)

    @property
    def n_unique(self) -> int:
        """How many unique points have weight, in the coordinates that count."""
        weights = self.active.unique.weights
        return len(weights) if self.rows.weights is None else int(np.count_nonzero(weights))

    @property
    def is_group(self) -> bool:
        return self.positions is not None

    @property
    def groups(self) -> list["Inputs"]:
        """The groups of --by, in the order of their names. Without it, all rows are one."""
        return self._groups if self.spec.by else [self]

    @cached_property
    def _groups(self) -> list["Inputs"]:
        return [
            replace(self._take(positions), group_name=name, positions=positions, members={})
            for name, positions in self.members.items()
        ]

    def _take(self, positions: NDArray[np.intp]) -> "Inputs":
        rows = replace(self.rows.take(positions), skipped={})
        index = Index(self.points[positions], rows.weights)
        return replace(self, rows=rows, index=index, outliers=self.outliers[positions])

    def measure(self, length: Length) -> float:
        """A length in the unit of the space."""
        if not length.unit:
            return length.value
        if self.transform.locates and self.metres_per_unit:
            return length.value * METRES[length.unit] / self.metres_per_unit
        unit, other_way = "standard deviations", "raise --location-share"
        if self.transform.locates:
            unit, other_way = f"the units of SRID {self.rows.srid}", "measure in geodesic space"
        raise OptionError(
            f"{length.json()} means nothing here: distances are in {unit}.",
            f"Give a bare number, or {other_way}.",
        )


def prepare(rows: Snapshot, spec: Spec, metres_per_unit: float | None) -> Inputs:
    """Check and sort the rows, and turn their locations and attributes into coordinates."""
    rows = arrange(rows, spec)
    features = np.empty((len(rows), 0)) if rows.features is None else rows.features
    geodesic = spec.space == "geodesic"
    ground, members = FeatureTransform(geodesic), _members(rows, spec)
    places = in_chunks(lambda part: ground.embed(rows.locations[part]), len(rows))
    blocks = [places] if spec.location_share or not spec.features else []
    blocks += [column[:, None] for column in features.T]
    outliers = np.zeros(len(rows), bool)
    for own in members.values() or [slice(None)]:
        weights = None if rows.weights is None else rows.weights[own]
        outliers[own] = _outliers([block[own] for block in blocks], weights)
    kept = ~outliers if outliers.any() and spec.features else slice(None)
    weights = None if rows.weights is None else rows.weights[kept]
    transform = FeatureTransform.balance(
        geodesic, rows.locations[kept], features[kept], weights, spec.location_share
    )
    if spec.features and spec.location_share == 0 and transform.locates:
        raise DataError(
            "Every feature is constant and location has no share, so nothing tells the rows apart.",
            "Pick other --features, or raise --location-share.",
        )
    findings = [
        messages.SKIPPED(rows=count(len(ids), "row"), reason=reason)
        for reason, ids in rows.skipped.items()
    ] + [
        messages.CONSTANT_FEATURE(name=name)
        for name, scale in zip(spec.features, transform.scales, strict=True)
        if not transform.counts(scale) and spec.location_share < 1
    ]
    findings += [_height_advice(rows, spec, rows.height)] if rows.height else []
    if outliers.any():
        ids = id_list([id_.decode() for id_ in rows.ids[outliers].tolist()])
        findings.append(messages.OUTLIERS(count=count(int(outliers.sum()), "outlier"), ids=ids))
    points = places
    if spec.features:
        points = in_chunks(lambda part: transform.join(places[part], features[part]), len(rows))
    mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean())
    index = Index(points, rows.weights)
    return Inputs(
        rows, spec, transform, index, outliers, mean_weight, metres_per_unit, findings,
        members=members,
    )  # fmt: skip


def _members(rows: Snapshot, spec: Spec) -> Members:
    members = grouped(rows.columns[spec.by]) if spec.by else {}
    if len(members) > MAX_GROUPS:
        raise DataError(
            f'"{spec.by}" makes {len(members):,} groups; the limit is {MAX_GROUPS:,}.',
            "Group by a coarser column, or take a part with --where.",
        )
    return members


def _outliers(blocks: list[Floats], weights: Floats | None) -> Flags:
    """The outliers by location or by any one feature. Rows with most of the weight are none."""
    found: Flags = np.logical_or.reduce([find_outliers(block) for block in blocks])
    return found & (weights is None or weights[found].sum() <= weights.sum() / 2)


def _height_advice(rows: Snapshot, spec: Spec, height: Height) -> Finding:
    options = f"--id {spec.id} --features {','.join([*spec.features, height.column])}"
    spread = FeatureTransform(spec.space == "geodesic").embed(rows.locations).var(axis=0).sum()
    share = spread / (spread + height.variance)
    if spec.features or not 0 < share < 1:
        return messages.HEIGHT(query=height.query, options=options)
    decimals = 2 - int(np.floor(np.log10(min(share, 1 - share))))
    return messages.HEIGHT_AS_DISTANCE(
        query=height.query, options=options, share=f"{share:.{decimals}f}"
    )


def warm_up() -> None:
    """Have numba start, and load the kernels that every run needs."""
    Index(np.eye(3)).tree  # noqa: B018
