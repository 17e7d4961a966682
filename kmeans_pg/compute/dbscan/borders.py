"""The nearest core point within eps, which gives a border point or a new point its cluster."""

import numpy as np

from kmeans_pg.compute.dbscan.block_distances import BLOCK, leaf_distance, prepare_leaf
from kmeans_pg.compute.dbscan.search_layout import SearchSpace
from kmeans_pg.compute.dbscan.spacetime import Window, in_span, time_of, time_to_cell, time_to_point
from kmeans_pg.compute.index.grid import Grid, cell_maxima, signed, to_cell
from kmeans_pg.compute.index.tree import MOST_LEVELS
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import NOISE, Floats, Ints, Times

POINTS_PER_TASK = 4096
WIDE_POINTS_PER_TASK = 128
FOREVER = 2**63 - 1


def nearest_labels(
    space: SearchSpace, labels: Ints, eps_squared: float, queries: Floats, times: Times | None
) -> Ints:
    """The label of each query's nearest labelled point within eps and the span, else NOISE.

    Ties go to the nearest in time, then to the lowest coordinates, then to the earliest.
    """
    grid, _, columns, window = space
    found = np.empty(len(queries), np.int32)
    highest = cell_maxima(grid, labels.astype(np.float64))
    per_task = POINTS_PER_TASK if columns is None else WIDE_POINTS_PER_TASK

    def search(first: int) -> None:
        part = slice(first, first + per_task)
        scratch = np.empty(MOST_LEVELS + 2, np.uint32), np.empty(MOST_LEVELS + 2), np.empty(BLOCK)
        asked = queries[part], np.empty(0, np.int64) if times is None else times[part]
        _search(grid, columns, window, labels, highest, eps_squared, *asked, scratch, found[part])

    in_threads(search, range(0, len(queries), per_task))
    return found


@kernel
def _search(
    grid: Grid,
    columns: Floats | None,
    window: Window | None,
    labels: Ints,
    highest: Floats,
    eps_squared: float,
    queries: Floats,
    times: Times,
    scratch: tuple[Indices, Floats, Floats],
    found: Ints,
) -> None:
    """Descend into the nearer half of each cell first, which soon rules out the farther."""
    points, start, end, skip, boxes, axes = grid
    width = len(axes) or points.shape[1]
    stack, floors, block = scratch
    for query in range(len(queries)):
        time = 0 if window is None else times[query]
        nearest, least, soonest = -1, eps_squared, FOREVER
        stack[0], floors[0], waiting = 0, 0.0, 1
        while waiting:
            waiting -= 1
            cell = stack[waiting]
            if floors[waiting] > least or highest[cell] == NOISE:
                continue
            wait = time_to_cell(window, time, cell)
            if not in_span(window, wait) or (wait > soonest and floors[waiting] == least):
                continue
            if skip[cell] == cell + 1:
                prepare_leaf(queries, query, columns, start[cell], end[cell], block)
                for j in range(start[cell], end[cell]):
                    square = leaf_distance(
                        queries, query, points, j, width, columns, start[cell], block
                    )
                    wait = time_to_point(window, time, j)
                    if square > least or labels[j] == NOISE or not in_span(window, wait):
                        continue
                    if (
                        square < least
                        or wait < soonest
                        or (wait == soonest and _precedes(points, window, j, nearest))
                    ):
                        nearest, least, soonest = signed(j), square, wait
                continue
            left, right = cell + 1, skip[cell + 1]
            to_left = to_cell(queries, query, boxes, left, width)
            to_right = to_cell(queries, query, boxes, right, width)
            sooner = time_to_cell(window, time, right) < time_to_cell(window, time, left)
            swap = (to_right < to_left) | ((to_right == to_left) & sooner)
            stack[waiting] = left if swap else right
            floors[waiting] = max(to_left, to_right)
            waiting += floors[waiting] <= least
            stack[waiting] = right if swap else left
            floors[waiting] = min(to_left, to_right)
            waiting += 1
        found[query] = labels[nearest] if nearest >= 0 else NOISE


@inline
def _precedes(points: Floats, window: Window | None, i: int, j: int) -> bool:
    """Ties go by coordinates, so that a grid of the core points alone breaks them the same way."""
    axis = 0
    while axis < points.shape[1] - 1 and points[i, axis] == points[j, axis]:
        axis += 1
    if points[i, axis] == points[j, axis]:
        return time_of(window, i) < time_of(window, j)
    return bool(points[i, axis] < points[j, axis])
