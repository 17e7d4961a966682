"""The kd-tree as a sparse, nested grid of the unique points, for searches by distance.

The nodes of the index's tree are the occupied cells of a grid that halves again and again.
No cell is sized by a search radius, so no radius can overflow an index, and a search visits
the occupied cells nearby rather than all 3^d around it. Row order changes nothing in it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index import tree as trees
from kmeans_pg.compute.index.unique_points import Axes, Indices, unrolled
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats

T = TypeVar("T", bound=np.generic)

LOW, HIGH = range(2)

# In a kernel, a variable that takes both signed and unsigned values would become a float.
signed = cast(Callable[[int], int], np.int64)


class Grid(NamedTuple):
    """Cells stand in preorder: the halves of cell i are i + 1 and skip[i + 1]."""

    points: Floats  # (m, d): the unique points
    start: Indices  # Cell i holds points start[i] to end[i].
    end: Indices
    skip: Indices  # The first cell after i that is not inside it. For a leaf, that is i + 1.
    boxes: Floats  # (cells, 2, d): corners that enclose each cell's points
    axes: Axes


class RowMap(NamedTuple):
    """The rows and the weight that a grid's unique points stand for."""

    rows: Indices  # (n,): point i stands for rows[starts[i]:starts[i + 1]]
    starts: Indices  # (m + 1,)
    weights: Floats  # (m,)
    cell_weights: Floats  # (cells,)

    def spread(self, of_unique: NDArray[T]) -> NDArray[T]:
        """Give each row the value of its unique point."""
        merged = len(self.rows) > len(of_unique)
        of_rows = np.empty(len(self.rows), of_unique.dtype)
        of_rows[self.rows] = of_unique.repeat(np.diff(self.starts)) if merged else of_unique
        return of_rows


def build_grid(index: Index) -> tuple[Grid, RowMap]:
    """Lay a grid over the points."""
    unique, tree = index.unique, index.tree
    middle, half = tree.boxes[:, trees.MIDDLE], tree.boxes[:, trees.HALF]
    half = half + (np.abs(middle) + half) * 2.0**-50  # Rounding must leave no point outside.
    start, end, skip = (
        tree.links[:, column].astype(np.uint32) for column in (trees.START, trees.END, trees.SKIP)
    )
    boxes = np.stack([middle - half, middle + half], axis=1)
    return (
        Grid(unique.points, start, end, skip, boxes, unrolled(unique.points)),
        RowMap(unique.rows, unique.starts, unique.weights, tree.moments[:, trees.WEIGHT].copy()),
    )


def systematic(weights: Floats, count: int) -> NDArray[np.intp]:
    """`count` points at equal steps of weight. In the grid's order, that spreads them evenly."""
    running = np.cumsum(weights)
    return np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])


def cell_bounds(grid: Grid, values: NDArray[T]) -> NDArray[T]:
    """The LOW and HIGH (cells, 2, d) of each cell's `values` (m, d)."""
    bounds = np.empty((len(grid.skip), 2, values.shape[1]), values.dtype)
    _fill_bounds(grid.start, grid.end, grid.skip, values, bounds)
    return bounds


def cell_maxima(grid: Grid, values: Floats) -> Floats:
    """The greatest of each cell's `values`, which are one for each point."""
    return cell_bounds(grid, values[:, None])[:, HIGH, 0].copy()


@kernel
def _fill_bounds(
    start: Indices, end: Indices, skip: Indices, values: NDArray[Any], bounds: NDArray[Any]
) -> None:
    for cell in range(len(skip) - 1, -1, -1):
        for axis in range(values.shape[1]):
            if skip[cell] == cell + 1:
                low = high = values[start[cell], axis]
                for i in range(start[cell], end[cell]):
                    low, high = min(low, values[i, axis]), max(high, values[i, axis])
            else:
                a, b = cell + 1, skip[cell + 1]
                low = min(bounds[a, LOW, axis], bounds[b, LOW, axis])
                high = max(bounds[a, HIGH, axis], bounds[b, HIGH, axis])
            bounds[cell, LOW, axis], bounds[cell, HIGH, axis] = low, high


# These squared distances add up the axes as `squared_distance` does. Rounding is monotonic, so a
# bound between boxes holds exactly for the computed distances between their points.


@inline
def to_cell(points: Floats, i: int, boxes: Floats, cell: int, width: int) -> float:
    """The least from a point to a cell."""
    total = 0.0
    for axis in range(width):
        x = points[i, axis]
        apart = x - min(max(x, boxes[cell, LOW, axis]), boxes[cell, HIGH, axis])
        total += apart * apart
    return total


@inline
def gap(boxes: Floats, a: int, b: int, width: int) -> float:
    """The least between two cells."""
    total = 0.0
    for axis in range(width):
        low = max(boxes[a, LOW, axis], boxes[b, LOW, axis])
        apart = low - min(low, min(boxes[a, HIGH, axis], boxes[b, HIGH, axis]))
        total += apart * apart
    return total


@inline
def span(boxes: Floats, a: int, b: int, width: int) -> float:
    """The most between two cells, or within one."""
    total = 0.0
    for axis in range(width):
        apart = max(
            boxes[a, HIGH, axis] - boxes[b, LOW, axis], boxes[b, HIGH, axis] - boxes[a, LOW, axis]
        )
        total += apart * apart
    return total
