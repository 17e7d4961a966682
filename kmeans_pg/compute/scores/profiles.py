"""Weighted statistics of one column in each part of the rows, beside those of the part's group.

The difference between a part and its group is Cliff's delta: the chance that a row of the part has
a higher value than a row of the group, less the chance that it has a lower one. For a category,
that is the difference of the two shares. So it compares columns of any kind, and resists outliers.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.records import Floats, is_finite

Indices = NDArray[np.integer[Any]]
Columns = dict[str, NDArray[Any]]

QUARTILES = {"q1": 0.25, "median": 0.5, "q3": 0.75}
MOST_CATEGORIES = 5  # In each part.


class Partition(NamedTuple):
    """n rows in m parts, each of which lies within one group."""

    parts: Indices  # (n,)
    groups: Indices  # (m,)

    def totals(self, weights: Floats) -> Floats:
        return np.bincount(self.parts, weights, len(self.groups)).astype(float)


def of_numbers(
    values: Floats, weights: Floats, whole: Partition, partitions: Sequence[Partition]
) -> Iterator[Columns]:
    """For each partition, an entry for each `part`. The parts of `whole` are the groups."""
    known = np.flatnonzero(is_finite(values) & (weights > 0))
    rows = _by_part(known[np.argsort(values[known])], whole)
    overall = _summary(values[rows], weights[rows], whole.parts[rows], whole.totals(weights))
    ranks = np.zeros(len(values))
    ranks[rows] = _ranks(values[rows], weights[rows], whole.parts[rows])
    for partition in partitions:
        own, totals = _by_part(rows, partition), partition.totals(weights)
        found = _summary(values[own], weights[own], partition.parts[own], totals)
        yield {
            "part": np.arange(len(totals)),
            "difference": _ratio(partition.totals(weights * ranks), found["share"] * totals),
            **found,
            **{f"overall_{name}": each[partition.groups] for name, each in overall.items()},
        }


def of_categories(
    codes: Indices, weights: Floats, whole: Partition, partitions: Sequence[Partition]
) -> Iterator[Columns]:
    """For each partition, an entry for each `part` and each `code` of its commonest categories."""
    width = int(codes.max()) + 1
    all_pairs, all_shares = _shares(codes, width, weights, whole)
    for partition in partitions:
        pairs, shares = _shares(codes, width, weights, partition)
        order = np.lexsort((-shares, pairs // width))
        parts, own = np.divmod(pairs[order], width)
        kept = np.arange(len(parts)) - np.searchsorted(parts, parts) < MOST_CATEGORIES
        parts, own, shares = parts[kept], own[kept], shares[order[kept]]
        in_group = partition.groups[parts].astype(np.int64) * width + own
        overall = all_shares[np.searchsorted(all_pairs, in_group)]
        found = {"share": shares, "overall_share": overall, "difference": shares - overall}
        yield {"part": parts, "code": own, **found}


def _shares(
    codes: Indices, width: int, weights: Floats, partition: Partition
) -> tuple[Indices, Floats]:
    """The pairs `part * width + code` that have weight, in order, and their shares of the parts."""
    keys = partition.parts.astype(np.int64) * width + codes
    if (possible := len(partition.groups) * width) <= len(keys):
        pairs = np.arange(possible)
    else:
        pairs, keys = np.unique(keys, return_inverse=True)
    sums = np.bincount(keys, weights, len(pairs))
    pairs, sums = pairs[sums > 0], sums[sums > 0]
    return pairs, sums / partition.totals(weights)[pairs // width]


def _by_part(rows: Indices, partition: Partition) -> Indices:
    """The rows part by part, and otherwise in their order. Small integers get a radix sort."""
    parts = partition.parts.astype(np.min_scalar_type(len(partition.groups)))
    return rows[np.argsort(parts[rows], kind="stable")]


def _summary(values: Floats, weights: Floats, parts: Indices, totals: Floats) -> Columns:
    """Of rows in the order of part and value. `totals` also count the rows that have no value."""
    ends = np.searchsorted(parts, np.arange(len(totals) + 1))
    filled = np.flatnonzero(np.diff(ends))
    first, last, sizes = ends[filled], ends[filled + 1] - 1, np.diff(ends)[filled]
    known, running = np.add.reduceat(weights, first), weights.cumsum()
    found = {}
    for name, share in QUARTILES.items():
        # Between two rows it is their mean, as if a row of weight 3 were three rows.
        target = running[last] - (1 - share) * known
        below, above = (
            values[np.searchsorted(running, target, side).clip(first, last)]
            for side in ("left", "right")
        )
        found[name] = (below + above) / 2
    offsets = values - found["median"].repeat(sizes)  # So that equal values have no spread at all.
    shift = np.add.reduceat(weights * offsets, first) / known
    squares = np.add.reduceat(weights * (offsets - shift.repeat(sizes)) ** 2, first)
    found |= {"mean": found["median"] + shift, "sd": np.sqrt(squares / known), "share": known}
    summary = {name: np.full(len(totals), 0.0 if name == "share" else np.nan) for name in found}
    for name, each in found.items():
        summary[name][filled] = each
    return summary | {"share": np.minimum(_ratio(summary["share"], totals), 1)}


def _ranks(values: Floats, weights: Floats, groups: Indices) -> Floats:
    """The share of its group's weight that lies below each row, less that which lies above it."""
    running = np.append(0, weights.cumsum())

    def around(is_first: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """The weight up to the start, and up to the end, of each row's run."""
        edges = np.append(np.flatnonzero(is_first), len(values))
        return running[edges[:-1]].repeat(np.diff(edges)), running[edges[1:]].repeat(np.diff(edges))

    new_group = np.diff(groups, prepend=-1) != 0
    start, end = around(new_group)
    low, high = around(new_group | (np.diff(values, prepend=np.nan) != 0))
    return np.nan_to_num(_ratio((low - start) - (end - high), end - start))


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)
