"""Which unique points are core: those with enough weight within eps."""

import numpy as np

from kmeans_pg.compute.dbscan.block_distances import BLOCK, leaf_distance, prepare_leaf
from kmeans_pg.compute.dbscan.spacetime import Window, all_meet, point_meets, points_meet, some_meet
from kmeans_pg.compute.index.grid import Grid, RowMap, gap, span, to_cell
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Floats

CELLS_PER_TASK = 1024
BLOCKS_PER_TASK = 2
# Ten weights of 0.1 must count as 1, so a sum may fall short by this share.
WEIGHT_TOLERANCE = 1e-12


def weigh_neighbours(
    grid: Grid,
    row_map: RowMap,
    eps_squared: float,
    need: float,
    columns: Floats | None = None,
    window: Window | None = None,
) -> Floats:
    """The weight of the other points within a squared distance of each point.

    Counting stops once a point has `need`, its own weight included.
    """
    around = np.zeros(len(grid.points))
    cells = len(grid.skip)
    per_task = CELLS_PER_TASK if columns is None else BLOCKS_PER_TASK

    def weigh(first: int) -> None:
        scratch = np.empty(BLOCK, np.uint32), np.empty(BLOCK)
        last = min(cells, first + per_task)
        _weigh(grid, columns, window, row_map, eps_squared, need, first, last, scratch, around)

    in_threads(weigh, range(0, cells, per_task))
    return around


@inline
def all_near(
    boxes: Floats, window: Window | None, a: int, b: int, width: int, eps_squared: float
) -> bool:
    """Whether every point of one cell is a neighbour of every point of the other."""
    return (span(boxes, a, b, width) <= eps_squared) & all_meet(window, a, b)


@kernel
def _weigh(
    grid: Grid,
    columns: Floats | None,
    window: Window | None,
    row_map: RowMap,
    eps_squared: float,
    need: float,
    first: int,
    last: int,
    scratch: tuple[Indices, Floats],
    around: Floats,
) -> None:
    """Fill in `around` for the leaves among cells `first` to `last`.

    A leaf's points are searched together. `pending` lists those that still lack weight.
    """
    points, start, end, skip, boxes, axes = grid
    width = len(axes) or points.shape[1]
    _, _, weights, cell_weights = row_map
    pending, block = scratch
    for leaf in range(first, last):
        if skip[leaf] != leaf + 1:
            continue
        if cell_weights[leaf] >= need and all_near(boxes, window, leaf, leaf, width, eps_squared):
            for i in range(start[leaf], end[leaf]):
                around[i] = need
            continue
        # The walk starts at the leaf itself and wraps around, to meet near cells early.
        waiting = 0
        for i in range(start[leaf], end[leaf]):
            pending[waiting] = i
            waiting += 1
        cell = leaf
        while waiting:
            following = skip[cell]
            if gap(boxes, leaf, cell, width) <= eps_squared and some_meet(window, leaf, cell):
                whole = not cell <= leaf < following and all_near(
                    boxes, window, leaf, cell, width, eps_squared
                )
                if whole or following == cell + 1:
                    kept = 0
                    for slot in range(waiting):
                        i = pending[slot]
                        found = cell_weights[cell] if whole else 0.0
                        if (
                            not whole
                            and point_meets(window, i, cell)
                            and to_cell(points, i, boxes, cell, width) <= eps_squared
                        ):
                            prepare_leaf(points, i, columns, start[cell], end[cell], block)
                            for j in range(start[cell], end[cell]):
                                square = leaf_distance(
                                    points, i, points, j, width, columns, start[cell], block
                                )
                                near = (square <= eps_squared) & points_meet(window, i, j)
                                found += weights[j] * (near & (i != j))
                        around[i] += found
                        pending[kept] = i
                        kept += around[i] + weights[i] < need
                    waiting = kept
                else:
                    following = cell + 1
            cell = following if following < len(skip) else 0
            if cell == leaf:
                break
