"""Labelling new points under limits. `kmeans_store.cheapest_centroid` does the same in SQL."""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints.problem import TINY_WEIGHT, ConstrainedProblem
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.coordinates.validation import LARGEST
from kmeans_pg.compute.index import Index, plain
from kmeans_pg.records import NOISE, Floats, Ints


class Prices(NamedTuple):
    """A row goes where its distance (squared, if Euclidean) plus the price is least.

    A limit on size charges the same for a light row as for a heavy one. Then the distance is
    multiplied by the row's weight, in units of `weight`.
    """

    values: Floats  # (k,)
    weight: float | None = None

    def factors(self, weights: Floats | None, n: int) -> Floats:
        """What multiplies the distances of n rows. A weight that is missing counts as the mean."""
        if weights is None or not self.weight:
            return np.ones(n)
        known = np.where(weights > 0, weights / self.weight, TINY_WEIGHT)
        return np.where(np.abs(weights) < LARGEST, known, 1.0)


def predict(
    points: Floats,
    weights: Floats | None,
    centers: Floats,
    ids: Ints,
    prices: Prices,
    transform: FeatureTransform,
    radius: float | None,
    metric: str,
) -> Ints:
    """The id of each point's cheapest centroid among those within any radius, or NOISE."""
    order, n = Index(points).unique.rows, len(points)
    chord = globe.sure_chord(radius) if radius and transform.geodesic else radius
    problem = ConstrainedProblem(
        plain(points[order]),
        prices.factors(weights, n)[order],
        transform.surface,
        manhattan=metric == "manhattan",
        min_size=1,
        max_size=n,
        map_axes=transform.located(points) if radius else 0,
        radius=chord or math.inf,
        hardness=math.inf,
    )
    labels, found = problem.cheapest_labels(plain(centers), prices.values), np.empty(n, np.int32)
    found[order] = np.where(problem.outside_radius(centers, labels), NOISE, ids[labels])
    return found
