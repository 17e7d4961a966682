"""Finding the shapes near a shape, in a tree of their boxes."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.dbscan.linking import find_root
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.runtime.threads import checkpoint, in_threads
from kmeans_pg.compute.shapes.gap_bounds import (
    HIGH,
    LOW,
    TIME,
    Extents,
    ShapeRows,
    box_square,
    feature_square,
    vertex_squares,
)
from kmeans_pg.compute.shapes.gaps import TOUCH, Positions
from kmeans_pg.records import Flags, Floats, Ints

_PER_CALL = 2048  # Queries.
_MOST_PAIRS = 2**21  # In one round, beyond a few for each query.


class _Search(NamedTuple):
    queries: Positions  # (q,)
    cursors: Positions  # (q,): the node to go on from, or 0 at the end
    squares: Floats  # (q,): of the radii
    lacking: Floats  # (q,): the weight that is still sought
    found: Ints  # (q, room): the shapes that are left to be measured, and then -1


class _Goal(NamedTuple):
    """With neither weights nor parents, every shape that may be near is listed."""

    within: float
    slack: float
    is_cyclic: bool  # The search starts at the query's own leaf, where near shapes are.
    weights: Floats  # Sure neighbours are weighed.
    parents: Ints  # Sure neighbours are joined, by union-find.
    members: Ints  # By node: one of its shapes, once all are known to be joined, and else -1.


class BoxTree:
    """Node i has the halves 2i and 2i + 1. The rows should come in an order of place."""

    def __init__(self, rows: ShapeRows, within: int = 0) -> None:
        self.rows, boxes = rows, rows.extents.boxes
        self.size = size = 2 << (len(boxes) - 1).bit_length() >> 1
        self.nodes = nodes = np.empty((2 * size, *boxes.shape[1:]))
        nodes[size : size + len(boxes)] = boxes
        nodes[size + len(boxes) :] = [[np.inf], [-np.inf]]
        while size := size // 2:
            halves = nodes[2 * size : 4 * size]
            nodes[size : 2 * size, LOW] = np.minimum(halves[::2, LOW], halves[1::2, LOW])
            nodes[size : 2 * size, HIGH] = np.maximum(halves[::2, HIGH], halves[1::2, HIGH])
        nobody = np.empty(0, np.int32)
        slack = TOUCH**2 if rows.geodesic else 0.0
        self._goal = _Goal(float(within), slack, False, np.empty(0), nobody, nobody)

    def has_weight(self, queries: Positions, radii: Floats, weights: Floats, need: float) -> Flags:
        """Whether the shapes within the radius of each of these rows weigh that much, with it."""
        goal = self._goal._replace(is_cyclic=True, weights=weights)
        squares, lacking = radii**2, need - weights[queries]
        for pairs, asked, goes_on in self._rounds(self.rows, queries, squares, lacking, goal):
            at_most = np.bincount(asked, weights[pairs[:, 1]], len(queries))[asked]
            is_open = (lacking[asked] > 0) & (goes_on | (at_most >= lacking[asked]))
            asked, pairs = asked[is_open], pairs[is_open]
            near = self.rows.squares(self.rows, pairs) <= squares[asked]
            lacking -= np.bincount(asked[near], weights[pairs[near, 1]], len(queries))
        return lacking <= 0

    def components(self, radius: float) -> Ints:
        """For each row, one that stands for all that a chain of neighbours joins it to."""
        n = len(self.rows.shapes)
        parents, members = np.arange(n, dtype=np.int32), np.full(2 * self.size, -1, np.int32)
        members[self.size : self.size + n] = parents
        goal = self._goal._replace(parents=parents, members=members)
        every, squares = np.arange(n), np.full(n, radius**2)
        for pairs, _, _ in self._rounds(self.rows, every, squares, np.ones(n), goal):
            pairs = pairs[_flattened(parents)[pairs[:, 0]] != parents[pairs[:, 1]]]
            _join(parents, pairs[self.rows.squares(self.rows, pairs) <= radius**2])
        return _flattened(parents)

    def near(self, rows: ShapeRows, radii: Floats) -> Iterator[Positions]:
        """Batches of pairs (one of `rows`, one of the tree's) that may be within the radius."""
        every = np.arange(len(radii))
        for pairs, _, _ in self._rounds(rows, every, radii**2, np.ones(len(radii)), self._goal):
            yield pairs

    def overlaps(self, most: int) -> Positions:
        """Pairs of rows that may meet: up to so many for each."""
        n, goal = len(self.rows.shapes), self._goal._replace(is_cyclic=True)
        return next(self._rounds(self.rows, np.arange(n), np.zeros(n), np.ones(n), goal, most))[0]

    def _rounds(
        self,
        rows: ShapeRows,
        queries: Positions,
        squares: Floats,
        lacking: Floats,
        goal: _Goal,
        room: int = 16,
    ) -> Iterator[tuple[Positions, Positions, Flags]]:
        """The pairs to measure, whose query each is, and whether that has more to come.

        What the caller learns from one round spares it pairs in the next.
        """
        is_own = goal.is_cyclic or len(goal.parents)
        cursors = -(self.size + queries) if is_own else np.ones(len(queries), np.intp)
        while len(todo := np.flatnonzero((cursors != 0) & (lacking > 0))):
            found = np.full((len(todo), room), -1, np.int32)
            search = _Search(queries[todo], cursors[todo], squares[todo], lacking[todo], found)
            starts = range(0, len(todo), _PER_CALL)
            parts = [_Search._make(each[at : at + _PER_CALL] for each in search) for at in starts]
            run = partial(_search, self.nodes, self.rows.extents, rows.extents, goal)
            for batch in ([part] for part in parts) if len(goal.parents) else [parts]:
                checkpoint()
                in_threads(run, batch)
            cursors[todo], lacking[todo] = search.cursors, search.lacking
            row, slot = np.nonzero(found >= 0)
            pairs = np.column_stack([search.queries[row], found[row, slot]])
            yield pairs, todo[row], search.cursors[row] != 0
            room = max(8, min(4 * room, _MOST_PAIRS // len(todo)))


def _flattened(parents: Ints) -> Ints:
    while not np.array_equal(above := parents[parents], parents):
        parents[:] = above
    return parents


@kernel
def _join(parents: Ints, pairs: Positions) -> None:
    for pair in range(len(pairs)):
        parents[find_root(parents, pairs[pair, 1])] = find_root(parents, pairs[pair, 0])


@kernel
def _search(nodes: Floats, tree: Extents, rows: Extents, goal: _Goal, search: _Search) -> None:
    """Walk the tree for each query, until it has its weight or no room for more pairs.

    A negative cursor is a node to pass over.
    """
    size, parents, members = len(nodes) // 2, goal.parents, goal.members
    is_joining, is_weighing = len(parents) > 0, len(goal.weights) > 0
    for at, i in enumerate(search.queries):
        node, count, square = search.cursors[at], 0, search.squares[at]
        limit = square * (1 + 1e-9) + goal.slack
        while count < search.found.shape[1] and search.lacking[at] > 0:
            if node < 0:
                node = -node
                while node & 1:
                    node >>= 1
                node += 1
                if node == 1 and not goal.is_cyclic:
                    node = 0
            if node == 0 or (goal.is_cyclic and node == size + i):
                node = 0
                break
            apart = max(
                nodes[node, LOW, TIME] - rows.boxes[i, LOW, TIME],
                rows.boxes[i, LOW, TIME] - nodes[node, HIGH, TIME],
            )
            features = feature_square(rows.boxes, i, nodes, node)
            if apart > goal.within or features + box_square(rows.boxes, i, nodes, node) > limit:
                node = -node
                continue
            if (
                is_joining
                and members[node] < 0
                and min(members[2 * node], members[2 * node + 1]) >= 0
            ):
                left = find_root(parents, members[2 * node])
                members[node] = left if left == find_root(parents, members[2 * node + 1]) else -1
            if is_joining and members[node] >= 0:
                own, other = find_root(parents, i), find_root(parents, members[node])
            else:
                own, other = 0, 1
            if node < size:
                node = -node if own == other else 2 * node
                continue
            j, node = node - size, -node
            if own == other or (is_weighing and goal.weights[j] == 0):
                continue
            least, most = vertex_squares(rows, i, tree, j, square - features)
            if most > square - features or not (is_joining or is_weighing):
                if least + features <= limit:
                    search.found[at, count] = j
                    count += 1
            elif is_joining:
                parents[other] = own
            else:
                search.lacking[at] -= goal.weights[j]
        search.cursors[at] = node
