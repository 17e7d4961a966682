"""The nearest point of another component, in mutual reachability.

The mutual reachability of two points is the largest of their distance and their two core
distances. It is the least eps at which both are core and neighbours. All values are squared.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.dbscan.block_distances import BLOCK, leaf_distance, prepare_leaf
from kmeans_pg.compute.dbscan.core_distances import NeighbourSearch, push_halves
from kmeans_pg.compute.index.grid import Grid, cell_maxima, gap, signed, to_cell
from kmeans_pg.compute.index.tree import MOST_LEVELS, squared_distance
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.records import Floats, Ints

NO_COMPONENT = -1  # Of a point with no weight, or a cell with only such points.
MIXED = -2  # Of a cell with several components.
SLOTS = 512  # How many components' bounds a task remembers.

# An unsigned index is not tested for being negative.
unsigned = cast(Callable[[int], int], np.uint32)


class Candidates(NamedTuple):
    """For each unique point, the best edge to another component that is known so far."""

    components: Ints
    floors: Floats  # No such edge of the point is lighter.
    squares: Floats  # The weight of the edge, or infinity.
    targets: Ints  # Its other end, or -1.


class _Scratch(NamedTuple):
    stack: Indices
    group: Indices  # The points of one leaf and one component, which are searched from together.
    block: Floats
    owners: Ints  # The component that each slot holds a bound for.
    bounds: Floats


class EdgeSearch:
    """Improves candidates, first from each point's listed neighbours and then from the tree."""

    def __init__(self, search: NeighbourSearch, cores: Floats, listed: Ints, per_task: int) -> None:
        self.search, self.cores, self.listed = search, cores, listed
        self.cell_cores = -cell_maxima(search.grid, -cores)
        firsts = np.unique(
            search.leaf_ends.searchsorted(np.arange(0, len(cores), per_task), "right")
        )
        self.tasks = np.split(search.leaves, firsts[1:])

    def from_lists(self, candidates: Candidates) -> None:
        """Give each point whose candidate is in its own component its best listed neighbour."""
        grid = self.search.grid

        def scan(leaves: NDArray[np.intp]) -> None:
            first, last = grid.start[leaves[0]], grid.end[leaves[-1]]
            _scan_lists(grid, self.cores, self.listed, first, last, candidates)

        in_threads(scan, self.tasks)

    def from_tree(self, candidates: Candidates, bounds: Floats) -> None:
        """Find each component's lightest edge, if it is lighter than the component's bound."""
        search = self.search
        cell_components = np.empty(len(search.grid.skip), np.int32)
        _label_cells(search.grid, candidates.components, cell_components)

        def find(leaves: NDArray[np.intp]) -> None:
            scratch = _Scratch(
                np.empty(MOST_LEVELS + 2, np.uint32),
                np.empty(BLOCK, np.uint32),
                np.empty(BLOCK),
                np.full(SLOTS, NO_COMPONENT, np.int32),
                np.empty(SLOTS),
            )
            cells = search.parents, self.cell_cores, cell_components
            _search(
                search.grid, search.columns, cells, self.cores, bounds, leaves, scratch, candidates
            )

        in_threads(find, self.tasks)


@kernel
def _scan_lists(
    grid: Grid, cores: Floats, listed: Ints, first: int, last: int, candidates: Candidates
) -> None:
    components, floors, squares, targets = candidates
    points, width = grid.points, len(grid.axes) or grid.points.shape[1]
    for i in range(first, last):
        if targets[i] < 0 or components[unsigned(targets[i])] != components[i]:
            continue
        least, target = np.inf, -1
        for slot in range(listed.shape[1]):
            if listed[i, slot] < 0:
                break
            j = unsigned(listed[i, slot])
            square = max(floors[i], cores[j], squared_distance(points, i, points, j, width))
            better = (square < least) & (components[j] != components[i])
            least, target = (square if better else least), (signed(j) if better else target)
        squares[i], targets[i] = least, target


@kernel
def _label_cells(grid: Grid, components: Ints, cell_components: Ints) -> None:
    for cell in range(len(grid.skip) - 1, -1, -1):
        shared = NO_COMPONENT
        if grid.skip[cell] == cell + 1:
            for i in range(grid.start[cell], grid.end[cell]):
                shared = _common(shared, components[i])
        else:
            shared = _common(cell_components[cell + 1], cell_components[grid.skip[cell + 1]])
        cell_components[cell] = shared


@inline
def _common(one: int, other: int) -> int:
    if one == NO_COMPONENT or other == NO_COMPONENT:
        return other if one == NO_COMPONENT else one
    return one if one == other else MIXED


@kernel
def _search(
    grid: Grid,
    columns: Floats | None,
    cells: tuple[Indices, Floats, Ints],
    cores: Floats,
    bounds: Floats,
    leaves: NDArray[np.intp],
    scratch: _Scratch,
    candidates: Candidates,
) -> None:
    """Search from each leaf: through it, then through the sibling of each cell above it.

    Tasks share no bounds while they run, so that threads change nothing.
    """
    points, start, end, skip, boxes, axes = grid
    width = len(axes) or points.shape[1]
    parents, cell_cores, cell_components = cells
    stack, group, block, owners, task_bounds = scratch
    components, floors, squares, targets = candidates
    for leaf in leaves:
        for head in range(start[leaf], end[leaf]):
            component = components[head]
            if component == NO_COMPONENT or floors[head] >= bounds[component]:
                continue
            slot = component & SLOTS - 1
            bound = task_bounds[slot] if owners[slot] == component else bounds[component]
            if floors[head] >= bound:
                continue
            count = 0
            for i in range(head, end[leaf]):
                group[count] = i
                count += (components[i] == component) & (floors[i] < bound)
            stack[0], waiting, searched = leaf, 1, leaf
            while waiting or searched:
                if waiting:
                    waiting -= 1
                    cell = signed(stack[waiting])
                else:
                    parent = signed(parents[searched])
                    cell = signed(skip[searched]) if searched == parent + 1 else parent + 1
                    searched = parent
                if cell_components[cell] == component or cell_cores[cell] >= bound:
                    continue
                if gap(boxes, leaf, cell, width) >= bound:
                    continue
                for member in range(count):
                    i = group[member]
                    if max(floors[i], to_cell(points, i, boxes, cell, width)) >= bound:
                        continue
                    if skip[cell] != cell + 1:
                        waiting = push_halves(points, i, skip, boxes, cell, width, stack, waiting)
                        break
                    prepare_leaf(points, i, columns, start[cell], end[cell], block)
                    for j in range(start[cell], end[cell]):
                        square = leaf_distance(
                            points, i, points, j, width, columns, start[cell], block
                        )
                        square = max(square, cores[j], floors[i])
                        if (square < bound) & (components[j] != component):
                            bound = squares[i] = square
                            targets[i] = j
            for member in range(count):
                floors[group[member]] = max(floors[group[member]], bound)
            owners[slot], task_bounds[slot] = component, bound
