"""The rows as DBSCAN measures them: as points, or by the gaps between their shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from kmeans_pg import compute

if TYPE_CHECKING:
    from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
    from kmeans_pg.compute.dbscan import DensityFit
    from kmeans_pg.compute.dbscan.curve import KDistanceCurve
    from kmeans_pg.compute.density import Choice
    from kmeans_pg.compute.density.minimum_spanning_tree import SpanningTree
    from kmeans_pg.compute.index import Index
    from kmeans_pg.compute.scores.stability import Sample
    from kmeans_pg.compute.shapes.gap_bounds import ShapeRows
    from kmeans_pg.pipeline.inputs import Inputs
    from kmeans_pg.records import Floats, Shapes, Times

Span = tuple[float, float] | None  # The range of eps.


class Points(NamedTuple):
    centres: Index
    times: Times | None
    within: int  # Microseconds.

    def fit(self, radius: float, min_points: float, tree: SpanningTree | None = None) -> DensityFit:
        if tree:
            return compute.density.cut(tree, radius)
        return compute.dbscan.fit(self.centres, radius, min_points, self.times, self.within)

    def k_distances(self, min_points: float) -> KDistanceCurve:
        return compute.dbscan.k_distances(self.centres, min_points, self.times, self.within)

    def choose(self, min_points: float | None, span: Span, transform: FeatureTransform) -> Choice:
        converters = transform.to_straight, transform.from_straight
        return compute.density.choose(self.centres, min_points, span, *converters)

    def take(self, sample: Sample, index: Index) -> Points:
        return Points(index, None if self.times is None else self.times[sample.held], self.within)


class Gaps(NamedTuple):
    centres: Index  # Of the centroids.
    shapes: ShapeRows
    within: int

    def fit(self, radius: float, min_points: float, tree: SpanningTree | None = None) -> DensityFit:
        """The tree of shapes is an estimate, so it is not cut."""
        return compute.shapes.dbscan.fit(self.shapes, self.centres, radius, min_points, self.within)

    def k_distances(self, min_points: float) -> KDistanceCurve:
        return compute.shapes.dbscan.k_distances(self.shapes, self.centres, min_points, self.within)

    def choose(self, min_points: float | None, span: Span, transform: FeatureTransform) -> Choice:
        how = min_points, span, transform.to_straight, transform.from_straight
        return compute.shapes.spanning.choose(self.shapes, self.centres, *how)

    def take(self, sample: Sample, index: Index) -> Gaps:
        return Gaps(index, self.shapes.take(sample.held), self.within)


def rows_of(inputs: Inputs, within: int | None) -> Points | Gaps:
    """Where location has no share, a shape is only its features."""
    rows, transform = inputs.rows, inputs.transform
    times = None if within is None else rows.times
    if rows.shapes is None or not transform.locates:
        return Points(inputs.active, times, within or 0)
    return Gaps(
        inputs.active, shape_rows(transform, rows.shapes, inputs.points, times), within or 0
    )


def shape_rows(
    transform: FeatureTransform, shapes: Shapes, points: Floats, times: Times | None
) -> ShapeRows:
    features = transform.active(points)[:, transform.located(points) :]
    return compute.shapes.gap_bounds.ShapeRows.of(shapes, transform.geodesic, features, times)
