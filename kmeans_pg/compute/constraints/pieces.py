"""Rows that a flow may split between clusters, as a limit on weight needs.

Weights become whole numbers, called masses, so that no flow has a rounding error.
"""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints.cluster_graph import NO_ROW, MemberLists, add, remove
from kmeans_pg.compute.constraints.costs import Costs, Counts
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.records import Flags, Floats, Ints

SPARE = 100_000  # Pieces that one round of a flow may make, besides one for each row.
NONE = np.empty(0, np.int64)


class Allocation(NamedTuple):
    """Where the largest piece of each row is, and the few other pieces."""

    labels: Ints  # (n,)
    rows: Counts = NONE  # Ascending.
    clusters: Counts = NONE
    masses: Counts = NONE

    def loads(self, masses: Counts, k: int) -> Counts:
        """Each cluster's mass. With no `masses`, each row has 1."""
        loads = np.bincount(self.labels, masses if len(masses) else None, k).astype(np.int64)
        np.add.at(loads, self.clusters, self.masses)
        np.subtract.at(loads, self.labels[self.rows], self.masses)
        return loads

    def moved_to(self, labels: Ints, is_stray: Flags) -> "Allocation":
        """A row that gets another label goes there whole. A stray piece rejoins its row."""
        stays = (labels[self.rows] == self.labels[self.rows]) & ~is_stray
        return Allocation(labels, self.rows[stays], self.clusters[stays], self.masses[stays])


class Pieces(NamedTuple):
    """The first n pieces are the rows. The arrays are empty if rows cannot be split."""

    rows: Counts
    masses: Counts
    siblings: Counts  # The pieces of a row form a ring.
    used: Counts  # (1,): how many have been made


def cut(costs: Costs, masses: Counts, given: Allocation) -> tuple[Costs, MemberLists, Pieces]:
    """What a flow works on. Each piece has a row in the costs, and there is room for more."""
    points, weights, centroids, model = costs
    n, used = len(points), len(points) + len(given.rows)
    if not len(masses):
        members = MemberLists.of(given.labels.copy(), len(centroids))
        return costs, members, Pieces(NONE, NONE, NONE, np.zeros(1, np.int64))
    room = used + n + SPARE + len(centroids)
    points_of, weights_of = np.empty((room, points.shape[1])), np.empty(room)
    pieces = Pieces._make([*np.empty((3, room), np.int64), np.array([used])])
    labels = np.empty(room, np.int32)
    for array, of_rows, of_others in (
        (points_of, points, points[given.rows]),
        (weights_of, weights, weights[given.rows]),
        (labels, given.labels, given.clusters),
        (pieces.masses, masses, given.masses),
        (pieces.rows, np.arange(n), given.rows),
    ):
        array[:n], array[n:used] = of_rows, of_others
    np.subtract.at(pieces.masses, given.rows, given.masses)
    pieces.siblings[:n] = pieces.rows[:n]
    for piece, row in enumerate(given.rows.tolist(), n):
        pieces.siblings[piece], pieces.siblings[row] = pieces.siblings[row], piece
    members = MemberLists.of(labels, len(centroids), used)
    return (points_of, weights_of, centroids, model), members, pieces


def gather(labels: Ints, pieces: Pieces, n: int) -> Allocation:
    """The inverse of `cut`, from the labels of the pieces."""
    if not len(pieces.masses):
        return Allocation(labels)
    made = n + np.flatnonzero(labels[n : pieces.used[0]] != NO_ROW)
    live = np.union1d(pieces.rows[made], made)
    live = live[labels[live] != NO_ROW]
    live = live[np.lexsort((-pieces.masses[live], pieces.rows[live]))]
    is_largest = np.diff(pieces.rows[live], prepend=-1) != 0
    of_rows, others = labels[:n].copy(), live[~is_largest]
    of_rows[pieces.rows[live[is_largest]]] = labels[live[is_largest]]
    clusters = labels[others].astype(np.int64)
    return Allocation(of_rows, pieces.rows[others], clusters, pieces.masses[others])


@kernel
def shift(
    costs: Costs, members: MemberLists, pieces: Pieces, piece: int, cluster: int, mass: int
) -> int:
    """Move some of a piece to a cluster. Returns the piece that is new there, or NO_ROW."""
    rows, masses, siblings, used = pieces
    twin, last = NO_ROW, piece
    while siblings[last] != piece:
        last = siblings[last]
        twin = last if members.labels[last] == cluster else twin
    masses[piece] -= mass
    if not masses[piece]:
        remove(members, piece)
    if twin != NO_ROW:
        masses[twin] += mass
        siblings[last] = piece if masses[piece] else siblings[piece]
        return NO_ROW
    new = piece
    if masses[piece]:
        points: Floats = costs[0]
        new, used[0] = used[0], used[0] + 1
        rows[new], siblings[new], siblings[last] = rows[piece], piece, new
        costs[1][new] = costs[1][piece]
        for axis in range(points.shape[1]):
            points[new, axis] = points[piece, axis]
    masses[new] = mass
    add(members, new, cluster)
    return new
