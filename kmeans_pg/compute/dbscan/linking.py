"""Which core points belong together: union-find, from the smallest cells up to the whole grid."""

import numpy as np

from kmeans_pg.compute.dbscan.block_distances import BLOCK, prepare_leaf
from kmeans_pg.compute.dbscan.cores import all_near
from kmeans_pg.compute.dbscan.search_layout import SearchSpace
from kmeans_pg.compute.dbscan.spacetime import Window, point_meets, points_meet, some_meet
from kmeans_pg.compute.index.grid import Grid, gap, signed, span, to_cell
from kmeans_pg.compute.index.tree import MOST_LEVELS, squared_distance
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import checkpoint, in_threads
from kmeans_pg.records import Flags, Floats, Ints

CELLS_PER_TASK = 2048
BLOCKS_PER_TASK = 16
PAIRS_PER_CALL = 200e6  # Of points, counted once for each coordinate.

# A cell's representative is one of its core points if all are linked, or else one of these.
EMPTY = -1
DIVIDED = -2


def link(space: SearchSpace, core: Flags, eps_squared: float) -> Indices:
    """For each core point, the first core point of its cluster."""
    grid, _, columns, window = space
    parents = np.arange(len(core), dtype=np.uint32)
    sets = parents, np.empty(len(grid.skip), np.int32)

    def link_cells(cells: range) -> None:
        scratch = np.empty((2 * MOST_LEVELS + 2, 2), np.uint32), np.empty(BLOCK)
        first, last, waiting = cells.start, cells.stop, 0
        while last > first:
            checkpoint()
            last, waiting = _link(
                grid, columns, window, core, eps_squared, first, last, waiting, scratch, sets
            )

    # Subtrees share no point, so each thread writes to its own part of `parents`.
    subtrees, upper_levels = _divide(
        grid.skip, CELLS_PER_TASK if columns is None else BLOCKS_PER_TASK
    )
    in_threads(link_cells, subtrees)
    for level in reversed(upper_levels):
        in_threads(link_cells, level)
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return parents


def _divide(skip: Indices, per_task: int) -> tuple[list[range], list[list[range]]]:
    """Small subtrees, and level by level the single cells above them."""
    subtrees, upper_levels, level = [], [], [0]
    while level:
        large = [cell for cell in level if skip[cell] - cell > per_task]
        subtrees += [range(cell, skip[cell]) for cell in set(level) - set(large)]
        upper_levels.append([range(cell, cell + 1) for cell in large])
        level = [half for cell in large for half in (cell + 1, int(skip[cell + 1]))]
    return subtrees, upper_levels


@kernel
def _link(
    grid: Grid,
    columns: Floats | None,
    window: Window | None,
    core: Flags,
    eps_squared: float,
    first: int,
    last: int,
    waiting: int,
    scratch: tuple[Indices, Floats],
    sets: tuple[Indices, Ints],
) -> tuple[int, int]:
    """Link all core points within each of cells `first` to `last`, halves before wholes.

    Two cells are compared by descending into both. That ends where they are over eps apart, or
    known to be linked already, so dense points cost no more than sparse ones.

    A long call stops early. It returns the `last` and `waiting` with which to go on.
    """
    points, start, end, skip, boxes, axes = grid
    width = len(axes) or points.shape[1]
    (stack, block), (parents, representatives) = scratch, sets
    work = 0
    for cell in range(last - 1, first - 1, -1):
        is_leaf = skip[cell] == cell + 1
        if is_leaf and all_near(boxes, window, cell, cell, width, eps_squared):
            head = EMPTY  # All are within eps of each other, so the first core point is the root.
            for i in range(start[cell], end[cell]):
                if core[i]:
                    head = parents[i] = signed(i) if head == EMPTY else head
            representatives[cell] = head
            continue
        left, right = (cell, cell) if is_leaf else (cell + 1, signed(skip[cell + 1]))
        representatives[cell] = DIVIDED
        if not waiting:
            stack[0, 0], stack[0, 1] = left, right
            waiting = 1
        while waiting:
            if work > PAIRS_PER_CALL:
                return cell + 1, waiting
            waiting -= 1
            a, b = stack[waiting, 0], stack[waiting, 1]
            one, other = representatives[a], representatives[b]
            if one == EMPTY or other == EMPTY or gap(boxes, a, b, width) > eps_squared:
                continue
            if not some_meet(window, a, b):
                continue
            connected = one >= 0 and other >= 0
            if connected and find_root(parents, one) == find_root(parents, other):
                continue
            if skip[a] == a + 1 and skip[b] == b + 1:
                work += signed(end[a] - start[a]) * signed(end[b] - start[b]) * width
                if columns is not None:
                    _link_blocks(
                        grid, columns, window, core, eps_squared, a, b, connected, block, parents
                    )
                else:
                    _link_leaves(grid, window, core, eps_squared, a, b, connected, parents)
                continue
            # Open the larger of the two, unless it is a leaf.
            if skip[a] == a + 1 or (skip[b] != b + 1 and _is_smaller(grid, window, a, b)):
                a, b = b, a
            stack[waiting, 0], stack[waiting, 1] = a + 1, b
            stack[waiting + 1, 0], stack[waiting + 1, 1] = skip[a + 1], b
            waiting += 2
        representative = EMPTY
        if is_leaf:
            for i in range(start[cell], end[cell]):
                representative = _shared(parents, representative, signed(i) if core[i] else EMPTY)
        else:
            representative = _shared(parents, representatives[left], representatives[right])
        representatives[cell] = representative
    return first, 0


