"""Seeded planar sets: some with known clusters, and some with none."""

import numpy as np
import shapely


def _apart(rng, k, gap):
    """k centres, no two nearer than `gap`."""
    centres, side = [], gap * np.sqrt(k) * 1.5
    while len(centres) < k:
        one = rng.random(2) * side
        if all(np.hypot(*(one - other)) > gap for other in centres):
            centres.append(one)
    return centres


def _turned(rng, points):
    angle = rng.uniform(0, np.pi)
    return points @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _arc(rng, n, radius, width, turn=2 * np.pi):
    angles = rng.uniform(0, turn, n)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, width, (n, 2))


def blobs(rng, n):
    centres = _apart(rng, rng.integers(2, 30), rng.uniform(4, 8))
    return [rng.normal(at, 1, (max(n // len(centres), 30), 2)) for at in centres]


def overlapping(rng, n):
    centres = _apart(rng, rng.integers(2, 16), 3.2)
    return [rng.normal(at, 1, (max(n // len(centres), 100), 2)) for at in centres]


def unequal(rng, n):
    centres = _apart(rng, rng.integers(3, 9), 8)
    sizes = 20 + rng.multinomial(n, rng.dirichlet(np.ones(len(centres))))
    return [
        rng.normal(at, rng.uniform(0.3, 1.8), (m, 2)) for at, m in zip(centres, sizes, strict=True)
    ]


def ellipses(rng, n):
    centres = _apart(rng, k := rng.integers(2, 8), 8)
    return [at + _turned(rng, rng.normal(0, (2, 0.4), (n // k, 2))) for at in centres]


def moons(rng, n):
    width = rng.uniform(0.04, 0.1)
    return [_arc(rng, n // 2, 1, width, np.pi), (1, 0.5) - _arc(rng, n // 2, 1, width, np.pi)]


def rings(rng, n):
    radii = np.arange(rng.integers(2, 4)) + 0.5
    return [_arc(rng, int(n * radius / radii.sum()), radius, 0.07) for radius in radii]


def spirals(rng, n):
    arms, parts = rng.integers(2, 4), []
    for arm in range(arms):
        t = np.sqrt(np.linspace(4, 80, n // arms))
        angles = t + 2 * np.pi * arm / arms
        line = t[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        parts.append(line + rng.normal(0, 0.12, line.shape))
    return parts


def stripes(rng, n):
    k = rng.integers(2, 5)
    return [rng.random((n // k, 2)) * (8, 0.6) + (0, 1.3 * i) for i in range(k)]


def mixed(rng, n):
    centres = _apart(rng, k := rng.integers(3, 8), 7)
    kinds = (
        lambda m: rng.normal(0, 0.7, (m, 2)),
        lambda m: _arc(rng, m, 2.6, 0.15, rng.uniform(3, 6.3)),
        lambda m: (rng.random((m, 2)) - 0.5) * (6, 1.2),
    )
    return [at + _turned(rng, kinds[rng.integers(3)](max(n // k, 80))) for at in centres]


def clustered(seed):
    """(name, points, labels) of each kind, alone and with 10% of noise, which has label 0."""
    rng = np.random.default_rng(seed)
    for kind in (blobs, overlapping, unequal, ellipses, moons, rings, spirals, stripes, mixed):
        for noisy in (False, True):
            parts = kind(rng, int(np.exp(rng.uniform(np.log(300), np.log(6000)))))
            points = np.vstack(parts)
            noise = rng.uniform(points.min(0), points.max(0), (noisy * len(points) // 10, 2))
            labels = np.repeat(np.arange(len(parts) + 1), list(map(len, [noise, *parts])))
            yield kind.__name__ + " with noise" * noisy, np.vstack([noise, points]), labels


def box(rng, n):
    return _turned(rng, rng.random((n, 2)) * (np.exp(rng.uniform(0, 5) * rng.random()), 1))


def box_on_the_globe(rng, n):
    """Longitudes and latitudes, uniform by area."""
    width, height = np.exp(rng.uniform(np.log(0.5), np.log((360, 160))))
    west, south = rng.uniform(-180, 180), rng.uniform(-85, 85 - height)
    sines = rng.uniform(*np.sin(np.radians([south, south + height])), n)
    return np.column_stack(
        [(west + rng.random(n) * width) % 360 - 180, np.degrees(np.arcsin(sines))]
    )


def gaussian(rng, n):
    return _turned(rng, rng.normal(0, (rng.uniform(1, 4), 1), (n, 2)))


def ring_road(rng, n):
    return _arc(rng, n, 1, rng.uniform(0.002, 0.05))


def state(rng, n):
    """Uniform in an outline with a panhandle and two tips, like that of Texas."""
    corners = [(0, 6), (3.5, 6), (3.5, 10.5), (6, 10.5), (6, 8.5), (11, 7.5), (11.3, 3.7), (8, 1.8)]
    outline = shapely.Polygon([*corners, (8, 0), (6.5, 0.5), (4.5, 3.8), (3, 3)])
    points = rng.random((4 * n, 2)) * 11.3
    return points[shapely.contains_xy(outline, *points.T)][:n]
