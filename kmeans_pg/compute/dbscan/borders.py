"""The nearest core place within reach, which gives a border point or a new point its cluster."""

import numpy as np

from kmeans_pg.compute.dbscan.blocks import BLOCK, leaf_distance, prepare_leaf
from kmeans_pg.compute.index.grid import Grid, cell_maxima, signed, to_cell
from kmeans_pg.compute.index.tree import MOST_LEVELS
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import NOISE, Floats, Ints

POINTS_PER_TASK = 4096
WIDE_POINTS_PER_TASK = 128


def nearest_labels(
    grid: Grid, columns: Floats | None, labels: Ints, eps_squared: float, queries: Floats
) -> Ints:
    """The label of each query's nearest labelled place within eps, else NOISE."""
    found = np.empty(len(queries), np.int32)
    highest = cell_maxima(grid, labels.astype(np.float64))
    per_task = POINTS_PER_TASK if columns is None else WIDE_POINTS_PER_TASK

    def search(first: int) -> None:
        part = slice(first, first + per_task)
        stack, floors = np.empty(MOST_LEVELS + 2, np.uint32), np.empty(MOST_LEVELS + 2)
        _search(
            grid,
            columns,
            labels,
            highest,
            eps_squared,
            queries[part],
            stack,
            floors,
            np.empty(BLOCK),
            found[part],
        )

    in_threads(search, range(0, len(queries), per_task))
    return found


@kernel
def _search(
    grid: Grid,
    columns: Floats | None,
    labels: Ints,
    highest: Floats,
    eps_squared: float,
    queries: Floats,
    stack: Indices,
    floors: Floats,
    block: Floats,
    found: Ints,
) -> None:
    """Descend into the nearer half of each cell first, which soon rules out the farther."""
    points, start, end, skip, boxes, axes = grid
    width = len(axes) or points.shape[1]
    for query in range(len(queries)):
        nearest, least = -1, eps_squared
        stack[0], floors[0], waiting = 0, 0.0, 1
        while waiting:
            waiting -= 1
            cell = stack[waiting]
            if floors[waiting] > least or highest[cell] == NOISE:
                continue
            if skip[cell] == cell + 1:
                prepare_leaf(queries, query, columns, start[cell], end[cell], block)
                for place in range(start[cell], end[cell]):
                    distance = leaf_distance(
                        queries, query, points, place, width, columns, start[cell], block
                    )
                    if distance > least or labels[place] == NOISE:
                        continue
                    if distance < least or nearest < 0 or _precedes(points, place, nearest):
                        nearest, least = signed(place), distance
                continue
            left, right = cell + 1, skip[cell + 1]
            to_left = to_cell(queries, query, boxes, left, width)
            to_right = to_cell(queries, query, boxes, right, width)
            stack[waiting] = left if to_right < to_left else right
            floors[waiting] = max(to_left, to_right)
            waiting += floors[waiting] <= least
            stack[waiting] = right if to_right < to_left else left
            floors[waiting] = min(to_left, to_right)
            waiting += 1
        found[query] = labels[nearest] if nearest >= 0 else NOISE


@inline
def _precedes(points: Floats, i: int, j: int) -> bool:
    """Ties go by coordinates, so that a grid of the core places alone breaks them the same way."""
    axis = 0
    while axis < points.shape[1] - 1 and points[i, axis] == points[j, axis]:
        axis += 1
    return bool(points[i, axis] < points[j, axis])
