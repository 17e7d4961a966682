"""The mutual-reachability minimum spanning tree, which holds DBSCAN for every eps."""

import math
from dataclasses import dataclass

import numpy as np

from kmeans_pg.compute.dbscan.core_distances import NeighbourSearch
from kmeans_pg.compute.dbscan.cores import WEIGHT_TOLERANCE
from kmeans_pg.compute.dbscan.search_layout import search_space
from kmeans_pg.compute.dbscan.workload import check_workload, points_per_task
from kmeans_pg.compute.density.boruvka import Edges, boruvka
from kmeans_pg.compute.density.edge_search import Candidates, EdgeSearch
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import RowMap
from kmeans_pg.records import Floats, Ints

# The nearest neighbours give most edges without a search, so as many are kept as memory allows.
FEWEST_LISTED = 16  # For each point.
MOST_LISTED = 2**26  # For all points.
FEWEST_PER_TASK = 1024
FEWEST_TASKS = 4


@dataclass(frozen=True)
class SpanningTree:
    """Arrays are by unique point, in the index's order. `row_map.spread` gives them by row.

    Distances are squared, so that they compare with eps squared exactly as in `dbscan.fit`.
    """

    index: Index
    min_points: float
    row_map: RowMap
    core_squares: Floats  # (m,): infinity for a point with no weight
    edges: Edges  # The lightest first. They span the points with a finite core distance.
    border_squares: Floats  # (m,): the least eps at which the point is not noise
    anchors: Ints  # (m,): the core point, maybe itself, that then gives it a cluster
    knee: float | None = None  # Of the k-distance curve, if that is not the curve of `index`.


def spanning_tree(index: Index, min_points: float) -> SpanningTree:
    """Build the tree, in linear memory. Neither row order nor threads change it.

    Raises DataError at once if that would take too long, as with very many coordinates.
    """
    grid, row_map, _, _ = space = search_space(index)
    m, need = len(grid.points), float(min_points) * (1 - WEIGHT_TOLERANCE)
    if row_map.cell_weights[0] < need:
        never, edges = np.full(m, np.inf), Edges(np.empty((0, 2), np.int32), np.empty(0))
        return SpanningTree(index, min_points, row_map, never, edges, never, np.zeros(m, np.int32))
    search = NeighbourSearch(space, need)
    tasks = math.ceil(m / points_per_task(check_workload(search)))
    listed = min(search.most + 1, max(FEWEST_LISTED, min(MOST_LISTED // m, 256)))
    # The search for core distances is the only step of a small input that is worth a thread.
    per_task = math.ceil(m / max(tasks, min(FEWEST_TASKS, m // FEWEST_PER_TASK)))
    cores, lists, _ = search.run(np.arange(m, dtype=np.uint32), per_task, listed)
    edge_search = EdgeSearch(search, cores, lists, math.ceil(m / tasks))
    borders = _borders(edge_search)
    return SpanningTree(index, min_points, row_map, cores, boruvka(edge_search), *borders)


def _borders(search: EdgeSearch) -> tuple[Floats, Ints]:
    """For each point, the least eps at which a core point is within eps, and that point."""
    cores, own = search.cores, np.arange(len(search.cores), dtype=np.int32)
    found = Candidates(own, np.zeros(len(own)), np.empty(len(own)), own.copy())
    search.from_lists(found)
    # Only a point within its core distance can come before itself, so a whole list settles it.
    settled = (search.listed[:, -1] < 0) & (cores < np.inf)
    if not settled.all():
        found.floors[settled] = np.inf
        search.from_tree(found, np.minimum(found.squares, cores))
    return np.minimum(found.squares, cores), np.where(cores <= found.squares, own, found.targets)
