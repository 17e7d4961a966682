"""Labelling new points under a maximum radius."""

import numpy as np

from kmeans_pg.compute import kmeans
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.records import NOISE, Flags, Floats, Ints


def nearest_within(
    points: Floats,
    centers: Floats,
    ids: Ints,
    transform: FeatureTransform,
    radius: float,
    metric: str,
) -> Ints:
    """The id of each point's nearest centroid among those within a radius on the map, or NOISE."""
    labels = kmeans.nearest(points, centers, metric)
    chord = globe.sure_chord(radius) if transform.geodesic else radius
    located = transform.located(points)

    def is_within(offsets: Floats) -> Flags:
        return np.square(offsets[:, :located]).sum(axis=1) <= chord**2

    beyond = np.flatnonzero(~is_within(points - centers[labels]))
    found = ids[labels]
    found[beyond] = NOISE
    if transform.scales or metric == "manhattan":  # Then another may be nearer on the map.
        others, best = points[beyond], np.full(len(beyond), np.inf)
        for id_, center in zip(ids, centers, strict=True):
            offsets = np.abs(others - center)
            distances = (offsets if metric == "manhattan" else offsets**2).sum(axis=1)
            better = is_within(offsets) & (distances < best)
            best[better], found[beyond[better]] = distances[better], id_
    return found
