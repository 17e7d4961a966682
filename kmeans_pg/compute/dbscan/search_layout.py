"""The unique points as every density search sees them."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.dbscan.block_distances import large_leaves, suits_blocks
from kmeans_pg.compute.dbscan.spacetime import Window, build_grid_in_time
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import Grid, RowMap
from kmeans_pg.records import Floats, Times


class SearchSpace(NamedTuple):
    grid: Grid
    row_map: RowMap
    columns: Floats | None  # (d, m): the points again, if distances are measured in blocks
    window: Window | None


def search_space(
    index: Index, eps: float = 0.0, times: Times | None = None, within: int = 0
) -> SearchSpace:
    """Lay the points out for searches of about this radius. It changes only their speed."""
    grid, row_map, window = build_grid_in_time(index, times, within, eps)
    if not suits_blocks(grid, eps * eps):
        return SearchSpace(grid, row_map, None, window)
    grid, kept = large_leaves(grid)
    return SearchSpace(
        grid,
        row_map._replace(cell_weights=row_map.cell_weights[kept]),
        np.ascontiguousarray(grid.points.T),
        window and window._replace(periods=window.periods[kept]),
    )
