"""Core distances: the radius around a point that holds a given weight, the point's own included."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.dbscan.block_distances import BLOCK, leaf_distance, prepare_leaf
from kmeans_pg.compute.dbscan.search_layout import SearchSpace
from kmeans_pg.compute.dbscan.spacetime import Window, point_meets, points_meet, some_meet
from kmeans_pg.compute.index.grid import Grid, gap, signed, to_cell
from kmeans_pg.compute.index.tree import MOST_LEVELS
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Flags, Floats, Ints

MOST_HEAP_ENTRIES = 2**18  # Of all the queries that are searched together.
HEAP_COST = 8  # A change to a heap takes about as long as this many distances.


class CoreDistances(NamedTuple):
    squares: Floats  # (q,): the squared core distances, infinite if the point cannot be core
    listed: Ints  # (q, k): points within that distance, then -1. All of them, if a -1 follows.
    work: int  # How many distances were measured.


class _Heaps(NamedTuple):
    """For each query, the nearest points so far. The farthest of them is first."""

    squares: Floats  # (queries, capacity)
    points: Indices  # (queries, capacity)
    sizes: NDArray[np.int64]
    totals: Floats  # Their weight.
    bounds: Floats  # No point at this squared distance or beyond is needed.


class NeighbourSearch:
    """Finds the nearest unique points whose weights add up to `need`."""

    def __init__(self, space: SearchSpace, need: float) -> None:
        grid, row_map, self.columns, self.window = space
        self.grid, self.need = grid, need
        # A heap's total gains and loses weights, so a huge one would leave its rounding behind.
        self.weights = np.minimum(row_map.weights, 2 * need)
        self.empty_cells = row_map.cell_weights == 0
        self.leaves = np.flatnonzero(grid.skip == np.arange(1, len(grid.skip) + 1))
        self.leaf_ends = grid.end[self.leaves]
        self.parents = parent_cells(grid)
        self.most = _most_neighbours(self.weights, need)

    def run(
        self, queries: Indices, per_task: int, listed: int = 0, eps_squared: float = np.inf
    ) -> CoreDistances:
        """Search around the unique points `queries`, which are in ascending order.

        With an eps, only ask whether the weight lies within it, and stop as soon as it does.
        """
        squares, lists = np.empty(len(queries)), np.empty((len(queries), listed), np.int32)
        capacity = self.most + 2
        together = int(np.clip(MOST_HEAP_ENTRIES // capacity, 1, BLOCK))

        def search(first: int) -> int:
            part = slice(first, first + per_task)
            heaps = _Heaps(
                np.empty((together, capacity)),
                np.empty((together, capacity), np.uint32),
                np.empty(together, np.int64),
                np.empty(together),
                np.empty(together),
            )
            return _search(
                self.grid,
                self.columns,
                self.window,
                self.parents,
                self.empty_cells,
                self.weights,
                self.need,
                eps_squared,
                queries[part],
                self.leaves[self.leaf_ends.searchsorted(queries[part], "right")],
                heaps,
                np.empty(MOST_LEVELS + 2, np.uint32),
                np.empty(BLOCK),
                squares[part],
                lists[part],
            )

        work = sum(in_threads(search, range(0, len(queries), per_task)))
        return CoreDistances(squares, lists, work)


def parent_cells(grid: Grid) -> Indices:
    """The cell that each cell is a half of. The root has 0."""
    parents = np.zeros(len(grid.skip), np.uint32)
    split = np.flatnonzero(grid.skip > np.arange(1, len(grid.skip) + 1))
    parents[split + 1] = parents[grid.skip[split + 1]] = split
    return parents


def _most_neighbours(weights: Floats, need: float) -> int:
    """How many of the lightest points it takes to reach `need`."""
    least = weights.min(where=weights > 0, initial=np.inf)
    if need <= least * BLOCK:
        return int(need / least) + 1
    return int(np.sort(weights[weights > 0]).cumsum().searchsorted(need)) + 1


@kernel
def _search(
    grid: Grid,
    columns: Floats | None,
    window: Window | None,
    parents: Indices,
    empty_cells: Flags,
    weights: Floats,
    need: float,
    eps_squared: float,
    queries: Indices,
    leaves: NDArray[np.intp],
    heaps: _Heaps,
    stack: Indices,
    block: Floats,
    squares: Floats,
    lists: Ints,
) -> int:
    """Search a leaf's queries together: in that leaf, then in the sibling of each cell above."""
    points, start, end, skip, boxes, axes = grid
    width = len(axes) or points.shape[1]
    heap_squares, heap_points, sizes, totals, bounds = heaps
    work = first = 0
    while first < len(queries):
        leaf, count = leaves[first], 0
        while count < min(len(bounds), len(queries) - first) and leaves[first + count] == leaf:
            sizes[count], totals[count] = 0, 0.0
            bounds[count] = eps_squared if weights[queries[first + count]] else 0.0
            count += 1
        widest, searched = eps_squared, leaf
        stack[0], waiting = leaf, 1
        while waiting or searched:
            if waiting:
                waiting -= 1
                cell = signed(stack[waiting])
            else:
                parent = signed(parents[searched])
                cell = signed(skip[searched]) if searched == parent + 1 else parent + 1
                searched = parent
            if (
                gap(boxes, leaf, cell, width) >= widest
                or empty_cells[cell]
                or not some_meet(window, leaf, cell)
            ):
                continue
            if skip[cell] != cell + 1:
                for q in range(count):
                    i = queries[first + q]
                    if (
                        point_meets(window, i, cell)
                        and to_cell(points, i, boxes, cell, width) < bounds[q]
                    ):
                        waiting = push_halves(points, i, skip, boxes, cell, width, stack, waiting)
                        break
                continue
            widest = 0.0
            for q in range(count):
                i, bound = queries[first + q], bounds[q]
                if point_meets(window, i, cell) and to_cell(points, i, boxes, cell, width) < bound:
                    size, total = sizes[q], totals[q]
                    prepare_leaf(points, i, columns, start[cell], end[cell], block)
                    work += signed(end[cell] - start[cell])
                    for j in range(start[cell], end[cell]):
                        square = leaf_distance(
                            points, i, points, j, width, columns, start[cell], block
                        )
                        if square >= bound or weights[j] == 0 or not points_meet(window, i, j):
                            continue
                        work += HEAP_COST if eps_squared == np.inf else 0
                        total += weights[j]
                        if (
                            size == 0
                            or square >= heap_squares[q, 0]
                            or (total - weights[heap_points[q, 0]] < need)
                        ):
                            _sift_up(heap_squares, heap_points, q, size, square, j)
                            size += 1
                        else:
                            while True:  # The new point replaces the farthest, and maybe more.
                                total -= weights[heap_points[q, 0]]
                                _sift_down(heap_squares, heap_points, q, size, square, j)
                                if total - weights[heap_points[q, 0]] < need:
                                    break
                                size -= 1
                                square, j = heap_squares[q, size], heap_points[q, size]
                        if total >= need:
                            bound = heap_squares[q, 0] if eps_squared == np.inf else 0.0
                    sizes[q], totals[q], bounds[q] = size, total, bound
                widest = max(widest, bound)
        for q in range(count):
            squares[first + q] = heap_squares[q, 0] if totals[q] >= need else np.inf
            for slot in range(lists.shape[1]):
                lists[first + q, slot] = signed(heap_points[q, slot]) if slot < sizes[q] else -1
        first += count
    return work


