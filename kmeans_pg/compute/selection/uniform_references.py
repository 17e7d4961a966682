"""Points with no clusters, spread evenly where the data lie: the gap statistic's yardstick."""

import numpy as np

from kmeans_pg.compute.coordinates.globe import RADII
from kmeans_pg.records import Floats


def references(points: Floats, surface: bool, shape: tuple[int, int], seed: int) -> Floats:
    """Uniform sets (sets, size, d) in the region of points (n, d), for `shape` (sets, size)."""
    rng, n = np.random.default_rng(seed), shape[0] * shape[1]
    blocks = [_on_the_globe(points[:, :3], n, rng)] if surface else []
    if (flat := points[:, 3:] if surface else points).size:
        blocks.append(_in_a_box(flat, n, rng))
    return np.hstack(blocks).reshape(*shape, -1)


def _in_a_box(points: Floats, n: int, rng: np.random.Generator) -> Floats:
    """The box lies along the columns or along the principal axes, whichever is tighter."""
    centre = points.mean(axis=0)
    offsets = points - centre
    frames = np.eye(points.shape[1]), _principal_axes(offsets)
    axes = min(frames, key=lambda axes: np.linalg.norm(np.ptp(offsets @ axes.T, axis=0)))
    return centre + _within(offsets @ axes.T, n, rng) @ axes


def _on_the_globe(points: Floats, n: int, rng: np.random.Generator) -> Floats:
    """In a box of longitude and latitude, on a globe that is turned to face the points.

    It is turned about its own axis or any way at all, whichever is tighter. So the box may cross
    the antimeridian or a pole, and for worldwide data it is the whole surface.
    """
    directions = points / RADII
    x, y, _ = middle = directions.mean(axis=0)
    cos, sin = np.cos(np.arctan2(y, x)), np.sin(np.arctan2(y, x))
    upright = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    tilted = _principal_axes(directions)
    tilted[0] *= np.copysign(1, middle @ tilted[0])

    def equal_area(axes: Floats) -> Floats:
        ahead, along, up = axes @ directions.T
        return np.column_stack([np.arctan2(along, ahead), up.clip(-1, 1)])

    axes = min(upright, tilted, key=lambda axes: np.ptp(equal_area(axes), axis=0).prod())
    longitude, up = _within(equal_area(axes), n, rng).T
    ring = np.sqrt(1 - up**2)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), up]) @ axes * RADII


def _within(rows: Floats, n: int, rng: np.random.Generator) -> Floats:
    return rng.uniform(rows.min(axis=0), rows.max(axis=0), (n, rows.shape[1]))


def _principal_axes(rows: Floats) -> Floats:
    """The directions (d, d) in which the rows reach from the origin, farthest first."""
    return np.linalg.svd(np.linalg.qr(rows, mode="r"))[2]