@inline
def _is_smaller(grid: Grid, window: Window | None, a: int, b: int) -> bool:
    """By their diagonals. Cells that also extend in time are compared by their points."""
    if window is not None:
        return bool(grid.end[a] - grid.start[a] < grid.end[b] - grid.start[b])
    width = len(grid.axes) or grid.points.shape[1]
    return span(grid.boxes, a, a, width) < span(grid.boxes, b, b, width)


@inline
def _link_leaves(
    grid: Grid,
    window: Window | None,
    core: Flags,
    eps_squared: float,
    a: int,
    b: int,
    connected: bool,
    parents: Indices,
) -> None:
    """Link the core points of two leaves. If each is `connected` in itself, one link is enough."""
    points, start, end, _, boxes, axes = grid
    width = len(axes) or points.shape[1]
    joins = 0
    for i in range(start[a], end[a]):
        if (
            core[i]
            and point_meets(window, i, b)
            and to_cell(points, i, boxes, b, width) <= eps_squared
        ):
            root = find_root(parents, i)
            for j in range(start[b], end[b]):
                near = squared_distance(points, i, points, j, width) <= eps_squared
                if near & points_meet(window, i, j) & core[j] & (parents[j] != root):
                    other = find_root(parents, j)
                    parents[j] = parents[max(root, other)] = min(root, other)
                    joins += root != other
                    root = min(root, other)
                    if connected or (a == b and joins == end[a] - start[a] - 1):
                        return


@kernel
def _link_blocks(
    grid: Grid,
    columns: Floats,
    window: Window | None,
    core: Flags,
    eps_squared: float,
    a: int,
    b: int,
    connected: bool,
    block: Floats,
    parents: Indices,
) -> None:
    """Link the core points of two large leaves.

    Most are often in one group already, that of the lowest root. Only the others are measured from.
    """
    points, start, end, _, boxes, _ = grid
    lowest, cores, joins = len(core), 0, 0
    for i in range(start[a], end[a]):
        if core[i]:
            lowest, cores = min(lowest, signed(find_root(parents, i))), cores + 1
    settled = np.empty((2, BLOCK), np.bool_)
    for side in range(2):
        here = b if side else a
        for i in range(start[here], end[here]):
            settled[side, i - start[here]] = find_root(parents, i) == lowest
    for side in range(1 if a == b else 2):
        here, there = (b, a) if side else (a, b)
        for i in range(start[here], end[here]):
            if not core[i] or settled[side, i - start[here]]:
                continue
            if to_cell(points, i, boxes, there, len(columns)) > eps_squared:
                continue
            prepare_leaf(points, i, columns, start[there], end[there], block)
            for j in range(start[there], end[there]):
                near = block[j - start[there]] <= eps_squared and points_meet(window, i, j)
                if near and core[j] and parents[j] != parents[i]:
                    one, other = find_root(parents, i), find_root(parents, j)
                    parents[max(one, other)] = min(one, other)
                    joins += one != other
            if (connected and joins) or (a == b and joins == cores - 1):
                return


@kernel
def find_root(parents: Indices | Ints, item: int) -> int:
    """The root of an item's set, in a union-find structure. The path is halved on the way."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@inline
def _shared(parents: Indices, one: int, other: int) -> int:
    """The representative of two groups of points together."""
    if one == EMPTY or other == EMPTY:
        return other if one == EMPTY else one
    if one >= 0 and other >= 0 and find_root(parents, one) == find_root(parents, other):
        return one
    return DIVIDED
