"""Hamerly's algorithm: reassign only the points whose nearest centroid may have changed.

A point's margin is how much farther its second centroid is than its nearest. This needs only the
triangle inequality, so it works where a kd-tree prunes little: in many dimensions, and for
Manhattan distance. Margins are computed in single precision, in batches that vectorise. A margin
too small to trust is decided in double precision. Hamerly (2010), doi:10.1137/1.9781611972801.12.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.index.tree import HALF, MIDDLE, Tree, squared_distance
from kmeans_pg.compute.index.unique_points import Axes, Indices, unrolled
from kmeans_pg.compute.kmeans.cluster_sums import Signature, add_point, label_hash
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.records import Floats, Ints

Singles = NDArray[np.float32]

BATCH = 256
ROUNDING = 2.0**-22  # Four times what one operation in single precision can be out by.
FAR = 1e15
UNLABELLED = -1


class HamerlyBounds(NamedTuple):
    """The state that is kept between iterations. Lengths are fractions of the dataset's size."""

    labels: Ints  # (m,)
    expiries: Floats  # (m,): a label holds until its cluster's drift reaches this
    drifts: Floats  # (k,): the most that a cluster's margin can have shrunk since the start
    origin: Floats
    scale: float
    manhattan: bool
    axes: Axes

    @staticmethod
    def of(tree: Tree, k: int, manhattan: bool) -> "HamerlyBounds":
        m, axes = len(tree.points), unrolled(tree.points)
        scale = 1 / max(float(tree.boxes[0, HALF].sum()), 1e-100)
        state = np.full(m, UNLABELLED, np.int32), np.zeros(m), np.zeros(k)
        return HamerlyBounds(*state, tree.boxes[0, MIDDLE], scale, manhattan, axes)

    def drift(self, shifts: Floats) -> None:
        """A margin shrinks by at most its centroid's move plus the longest move of any other."""
        moves = np.linalg.norm(shifts, 1 if self.manhattan else 2, axis=1) * self.scale
        second, longest = np.sort(np.append(moves, 0))[-2:]
        self.drifts[:] += moves + np.where(moves == longest, second, longest)
        self.drifts[:] *= 1 + 1e-12

    def in_single_precision(self, centroids: Floats) -> Singles:
        return ((centroids - self.origin) * self.scale).clip(-FAR, FAR).astype(np.float32)


class PointBatch(NamedTuple):
    indices: Indices  # (BATCH,)
    columns: Singles  # (d + 3, BATCH): the coordinates, then the rows named below

    @staticmethod
    def of(width: int) -> "PointBatch":
        return PointBatch(np.empty(BATCH, np.uint32), np.zeros((width + 3, BATCH), np.float32))


LEAST, SECOND, NEAREST = -3, -2, -1


@kernel
def reassign(
    tree: Tree,
    start: int,
    end: int,
    centroids: Floats,
    singles: Singles,
    bounds: HamerlyBounds,
    batch: PointBatch,
    change: Floats,
) -> Signature:
    """Relabel points `start` to `end`. Gives the `change` in the sums, and in the signature."""
    points, weights, starts = tree.points, tree.weights, tree.starts
    labels, expiries, drifts, origin, scale, manhattan, axes = bounds
    indices, columns = batch
    width = len(axes) or points.shape[1]
    rounding = ROUNDING * (width + 4)
    signature = np.uint64(0)
    while start < end:
        start, count = _next_expired(labels, expiries, drifts, start, end, indices)
        for slot in range(count):
            i = indices[slot]
            for axis in range(width):
                columns[axis, slot] = (points[i, axis] - origin[axis]) * scale
            columns[LEAST, slot] = columns[SECOND, slot] = FAR
        _two_nearest(columns, count, singles, manhattan, width)
        for slot in range(count):
            i, cluster = indices[slot], int(columns[NEAREST, slot])
            least, second = columns[LEAST, slot], columns[SECOND, slot]
            if not manhattan:
                least, second = math.sqrt(least), math.sqrt(second)
            margin = second - least - rounding * (1 + second + least)
            if margin <= 0:
                cluster = _nearest(points, i, centroids, manhattan)
            expiries[i] = drifts[cluster] + max(margin, 0.0)
            if cluster != labels[i]:
                for sign in -1, 1:
                    owner = cluster if sign > 0 else labels[i]
                    if owner != UNLABELLED:
                        error = squared_distance(points, i, centroids, owner, width)
                        add_point(points, weights, starts, i, change, owner, error, width, sign)
                        signature += np.uint64(sign) * label_hash(i, i + 1, owner)
                labels[i] = cluster
    return signature


@inline
def _next_expired(
    labels: Ints, expiries: Floats, drifts: Floats, start: int, end: int, indices: Indices
) -> tuple[int, int]:
    """Fill `indices`. Returns where to go on from, and how many were found."""
    count = 0
    while start < end and count <= BATCH - 32:
        start, size, expired = max(start, 0), min(32, end - start), 0
        for i in range(size):
            expired |= (expiries[start + i] <= drifts[max(labels[start + i], 0)]) << i
        for i in range(size if expired else 0):
            indices[np.uint32(count)] = start + i
            count += expired >> i & 1
        start += size
    return start, count


@inline
def _two_nearest(
    columns: Singles, count: int, centroids: Singles, manhattan: bool, width: int
) -> None:
    """Find each point's nearest centroid and two least distances, squared unless Manhattan."""
    cells = columns.reshape(-1)  # Rows at a known stride show the compiler that none overlap.
    least, second, nearest = width * BATCH, (width + 1) * BATCH, (width + 2) * BATCH
    for cluster in range(len(centroids)):
        for slot in range((count + 31) // 32 * 32):  # Whole vectors; the extra slots are ignored.
            total = np.float32(0)
            for axis in range(width):
                apart = cells[axis * BATCH + slot] - centroids[cluster, axis]
                total += abs(apart) if manhattan else apart * apart
            best, label = cells[least + slot], cells[nearest + slot]
            # abs changes no value. It keeps these from becoming masked stores, which are slow.
            cells[nearest + slot] = abs(np.float32(cluster) if total < best else label)
            cells[second + slot] = abs(min(cells[second + slot], max(best, total)))
            cells[least + slot] = abs(min(best, total))


@inline
def _nearest(points: Floats, i: int, centroids: Floats, manhattan: bool) -> int:
    """In full precision. A tie goes to the first."""
    nearest, least = 0, np.inf
    for cluster in range(len(centroids)):
        total = 0.0
        for axis in range(points.shape[1]):
            apart = points[i, axis] - centroids[cluster, axis]
            total += abs(apart) if manhattan else apart * apart
        if total < least:
            nearest, least = cluster, total
    return nearest
