"""Neighbours among points: the Delaunay triangulation, on the plane or the globe."""

import numpy as np

from kmeans_pg.compute.neighbours.pairs import Pairs, distinct, pair_keys
from kmeans_pg.records import Floats

WIDEST_ANGLE = np.radians(120)


def triangulate(places: Floats) -> Pairs:
    """Pairs that connect all of these unique places: (n, 2) on the plane, (n, 3) on the globe.

    The long side of a flat triangle is left out, as it passes close by a third point. Such sides
    join far points along the edge of the data. None is in the minimum spanning tree.
    """
    from scipy.spatial import ConvexHull, Delaunay, QhullError

    if places.shape[1] == 3:
        places = places / np.linalg.norm(places, axis=1, keepdims=True)
    flat = _flattened(places)
    try:
        mesh = ConvexHull(places, qhull_options="Qc") if flat is None else Delaunay(flat)
    except QhullError:
        return _chain(places)
    # Qhull adds a point of its own, which nearly collinear points may be joined to.
    corners, omitted = mesh.simplices, mesh.coplanar[:, ::2]
    if max(corners.max(), omitted.max(initial=0)) >= len(places):
        return _chain(places)
    sides = np.stack([np.roll(corners, 1, axis=1), np.roll(corners, 2, axis=1)], axis=2)
    a, b = (places[sides[..., end]] - places[corners] for end in (0, 1))
    ab, aa, bb = (np.einsum("ijk,ijk->ij", *two) for two in ((a, b), (a, a), (b, b)))
    too_long = pair_keys(sides[ab < np.cos(WIDEST_ANGLE) * np.sqrt(aa) * np.sqrt(bb)])
    pairs = distinct(np.vstack([sides.reshape(-1, 2), omitted]))
    return pairs[~np.isin(pair_keys(pairs), too_long, assume_unique=False)]


def _flattened(places: Floats) -> Floats | None:
    """Points of a plane with the same triangulation. None if they surround the globe's centre."""
    mean = places.mean(axis=0)
    if places.shape[1] == 2:
        return places - mean
    if (places @ mean).min() <= 1e-9:
        return None
    # The stereographic projection keeps circles, and is precise where points are metres apart.
    axes = np.linalg.svd(mean[None])[2]
    along = (places - mean) @ axes[1:].T
    return along / (1 + np.abs(places @ axes[0]))[:, None]


def _chain(places: Floats) -> Pairs:
    """For points on one line, or on one circle of the globe: each with the next."""
    centred = places - places.mean(axis=0)
    x, y = (centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]).T
    is_ring = places.shape[1] == 3 and np.ptp(y) > 0.1 * np.ptp(x)
    order = np.argsort(np.arctan2(y, x) if is_ring else x, kind="stable")
    pairs = np.column_stack([order, np.roll(order, -1)])
    lengths = np.linalg.norm(places[pairs[:, 0]] - places[pairs[:, 1]], axis=1)
    is_closed = is_ring and lengths.max() < 2 * np.median(lengths)
    return distinct(pairs if is_closed else np.delete(pairs, lengths.argmax(), axis=0))
