"""Remote rows and extreme values, in NumPy alone, so that maps can apply the same rule.

An outlier is more than three times as far from the median as 98% of the rows are, and has only a
few rows near it. So a remote town is no outlier, and a long tail loses at most its last 2%.
"""

from collections import Counter
from itertools import product
from math import isqrt

import numpy as np

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.records import Flags, Floats

TIMES_AS_FAR = 3
FEW = 10  # Rows. A small table has a lower limit.
SAMPLE_SIZE = 50_000
_CHUNK = 2**14


def find_outliers(points: Floats) -> Flags:
    """Which of the points (n, d) are outliers. d is at most 3."""
    found = np.zeros(n := len(points), bool)
    if n < FEW:
        return found
    sample = points[:: 1 + n // SAMPLE_SIZE]
    median = np.median(sample, axis=0)
    # Rows at the median say nothing of the spread, and may be nearly all: think of days of snow.
    spread = np.sort(_squared_distances(sample, median))
    if not (m := len(spread := spread[spread > 0])):
        return found
    radius2 = spread[-1 - min(m // 10, max(FEW, m // 50))]
    distances2 = _squared_distances(points, median)
    if distances2.max() <= TIMES_AS_FAR**2 * radius2:
        return found
    outer = np.flatnonzero(distances2 > radius2)
    cells = np.floor((points[outer] - median) / np.sqrt(radius2))
    is_far = distances2[outer] > TIMES_AS_FAR**2 * radius2
    found[outer] = is_far & (_rows_around(cells) <= min(FEW, isqrt(n) // 2))
    return found


def remote_locations(locations: Floats, geodesic: bool) -> Flags:
    """Which of the locations (n, 2) are outliers."""
    return find_outliers(globe.to_xyz(locations) if geodesic else locations)


def _squared_distances(points: Floats, to: Floats) -> Floats:
    offsets = (points[start : start + _CHUNK] - to for start in range(0, len(points), _CHUNK))
    return np.concatenate([np.einsum("ij,ij->i", part, part) for part in offsets])


def _rows_around(cells: Floats) -> Floats:
    """For each row's cell of a grid, how many rows are in it and in the cells that touch it."""
    keys = list(map(tuple, cells.tolist()))
    counts = Counter(keys)
    around = {
        cell: sum(counts[near] for near in product(*({x - 1, x, x + 1} for x in cell)))
        for cell in counts
    }
    return np.array([around[cell] for cell in keys])