@inline
def push_halves(
    points: Floats,
    i: int,
    skip: Indices,
    boxes: Floats,
    cell: int,
    width: int,
    stack: Indices,
    waiting: int,
) -> int:
    """Put a cell's halves on the stack, with the nearer to points[i] on top."""
    left, right = cell + 1, signed(skip[cell + 1])
    swap = to_cell(points, i, boxes, right, width) < to_cell(points, i, boxes, left, width)
    stack[waiting], stack[waiting + 1] = (left if swap else right), (right if swap else left)
    return waiting + 2


@inline
def _sift_up(squares: Floats, points: Indices, q: int, slot: int, square: float, j: int) -> None:
    while slot > 0 and squares[q, (slot - 1) >> 1] < square:
        above = (slot - 1) >> 1
        squares[q, slot], points[q, slot] = squares[q, above], points[q, above]
        slot = above
    squares[q, slot], points[q, slot] = square, j


@inline
def _sift_down(squares: Floats, points: Indices, q: int, size: int, square: float, j: int) -> None:
    slot, below = 0, 1
    while below < size:
        below += squares[q, min(below + 1, size - 1)] > squares[q, below]
        if squares[q, below] <= square:
            break
        squares[q, slot], points[q, slot] = squares[q, below], points[q, below]
        slot, below = below, 2 * below + 1
    squares[q, slot], points[q, slot] = square, j
