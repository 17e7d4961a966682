"""The k-distance curve, whose knee suggests an eps."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.dbscan.core_distances import NeighbourSearch
from kmeans_pg.compute.dbscan.cores import WEIGHT_TOLERANCE
from kmeans_pg.compute.dbscan.search_layout import search_space
from kmeans_pg.compute.dbscan.workload import distances_per_point, points_per_task
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import systematic
from kmeans_pg.compute.index.unique_points import extent
from kmeans_pg.compute.selection.knee import knee_of
from kmeans_pg.records import Floats, Times

MOST_PAIRS = 500
MOST_QUERIES = 4000
MOST_NEIGHBOURS = 2_000_000  # Of all queries together: a large min_points gets fewer of them.
MOST_DISTANCES = 200e6  # Likewise for many coordinates.
FEWEST_QUERIES = 20
TASKS = 8
# The knee is sought without the most isolated points, or one remote island would decide it.
KNEE_SHARE = 0.99


@dataclass(frozen=True)
class KDistanceCurve:
    """With an eps of `distance[i]`, `share[i]` of the weight is core."""

    share: Floats
    distance: Floats
    knee: float


def k_distances(
    index: Index, min_points: float, times: Times | None = None, within: int = 0
) -> KDistanceCurve:
    """The sorted core distances: the radius around each point that holds `min_points`.

    Large inputs are measured at an even sample of points, each against all points. If all the
    points together fall short, the distance is to the farthest. The knee is always above 0.

    With `times`, only the rows within the span count. Rows that cannot be core at any
    distance are left off the curve, which then ends below a share of 1, and may be empty.
    """
    guess = 0.0 if times is None else _rough_eps(index, times, within)
    grid, row_map, _, _ = space = search_space(index, guess, times, within)
    total = float(row_map.cell_weights[0])
    need = min(min_points, total) * (1 - WEIGHT_TOLERANCE)
    neighbours = max(1.0, len(grid.points) * need / total)
    search = NeighbourSearch(space, need)
    affordable = MOST_NEIGHBOURS / neighbours
    if len(grid.points) * MOST_QUERIES > MOST_DISTANCES:
        affordable = min(affordable, MOST_DISTANCES / distances_per_point(search))
    count = int(np.clip(affordable, FEWEST_QUERIES, MOST_QUERIES))
    if len(grid.points) <= count:
        queries = np.flatnonzero(row_map.weights)
        masses = row_map.weights[queries]
    else:
        queries, masses = systematic(row_map.weights, count), np.ones(count)
    distances = _core_distances(search, queries)
    order = np.argsort(distances, kind="stable")
    distances, shares = distances[order], np.cumsum(masses[order]) / masses.sum()
    possible = np.isfinite(distances)
    distances, shares = distances[possible], shares[possible]
    # Where every point is core on its own, the gaps between points are the only scale there is.
    knee = knee_of_curve(shares, distances)
    knee = knee or _spacing(index, queries if times is None else None) or 1.0
    shown = np.linspace(0, len(shares) - 1, min(len(shares), MOST_PAIRS)).round().astype(int)
    # The margin keeps the knee's own point core, and its equals on a lattice, despite rounding.
    return KDistanceCurve(shares[shown], distances[shown], knee * (1 + 1e-6))


def knee_of_curve(shares: Floats, distances: Floats) -> float:
    """The distance where the rising curve sags farthest below its chord, or 0 if it never rises."""
    first = int(np.searchsorted(distances, 0, side="right"))
    if first == len(distances):
        return 0.0
    part = slice(first, max(first, int(np.searchsorted(shares, KNEE_SHARE * shares[-1]))) + 1)
    return float(distances[part][knee_of(shares[part], distances[part])])


def _rough_eps(index: Index, times: Times, within: int) -> float:
    """The gap between the rows of one span, if they were spread evenly over a map."""
    low, high = extent(index.points)
    share = min(1.0, (2.0 * within + 1) / (float(times.max()) - float(times.min()) + 1))
    return float((high - low).max()) / math.sqrt(max(1.0, share * len(times)))


def _spacing(index: Index, queries: NDArray[np.intp] | None) -> float:
    """Half the usual distance from one unique point to the next, at `queries` or at a sample."""
    space = search_space(index)
    ones = np.ones(len(space.grid.points))
    counted = space._replace(row_map=space.row_map._replace(weights=ones))
    if queries is None:
        queries = systematic(ones, min(len(ones), MOST_QUERIES))
    distances = _core_distances(NeighbourSearch(counted, 2.0), queries)
    return float(np.median(distances)) / 2 if np.isfinite(distances).all() else 0.0


def _core_distances(search: NeighbourSearch, queries: NDArray[np.intp]) -> Floats:
    per_task = min(points_per_task(len(search.weights) / 10), -(-len(queries) // TASKS))
    return np.sqrt(search.run(queries.astype(np.uint32), per_task).squares)
