"""A labelling laid out for scoring: each cluster's unique points side by side, and their moments.

They stand in an order that the order of the rows does not affect, so neither is any sum over them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.records import NOISE, Floats, Ints

Positions = NDArray[np.int64]


class Members(NamedTuple):
    """The p unique points of m clusters, each of which has some weight."""

    columns: Floats  # (d, p or more), with columns of zeros to make d at least 3
    weights: Floats  # (p,)
    starts: Positions  # (m + 1,): cluster c holds members starts[c] to starts[c + 1]
    totals: Floats  # (m,): weights
    means: Floats  # (m, d)
    scatters: Floats  # (m,): weighted sums of squared distances to the means
    spreads: Floats  # (m,): weighted mean distances to the means


def group_members(index: Index, clusters: Ints, m: int) -> tuple[Members, Ints, float]:
    """Group points by their `clusters`, which run from 0 to m - 1 or are NOISE.

    Also returns the member that each row is (or NOISE), and the weight of the noise.
    """
    (n, width), weights, unique = index.points.shape, index.weights, index.unique
    columns, member_weights = np.zeros((max(width, 3), n)), np.zeros(n)
    starts, member_of = np.zeros(m + 2, np.int64), np.empty(n, np.int32)
    noise = _sort_by_cluster(
        unique.points,
        unique.rows,
        unique.starts,
        clusters,
        np.empty(0) if weights is None else weights,
        np.empty(m, np.int32),
        (starts, columns, member_weights, member_of),
    )
    starts = starts[:-1]
    member_weights = member_weights[: starts[-1]]
    totals, means, scatters, spreads = np.zeros(m), np.zeros((m, width)), np.zeros(m), np.zeros(m)
    members = Members(columns, member_weights, starts, totals, means, scatters, spreads)
    _fill_moments(members)
    return members, member_of, noise


@kernel
def _sort_by_cluster(
    unique: Floats,
    rows: Indices,
    first_rows: Indices,
    clusters: Ints,
    weights: Floats,
    last_point: Ints,
    filled: tuple[Positions, Floats, Floats, Ints],
) -> float:
    """A counting sort by cluster, which merges the rows that share a point and a cluster."""
    starts, columns, member_weights, member_of = filled
    noise = 0.0
    for counting in (True, False):
        for cluster in range(len(last_point)):
            last_point[cluster] = -1
            starts[cluster + 2] += starts[cluster + 1]
        for point in range(len(unique)):
            for i in range(first_rows[point], first_rows[point + 1]):
                row = rows[i]
                cluster = clusters[row]
                if cluster != NOISE and last_point[cluster] != point:
                    last_point[cluster] = point
                    starts[cluster + 1 + counting] += 1
                if counting:
                    continue
                weight = weights[row] if len(weights) else 1.0
                if cluster == NOISE:
                    member_of[row] = NOISE
                    noise += weight
                    continue
                member = member_of[row] = starts[cluster + 1] - 1
                member_weights[member] += weight
                for axis in range(unique.shape[1]):
                    columns[axis, member] = unique[point, axis]
    return noise


@kernel
def _fill_moments(members: Members) -> None:
    columns, weights, starts, totals, means, scatters, spreads = members
    for cluster in range(len(totals)):
        first, last = starts[cluster], starts[cluster + 1]
        # Measured from its first member, a cluster far from the origin keeps its digits.
        for axis in range(means.shape[1]):
            total = shift = 0.0
            for member in range(first, last):
                total += weights[member]
                shift += weights[member] * (columns[axis, member] - columns[axis, first])
            totals[cluster], means[cluster, axis] = total, shift / total
        scatter = spread = 0.0
        for member in range(first, last):
            square = 0.0
            for axis in range(means.shape[1]):
                square += (columns[axis, member] - columns[axis, first] - means[cluster, axis]) ** 2
            scatter += weights[member] * square
            spread += weights[member] * math.sqrt(square)
        scatters[cluster], spreads[cluster] = scatter, spread / totals[cluster]
        for axis in range(means.shape[1]):
            means[cluster, axis] += columns[axis, first]
