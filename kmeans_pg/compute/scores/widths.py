"""The exact silhouette of chosen members, against all of them. Rousseeuw (1987).

A point's mean distance to a cluster lies between its distance to that cluster's mean and its root
mean square distance, and both of those are cheap. So only a rival or two need adding up.
"""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.arrays import Floats, Ints
from kmeans_pg.compute.grid import Grid, survey, to_cell
from kmeans_pg.compute.kmeans.places import Indices
from kmeans_pg.compute.kmeans.tree import squared_distance
from kmeans_pg.compute.runtime import in_threads, kernel
from kmeans_pg.compute.scores.members import Members, Positions

# Distances are added up in this many running sums, which the processor advances several at a time.
LANES = 256
# Rows of `lanes`: the running sums, and what the axes after the third add to each distance.
SUMS, FURTHER = range(2)
# Work is counted in distances. Finding a point's rivals costs about this many.
SEARCH_COST = 1000
WORK_PER_TASK = 5_000_000


class Rivals(NamedTuple):
    """The clusters' means on a grid. Its place i is clusters[starts[i]:starts[i + 1]]."""

    grid: Grid
    clusters: Indices
    starts: Indices

    @staticmethod
    def among(members: Members) -> "Rivals":
        grid, census = survey(members.means)
        return Rivals(grid, census.rows, census.starts)


def measure(
    members: Members, rivals: Rivals, manhattan: bool, chosen: Positions, costs: Floats
) -> tuple[Floats, Floats]:
    """The silhouette of each chosen member, and the work that it took. `costs` forecasts that."""
    owners = np.searchsorted(members.starts, chosen, side="right") - 1
    points = members.columns[: members.means.shape[1]].take(chosen, axis=1).T.copy()
    widths, work = np.empty(len(chosen)), np.empty(len(chosen))
    cuts = np.flatnonzero(np.diff(np.cumsum(costs[owners]) // WORK_PER_TASK)) + 1

    def task(part: slice) -> None:
        scratch = np.empty((2, LANES)), np.empty(len(costs), np.int32), np.empty(len(costs))
        queries = chosen[part], owners[part], points[part]
        _measure(members, rivals, manhattan, queries, scratch, widths[part], work[part])

    in_threads(task, map(slice, [0, *cuts], [*cuts, len(chosen)]))
    return widths, work


@kernel
def _measure(
    members: Members,
    rivals: Rivals,
    manhattan: bool,
    queries: tuple[Positions, Positions, Floats],
    scratch: tuple[Floats, Ints, Floats],
    widths: Floats,
    work: Floats,
) -> None:
    columns, weights, starts, totals, means, scatters, _ = members
    (places, start, end, skip, boxes, axes), clusters, first_clusters = rivals
    chosen, owners, points = queries
    lanes, listed, floors = scratch
    width = len(axes) or points.shape[1]
    stretch = width if manhattan else 1  # Manhattan distance is at most √d times the straight one.
    rival = 0
    for query in range(len(chosen)):
        member, own = chosen[query], owners[query]
        # Members come in the order of the map, so the last one's rival is a good first guess.
        rival = rival if rival != own else (own + 1) % len(totals)
        ceiling = (
            squared_distance(points, query, means, rival, width) + scatters[rival] / totals[rival]
        )
        cell = count = 0
        while cell < len(skip):
            if to_cell(points, query, boxes, cell, width) > ceiling * stretch:
                cell = skip[cell]
                continue
            if skip[cell] == cell + 1:
                for place in range(start[cell], end[cell]):
                    floor = squared_distance(points, query, places, place, width)
                    if floor > ceiling * stretch:
                        continue
                    for i in range(first_clusters[place], first_clusters[place + 1]):
                        other = clusters[i]
                        listed[count], floors[count] = other, floor
                        count += other != own
                        if other != own and floor + scatters[other] / totals[other] < ceiling:
                            rival, ceiling = other, floor + scatters[other] / totals[other]
            cell += 1

        # A weight of 3 is three copies, of which a point leaves out one: itself.
        fellows = totals[own] - min(weights[member], 1.0)
        inside = _total(columns, weights, starts[own], starts[own + 1], member, manhattan, lanes)
        work[query] = SEARCH_COST + starts[own + 1] - starts[own]
        outside = np.inf
        for slot in range(-1, count):
            other = rival if slot < 0 else listed[slot]
            if slot < 0 or (other != rival and floors[slot] < outside * outside):
                first, last = starts[other], starts[other + 1]
                total = _total(columns, weights, first, last, member, manhattan, lanes)
                outside = min(outside, total / totals[other])
                work[query] += last - first
        larger = max(inside / fellows, outside)
        widths[query] = (outside - inside / fellows) / larger if fellows > 0 and larger > 0 else 0.0


@kernel
def _total(
    columns: Floats,
    weights: Floats,
    first: int,
    last: int,
    member: int,
    manhattan: bool,
    lanes: Floats,
) -> float:
    """The weighted sum of the distances from one member to members `first` to `last`."""
    x, y, z = columns[0, member], columns[1, member], columns[2, member]
    used = min(LANES, last - first)
    for lane in range(used):
        lanes[SUMS, lane] = lanes[FURTHER, lane] = 0.0
    for block in range(first, last, LANES):
        at, count = np.uint64(block), np.uint64(min(LANES, last - block))
        for axis in range(3, len(columns)):
            here = columns[axis, member]
            for i in range(count):
                apart = columns[axis, at + i] - here
                before = lanes[FURTHER, i] if axis > 3 else 0.0
                lanes[FURTHER, i] = before + (abs(apart) if manhattan else apart * apart)
        if manhattan:
            for i in range(count):
                a, b, c = columns[0, at + i] - x, columns[1, at + i] - y, columns[2, at + i] - z
                lanes[SUMS, i] += weights[at + i] * (abs(a) + abs(b) + abs(c) + lanes[FURTHER, i])
        else:
            for i in range(count):
                a, b, c = columns[0, at + i] - x, columns[1, at + i] - y, columns[2, at + i] - z
                square = a * a + b * b + c * c + lanes[FURTHER, i]
                lanes[SUMS, i] += weights[at + i] * math.sqrt(square)
    total = 0.0
    for lane in range(used):
        total += lanes[SUMS, lane]
    return total
