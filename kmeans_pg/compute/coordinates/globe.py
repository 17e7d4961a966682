"""The WGS84 ellipsoid, on which geodesic points stand as Earth-centred x, y, z in metres."""

import math

import numpy as np

from kmeans_pg.records import Floats

EQUATORIAL_RADIUS = 6_378_137.0
FLATTENING = 1 / 298.257223563
POLAR_RADIUS = EQUATORIAL_RADIUS * (1 - FLATTENING)
RADII = np.array([EQUATORIAL_RADIUS, EQUATORIAL_RADIUS, POLAR_RADIUS])  # Along x, y and z.
MEAN_RADIUS = (2 * EQUATORIAL_RADIUS + POLAR_RADIUS) / 3
ECCENTRICITY_SQUARED = FLATTENING * (2 - FLATTENING)


def to_xyz(degrees: Floats) -> Floats:
    """(longitude, latitude) rows as Earth-centred points on the surface."""
    # One place must give one point: 180 is -180, 270 is -90, and a pole has no longitude.
    longitude = np.radians(degrees[:, 0] - 360 * np.floor((degrees[:, 0] + 180) / 360))
    latitude = np.radians(degrees[:, 1])
    sine = np.sin(latitude)
    normal = EQUATORIAL_RADIUS / np.sqrt(1 - ECCENTRICITY_SQUARED * sine**2)
    from_axis = np.where(np.abs(degrees[:, 1]) == 90, 0.0, normal * np.cos(latitude))
    xyz = np.empty((len(degrees), 3))
    xyz[:, 0] = from_axis * np.cos(longitude)
    xyz[:, 1] = from_axis * np.sin(longitude)
    xyz[:, 2] = normal * (1 - ECCENTRICITY_SQUARED) * sine
    return xyz


def to_degrees(xyz: Floats) -> Floats:
    """Surface points (..., 3) as (longitude, latitude). Others go there along their radius."""
    x, y, z = np.moveaxis(xyz, -1, 0)
    latitude = np.arctan2(z, (1 - ECCENTRICITY_SQUARED) * np.hypot(x, y))
    return np.degrees(np.stack([np.arctan2(y, x), latitude], axis=-1))


def ground_distance(a: Floats, b: Floats) -> Floats:
    """Metres along the ground between surface points (..., 3), by Lambert's formula.

    It is within a few parts in a million of the true geodesic, and 0.2% near the antipode.
    """
    across = (a - b) / (2 * RADII)
    sine2 = np.clip(np.einsum("...i,...i", across, across), 1e-300, 1 - 1e-15)
    angle = 2 * np.arcsin(np.sqrt(sine2))
    sine = 2 * np.sqrt(sine2 * (1 - sine2))
    middle = (a[..., 2] + b[..., 2]) / (2 * POLAR_RADIUS)
    correction = (angle - sine) * np.minimum(middle**2 / (1 - sine2), 1)
    correction += (angle + sine) * across[..., 2] ** 2 / sine2
    metres: Floats = EQUATORIAL_RADIUS * (angle - FLATTENING / 2 * correction)
    return np.where(sine2 > 1e-300, metres, 0.0)


def chord(metres: float) -> float:
    """The straight line under a distance along the ground."""
    if metres >= math.pi * MEAN_RADIUS:
        return 2.001 * EQUATORIAL_RADIUS
    return 2 * MEAN_RADIUS * math.sin(metres / (2 * MEAN_RADIUS))


def arc(length: float) -> float:
    """The distance along the ground above a straight line: the inverse of `chord`."""
    return 2 * MEAN_RADIUS * math.asin(min(1.0, length / (2 * MEAN_RADIUS)))


def sure_chord(metres: float) -> float:
    """The longest straight line whose ends are within this distance anywhere on the ground.

    No geodesic bends more than a meridian at the equator (and then by Schur's theorem).
    """
    tightest = POLAR_RADIUS**2 / EQUATORIAL_RADIUS
    if metres >= math.pi * EQUATORIAL_RADIUS:
        return 2.001 * EQUATORIAL_RADIUS
    return 2 * tightest * math.sin(min(metres / tightest, math.pi) / 2)
