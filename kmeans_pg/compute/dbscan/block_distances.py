"""Distances in blocks, for points with so many coordinates that a tree rules out few of them.

Such points get large leaves, and a copy in columns, from which the processor measures several
distances at once. Each distance is rounded exactly as `squared_distance` rounds it.
"""

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.index.grid import HIGH, LOW, Grid
from kmeans_pg.compute.index.tree import squared_distance
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats

FEWEST_COORDINATES = 8
BLOCK = 256  # The most points in a leaf.


def suits_blocks(grid: Grid, eps_squared: float) -> bool:
    """Whether there are many coordinates, and points must look beyond their own small leaves.

    They need not if eps is over half the diagonal of most leaves.
    """
    if grid.points.shape[1] < FEWEST_COORDINATES:
        return False
    boxes = grid.boxes[grid.skip == np.arange(1, len(grid.skip) + 1)]
    sides = boxes[:, HIGH] - boxes[:, LOW]
    return bool(np.mean(np.einsum("ij,ij->i", sides, sides) < 4 * eps_squared) <= 0.75)


def large_leaves(grid: Grid) -> tuple[Grid, NDArray[np.intp]]:
    """The grid without the cells inside a block, and which cells it keeps."""
    split = np.flatnonzero(grid.end - grid.start > BLOCK)
    kept = np.sort(np.concatenate([[0], split + 1, grid.skip[split + 1]]))
    skip = kept.searchsorted(grid.skip[kept]).astype(np.uint32)
    return Grid(grid.points, grid.start[kept], grid.end[kept], skip, grid.boxes[kept], ()), kept


@inline
def prepare_leaf(
    queries: Floats, i: int, columns: Floats | None, start: int, end: int, block: Floats
) -> None:
    """Call this before `leaf_distance`, for each query and leaf."""
    if columns is not None:
        _fill_block(queries, np.intp(i), columns, start, end, block)


@inline
def leaf_distance(
    queries: Floats,
    i: int,
    points: Floats,
    j: int,
    width: int,
    columns: Floats | None,
    start: int,
    block: Floats,
) -> float:
    """The squared distance from queries[i] to points[j], of the leaf that begins at `start`."""
    if columns is not None:
        return float(block[j - start])
    return squared_distance(queries, i, points, j, width)


@kernel
def _fill_block(
    queries: Floats, i: np.intp, columns: Floats, start: int, end: int, block: Floats
) -> None:
    width, first, count = len(columns), np.uint64(start), np.uint64(end - start)
    for j in range(count):
        block[j] = 0.0
    for axis in range(0, width - 3, 4):  # Four axes at a time save most reads of the block.
        w, x = queries[i, axis], queries[i, axis + 1]
        y, z = queries[i, axis + 2], queries[i, axis + 3]
        for j in range(count):
            a, b = w - columns[axis, first + j], x - columns[axis + 1, first + j]
            c, d = y - columns[axis + 2, first + j], z - columns[axis + 3, first + j]
            block[j] = block[j] + a * a + b * b + c * c + d * d
    for axis in range(width - width % 4, width):
        x = queries[i, axis]
        for j in range(count):
            a = x - columns[axis, first + j]
            block[j] += a * a
