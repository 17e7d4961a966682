"""A labelling laid out for scoring: each cluster's distinct places side by side, and their moments.

They stand in an order that the order of the rows does not affect, so neither is any sum over them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.arrays import NOISE, Floats, Ints
from kmeans_pg.compute.grid import plain
from kmeans_pg.compute.kmeans.places import Indices, gather
from kmeans_pg.compute.runtime import kernel

Positions = NDArray[np.int64]


class Members(NamedTuple):
    """The p places of m clusters, each of which has some weight."""

    columns: Floats  # (d, p or more), with columns of zeros to make d at least 3
    weights: Floats  # (p,)
    starts: Positions  # (m + 1,): cluster c holds members starts[c] to starts[c + 1]
    totals: Floats  # (m,): weights
    means: Floats  # (m, d)
    scatters: Floats  # (m,): weighted sums of squared distances to the means
    spreads: Floats  # (m,): weighted mean distances to the means


def enrol(
    points: Floats, clusters: Ints, weights: Floats | None, m: int
) -> tuple[Members, Ints, float]:
    """Group points (n, d) by their `clusters`, which run from 0 to m - 1 or are NOISE.

    Also returns the member that each row is (or NOISE), and the weight of the noise.
    """
    n, width = points.shape
    weights = None if weights is None else plain(weights)
    places = gather(plain(points), weights)
    columns, masses = np.zeros((max(width, 3), n)), np.zeros(n)
    starts, member_of = np.zeros(m + 2, np.int64), np.empty(n, np.int32)
    noise = _deal(
        places.points,
        places.rows,
        places.starts,
        clusters,
        np.empty(0) if weights is None else weights,
        np.empty(m, np.int32),
        (starts, columns, masses, member_of),
    )
    starts = starts[:-1]
    masses = masses[: starts[-1]]
    moments = _moments(columns[:width, : len(masses)], masses, starts)
    return Members(columns, masses, starts, *moments), member_of, noise


@kernel
def _deal(
    places: Floats,
    rows: Indices,
    first_rows: Indices,
    clusters: Ints,
    weights: Floats,
    last_place: Ints,
    filled: tuple[Positions, Floats, Floats, Ints],
) -> float:
    """A counting sort by cluster, which merges the rows that share a place and a cluster."""
    starts, columns, masses, member_of = filled
    noise = 0.0
    for counting in (True, False):
        for cluster in range(len(last_place)):
            last_place[cluster] = -1
            starts[cluster + 2] += starts[cluster + 1]
        for place in range(len(places)):
            for i in range(first_rows[place], first_rows[place + 1]):
                row = rows[i]
                cluster = clusters[row]
                if cluster != NOISE and last_place[cluster] != place:
                    last_place[cluster] = place
                    starts[cluster + 1 + counting] += 1
                if counting:
                    continue
                weight = weights[row] if len(weights) else 1.0
                if cluster == NOISE:
                    member_of[row] = NOISE
                    noise += weight
                    continue
                member = member_of[row] = starts[cluster + 1] - 1
                masses[member] += weight
                for axis in range(places.shape[1]):
                    columns[axis, member] = places[place, axis]
    return noise


def _moments(
    columns: Floats, weights: Floats, starts: Positions
) -> tuple[Floats, Floats, Floats, Floats]:
    firsts, sizes = starts[:-1], np.diff(starts)

    def sums(values: Floats) -> Floats:
        return np.add.reduceat(values * weights, firsts)

    totals = np.add.reduceat(weights, firsts)
    means, squares = np.empty((len(firsts), len(columns))), np.zeros(len(weights))
    for axis, column in enumerate(columns):
        # Measured from a member, a cluster far from the origin keeps its digits.
        offsets = column - column[firsts].repeat(sizes)
        shifts = sums(offsets) / totals
        means[:, axis] = column[firsts] + shifts
        offsets -= shifts.repeat(sizes)
        squares += np.square(offsets, out=offsets)
    return totals, means, sums(squares), sums(np.sqrt(squares)) / totals
