"""The k-distance curve, whose knee suggests an eps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.dbscan.blocks import in_blocks
from kmeans_pg.compute.dbscan.cores import FORGIVEN
from kmeans_pg.compute.dbscan.neighbours import NeighbourSearch
from kmeans_pg.compute.dbscan.workload import distances_per_point, points_per_task
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import Grid, build_grid, systematic
from kmeans_pg.compute.selection.knee import knee_of
from kmeans_pg.records import Floats

MOST_PAIRS = 500
MOST_QUERIES = 4000
MOST_NEIGHBOURS = 2_000_000  # Of all queries together: a large min_points gets fewer of them.
MOST_DISTANCES = 200e6  # Likewise for many coordinates.
FEWEST_QUERIES = 20
TASKS = 8
# The knee is sought without the loneliest places, or one remote island would decide it.
KNEE_SHARE = 0.99


@dataclass(frozen=True)
class Curve:
    """With an eps of `distance[i]`, `share[i]` of the weight is core."""

    share: Floats
    distance: Floats
    knee: float


def k_distances(index: Index, min_points: float) -> Curve:
    """How far the points must reach to gather `min_points`, themselves included.

    Large inputs are measured at an even sample of places, each against all points. If all the
    points together fall short, the distance is to the farthest. The knee is always above 0.
    """
    grid, row_map, columns = in_blocks(*build_grid(index))
    total = float(row_map.cell_weights[0])
    need = min(min_points, total) * (1 - FORGIVEN)
    neighbours = max(1.0, len(grid.points) * need / total)
    search = NeighbourSearch(grid, columns, row_map.weights, need)
    affordable = MOST_NEIGHBOURS / neighbours
    if len(grid.points) * MOST_QUERIES > MOST_DISTANCES:
        affordable = min(affordable, MOST_DISTANCES / distances_per_point(search))
    count = int(np.clip(affordable, FEWEST_QUERIES, MOST_QUERIES))
    if len(grid.points) <= count:
        places = np.flatnonzero(row_map.weights)
        masses = row_map.weights[places]
    else:
        places, masses = systematic(row_map.weights, count), np.ones(count)
    distances = _core_distances(search, places)
    order = np.argsort(distances, kind="stable")
    distances, shares = distances[order], np.cumsum(masses[order]) / masses.sum()
    # Where every place is core on its own, the gaps between places are the only scale there is.
    knee = _knee(shares, distances) or _spacing(grid, columns, places) or 1.0
    shown = np.linspace(0, len(shares) - 1, min(len(shares), MOST_PAIRS)).round().astype(int)
    # The margin keeps the knee's own point core, and its equals on a lattice, despite rounding.
    return Curve(shares[shown], distances[shown], knee * (1 + 1e-6))


def _knee(shares: Floats, distances: Floats) -> float:
    """The distance where the rising curve sags farthest below its chord, or 0 if it never rises."""
    first = int(np.searchsorted(distances, 0, side="right"))
    if first == len(distances):
        return 0.0
    part = slice(first, max(first, int(np.searchsorted(shares, KNEE_SHARE))) + 1)
    return float(distances[part][knee_of(shares[part], distances[part])])


def _spacing(grid: Grid, columns: Floats | None, queries: NDArray[np.intp]) -> float:
    """Half the usual distance from one unique point to the next."""
    search = NeighbourSearch(grid, columns, np.ones(len(grid.points)), 2.0)
    distances = _core_distances(search, queries)
    return float(np.median(distances)) / 2 if np.isfinite(distances).all() else 0.0


def _core_distances(search: NeighbourSearch, queries: NDArray[np.intp]) -> Floats:
    per_task = min(points_per_task(len(search.weights) / 10), -(-len(queries) // TASKS))
    return np.sqrt(search.run(queries.astype(np.uint32), per_task).squares)
