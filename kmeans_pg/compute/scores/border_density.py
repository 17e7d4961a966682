"""Whether density falls at each cluster's border by more than it does by chance.

Points with no clusters, over an area of any shape, have about as many neighbours on a border as
inside. So the counts on the border are tested against the Poisson distribution of those inside.
Only counts within one radius are compared, so the points may fill an area or lie along a road.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.index.grid import systematic
from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.scores.labelled_sample import LabelledSample
from kmeans_pg.compute.scores.pairwise import squares_from
from kmeans_pg.records import Floats, Ints

Bits = NDArray[np.int64]

RADII = 128  # Four to each halving, from the diagonal of the points down.
PROBES = 24  # The most points of a cluster whose neighbours are counted.
SOURCES = 1000  # About the most points from which a border is looked for.
AROUND = 6  # So many radii further up, a disc has eight times the area.
# With these three, about 2 in 100 sets with no clusters pass. benchmarks/verdicts.py checks that.
TRIES = 1.5  # For each point: the places where an algorithm could have put a border.
TURNS = 1.1  # The log of how many ways a border could go on from each disc.
SLOPE = 0.025  # The surprise, for each neighbour, that a smooth slope of density can give.
_RATIOS = np.linspace(0, 1, 101)


class Borders(NamedTuple):
    """A cluster is distinct if its evidence is above 0. It takes two to make any."""

    evidence: float  # That of the second most distinct cluster, as a natural logarithm of odds.
    distinct_share: float  # Of all weight.
    # Of the median distinct cluster, or else of that second one:
    density: float  # The count on its border over the count inside, at most 1.
    by_chance: float  # The least such ratio that would not be distinct.


def borders(sample: LabelledSample) -> Borders | None:
    """Test each cluster at every radius. It is undefined for fewer than two clusters."""
    if len(sample.labels) < 2:
        return None
    # Kish's effective size: in these units, the variance of a count equals its mean.
    counts = sample.weights / np.square(sample.weights).sum()
    inside, discs, total, most = _sums(sample, counts)
    discs = np.maximum(discs, 1)
    # A border is as dense as its densest disc, less what the highest of so many gains by chance.
    border = np.maximum(total / discs, most - np.sqrt(np.log(discs) * most))
    tries = np.log(TRIES * counts.sum())
    evidences = _surprise(border, inside, discs) - tries
    evidence, shares = evidences.max(axis=1), sample.shares
    typical = second = np.argsort(evidence, kind="stable")[-2]
    radii = np.arange(len(shares)), evidences.argmax(axis=1)
    inside, discs = inside[radii], discs[radii]
    ratios = np.divide(border[radii], inside, out=np.ones(len(inside)), where=inside > 0)
    distinct = np.flatnonzero((evidence > 0) & (evidence[second] > 0))
    if len(distinct):
        order = distinct[np.argsort(ratios[distinct], kind="stable")]
        typical = order[systematic(shares[order], 1)[0]]
    beyond = _surprise(_RATIOS * inside[typical], inside[typical], discs[typical]) > tries
    return Borders(
        float(evidence[second]),
        min(float(shares[distinct].sum()), 1.0),
        min(float(ratios[typical]), 1.0),
        float(_RATIOS[np.count_nonzero(beyond)]),
    )


def _surprise(count: Floats, mean: Floats, discs: Floats) -> Floats:
    """About minus the log of the chance of so low a count all along a border.

    A closed road is cut in two places, so only the discs after the second add to it.
    """
    tiny = 1e-300
    one = (mean - count + count * (np.log(count + tiny) - np.log(mean + tiny))) * (count < mean)
    # `one` is Chernoff's bound for one disc. Stirling's formula brings it near the true chance.
    stirling = (
        np.log1p(2 * np.pi * count * np.square(1 - count / np.maximum(mean, count + tiny))) / 2
    )
    surprise: Floats = (
        one + stirling + np.maximum(discs - 2, 0) * np.maximum(one - TURNS - SLOPE * mean, 0)
    )
    return surprise


def _sums(sample: LabelledSample, counts: Floats) -> Floats:
    columns, m, k = sample.columns, len(counts), len(sample.labels)
    diagonal = np.sqrt(np.square(np.ptp(columns, axis=1)).sum()) or 1.0
    columns = (columns - columns[:, :1]) / diagonal
    owners, squares, sums = np.zeros(m, np.int32), np.empty(m), np.zeros((4, k, RADII))
    owners[: sample.starts[-1]] = np.repeat(np.arange(k), np.diff(sample.starts))
    scratch = _Scratch(
        squares,
        squares.view(np.int64),
        np.empty(RADII),
        np.empty(RADII),
        np.empty_like(columns),
        np.full(m, -1, np.int32),
        np.ones(m),
    )
    _count(columns, counts, sample.starts, owners, -(-m // SOURCES), scratch, sums)
    return sums


class _Scratch(NamedTuple):
    squares: Floats
    bits: Bits  # The same memory.
    within: Floats
    overlaps: Floats
    middles: Floats
    seen_from: Ints
    ones: Floats


@kernel
def _count(
    columns: Floats,
    counts: Floats,
    starts: Ints,
    owners: Ints,
    step: int,
    scratch: _Scratch,
    sums: Floats,
) -> None:
    """By cluster and radius: the mean count inside; how many discs cover the border; the sum of
    their counts; and the highest. Noise goes with the nearest cluster.
    """
    squares, bits, within, overlaps, middles, _, ones = scratch
    m, clustered = len(counts), starts[-1]
    for i in range(clustered, m):
        squares_from(columns[:, i], columns, 0, clustered, squares)
        owners[i] = owners[_nearest(bits[:clustered], owners, -1, False)]
    for cluster in range(len(starts) - 1):
        inside, discs = sums[0, cluster], sums[1, cluster]
        total, most = sums[2, cluster], sums[3, cluster]
        first, size = starts[cluster], starts[cluster + 1] - starts[cluster]
        probes, weight = min(PROBES, size), 0.0
        for probe in range(probes):
            i = first + (2 * probe + 1) * size // (2 * probes)
            squares_from(columns[:, i], columns, 0, m, squares)
            _tally(bits, counts, within)
            weight += counts[i]
            for radius in range(RADII):
                inside[radius] += counts[i] * max(within[radius] - counts[i], 0.0)
        for radius in range(RADII):
            inside[radius] /= weight
        found = _trace_border(columns, owners, cluster, step, scratch)
        for place in range(found):
            squares_from(middles[:, place], columns, 0, m, squares)
            _tally(bits, counts, within)
            squares_from(middles[:, place], middles, 0, found, squares)
            _tally(bits, ones[:found], overlaps)
            for radius in range(RADII):
                most[radius] = max(most[radius], within[radius])
                # An empty disc with nothing around it may lie outside the area.
                if within[max(radius - AROUND, 0)] >= 2 * inside[radius]:
                    discs[radius] += 1 / overlaps[radius]
                    total[radius] += within[radius] / overlaps[radius]


@inline
def _trace_border(columns: Floats, owners: Ints, cluster: int, step: int, scratch: _Scratch) -> int:
    """Put places on the cluster's border into `middles`, and return how many.

    Each is midway between the nearest point outside, as seen from one inside, and its own nearest.
    """
    squares, bits, _, _, middles, seen_from, _ = scratch
    found, met, m = 0, 0, len(owners)
    for source in range(m):
        met += owners[source] == cluster
        if owners[source] != cluster or (met - 1) % step:
            continue
        squares_from(columns[:, source], columns, 0, m, squares)
        outer = _nearest(bits, owners, cluster, False)
        if seen_from[outer] != cluster:
            seen_from[outer] = cluster
            squares_from(columns[:, outer], columns, 0, m, squares)
            inner = _nearest(bits, owners, cluster, True)
            for axis in range(len(columns)):
                middles[axis, found] = (columns[axis, inner] + columns[axis, outer]) / 2
            found += 1
    return found


@inline
def _nearest(bits: Bits, owners: Ints, cluster: int, is_in: bool) -> int:
    """The nearest of under 65,536 points, in a cluster or not. Squares compare faster as bits."""
    far = least = 2**63 - 1
    for j in range(len(bits)):
        key = bits[j] >> 16 << 16 | j
        least = min(least, key if (owners[j] == cluster) == is_in else far)
    return least & 2**16 - 1


@inline
def _tally(bits: Bits, counts: Floats, within: Floats) -> None:
    """The count within each radius. The top bits of a square, which is at most 1, tell its own."""
    for radius in range(RADII):
        within[radius] = 0.0
    for j in range(len(counts)):
        within[np.uint32(max(0, min(2046 - (bits[j] >> 51), RADII - 1)))] += counts[j]
    for radius in range(RADII - 2, -1, -1):
        within[radius] += within[radius + 1]
