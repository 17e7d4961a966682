"""An even sample of labelled points, for the scores that compare every pair."""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import systematic
from kmeans_pg.compute.runtime.threads import in_chunks
from kmeans_pg.records import NOISE, Floats, Ints

POINTS_A_CLUSTER = 20  # Fewer do not show a cluster's shape.


class LabelledSample(NamedTuple):
    """m points with weight, cluster after cluster, and then the noise."""

    columns: Floats  # (d, m)
    weights: Floats  # (m,): they add up to 1
    starts: Ints  # (clusters + 1,): cluster i is starts[i]:starts[i + 1]
    labels: Ints  # (clusters,): those that the sample has
    is_whole: bool

    @property
    def shares(self) -> Floats:
        """Each cluster's weight."""
        shares: Floats = np.add.reduceat(self.weights[: self.starts[-1]], self.starts[:-1])
        return shares


def labelled_sample(index: Index, labels: Ints, size: int) -> LabelledSample:
    """All unique points, or about `size` of them at equal steps of weight along the index's curve.

    Duplicates with one label become one point, with the sum of their weights. If the median
    cluster would get too few points, the sample is drawn from only a part of the area, around it.
    """
    points, weights = index.unique[:2]
    sample = _draw(index, weights, labels, size)
    if sample.is_whole or not len(sample.labels):
        return sample
    order = np.argsort(shares := sample.shares, kind="stable")
    median = order[systematic(shares[order], 1)[0]]
    if (part := shares[median] * size / POINTS_A_CLUSTER) >= 1:
        return sample
    centre = sample.columns[:, sample.starts[median]]
    squares = in_chunks(lambda some: np.square(points[some] - centre).sum(axis=1), len(points))
    count = min(max(size, int(part * len(points))), len(points) - 1)
    is_near = squares <= np.partition(squares, count)[count]
    near = _draw(index, weights * is_near, labels, size)._replace(is_whole=False)
    return near if len(near.labels) > 1 else sample


def _draw(index: Index, weights: Floats, labels: Ints, size: int) -> LabelledSample:
    """`weights` has one for each unique point."""
    points, _, _, rows, starts = index.unique
    places, scales = np.flatnonzero(weights), None
    if len(places) > size:
        places, times = np.unique(systematic(weights, size), return_counts=True)
        scales = times / weights[places]
    counts = (starts[places + 1] - starts[places]).astype(np.intp)
    slots = np.repeat(np.arange(len(places)), counts)
    own = rows[(starts[places] - counts.cumsum() + counts)[slots] + np.arange(len(slots))]
    shares = np.ones(len(own)) if index.weights is None else index.weights[own]
    noise = np.iinfo(np.int32).max  # To sort last.
    keys = np.where(labels[own] == NOISE, noise, labels[own]).astype(np.int64) << 32 | slots
    keys, shares = keys[shares > 0], shares[shares > 0]
    order = np.lexsort((shares, keys))
    keys, firsts = np.unique(keys[order], return_index=True)
    shares, slots = np.add.reduceat(shares[order], firsts), keys & 2**32 - 1
    if scales is not None:
        shares *= scales[slots]
    if len(keys) > 2 * size:  # Many labels share each point.
        drawn, times = np.unique(systematic(shares, size), return_counts=True)
        keys, slots, shares, scales = keys[drawn], slots[drawn], times.astype(np.float64), shares
    found, firsts = np.unique(np.append(keys >> 32, noise), return_index=True)
    return LabelledSample(
        np.ascontiguousarray(points[places[slots]].T),
        shares / shares.sum(),
        firsts.astype(np.int32),
        found[:-1].astype(np.int32),
        is_whole=scales is None,
    )
