"""The exact silhouette of chosen members, against all of them. Rousseeuw (1987).

A point's mean distance to a cluster lies between its distance to that cluster's mean and its root
mean square distance, and both of those are cheap. So only a neighbour or two need adding up.
"""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import Grid, build_grid, to_cell
from kmeans_pg.compute.index.tree import squared_distance
from kmeans_pg.compute.index.unique_points import Indices
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.compute.scores.members import Members, Positions
from kmeans_pg.records import Flags, Floats, Ints

# Distances are added up in this many running sums, which the processor advances several at a time.
LANES = 256
# Rows of `lanes`: the running sums, and what the axes after the third add to each distance.
SUMS, FURTHER = range(2)
# For a member: the sum of distances in its cluster, the mean to the nearest other, and the work.
INSIDE, OUTSIDE, WORK = range(3)
# Work is counted in distances. Finding a point's neighbours costs about this many.
SEARCH_COST = 1000
WORK_PER_TASK = 5_000_000
TASKS_AT_ONCE = 64


class Neighbours(NamedTuple):
    """The clusters' means on a grid. Its point i is clusters[starts[i]:starts[i + 1]]."""

    grid: Grid
    clusters: Indices
    starts: Indices

    @staticmethod
    def among(members: Members) -> "Neighbours":
        grid, row_map = build_grid(Index(members.means))
        return Neighbours(grid, row_map.rows, row_map.starts)


def measure(
    members: Members,
    neighbours: Neighbours,
    manhattan: bool,
    chosen: Positions,
    costs: Floats,
    whole: Flags,
) -> tuple[Floats, Floats]:
    """The silhouette of each chosen member, and the work that it took. `costs` forecasts that.

    Where a `whole` cluster is chosen, each distance within it is taken once: a member adds up
    those to the members after it, and adds each to that member's `mirrored` sum too.
    """
    owners = np.searchsorted(members.starts, chosen, side="right") - 1
    points = members.columns[: members.means.shape[1]].take(chosen, axis=1).T.copy()
    found, mirrored = np.empty((len(chosen), 3)), np.zeros(len(members.weights))
    cuts = np.flatnonzero(np.diff(np.cumsum(costs[owners]) // WORK_PER_TASK)) + 1
    parts = list(map(slice, [0, *cuts], [*cuts, len(chosen)]))

    def task(part: slice) -> tuple[int, Floats]:
        in_whole = part.start + np.flatnonzero(whole[owners[part]])
        first, last = 0, 0
        if len(in_whole):
            first, last = chosen[in_whole[0]], members.starts[owners[in_whole[-1]] + 1]
        mirror = np.zeros(LANES + last - first)
        scratch = np.empty((2, LANES)), np.empty(len(costs), np.int32), np.empty(len(costs))
        queries = chosen[part], owners[part], points[part], whole
        _measure(members, neighbours, manhattan, queries, scratch, mirror, first, found[part])
        return first, mirror[LANES:]

    for done in range(0, len(parts), TASKS_AT_ONCE):
        for first, mirror in in_threads(task, parts[done : done + TASKS_AT_ONCE]):
            mirrored[first : first + len(mirror)] += mirror
    # A weight of 3 is three copies, of which a point leaves out one: itself.
    others = members.totals[owners] - np.minimum(members.weights[chosen], 1)
    inside = (found[:, INSIDE] + mirrored[chosen]) / np.where(others > 0, others, 1)
    larger = np.maximum(inside, found[:, OUTSIDE])
    widths = (found[:, OUTSIDE] - inside) / np.where((others > 0) & (larger > 0), larger, np.inf)
    return widths, found[:, WORK]


@kernel
def _measure(
    members: Members,
    neighbours: Neighbours,
    manhattan: bool,
    queries: tuple[Positions, Positions, Floats, Flags],
    scratch: tuple[Floats, Ints, Floats],
    mirror: Floats,
    first_mirror: int,
    found: Floats,
) -> None:
    columns, weights, starts, totals, means, scatters, _ = members
    (grid_means, start, end, skip, boxes, axes), clusters, first_clusters = neighbours
    chosen, owners, points, whole = queries
    lanes, listed, floors = scratch
    width = len(axes) or points.shape[1]
    stretch = width if manhattan else 1  # Manhattan distance is at most √d times the straight one.
    neighbour = 0
    for query in range(len(chosen)):
        member, own = chosen[query], owners[query]
        # Members come in the order of the map, so the last one's neighbour is a good first guess.
        neighbour = neighbour if neighbour != own else (own + 1) % len(totals)
        ceiling = (
            squared_distance(points, query, means, neighbour, width)
            + scatters[neighbour] / totals[neighbour]
        )
        cell = count = 0
        while cell < len(skip):
            if to_cell(points, query, boxes, cell, width) > ceiling * stretch:
                cell = skip[cell]
                continue
            if skip[cell] == cell + 1:
                for point in range(start[cell], end[cell]):
                    floor = squared_distance(points, query, grid_means, point, width)
                    if floor > ceiling * stretch:
                        continue
                    for i in range(first_clusters[point], first_clusters[point + 1]):
                        other = clusters[i]
                        listed[count], floors[count] = other, floor
                        count += other != own
                        if other != own and floor + scatters[other] / totals[other] < ceiling:
                            neighbour, ceiling = other, floor + scatters[other] / totals[other]
            cell += 1

        first, last = member + 1 if whole[own] else starts[own], starts[own + 1]
        offset = LANES + first - first_mirror if whole[own] else 0
        inside = _total(columns, weights, first, last, member, manhattan, lanes, mirror, offset)
        outside, work, offset = np.inf, SEARCH_COST + last - first, 0
        for slot in range(-1, count):
            other = neighbour if slot < 0 else listed[slot]
            if slot < 0 or (other != neighbour and floors[slot] < outside * outside):
                first, last = starts[other], starts[other + 1]
                total = _total(
                    columns, weights, first, last, member, manhattan, lanes, mirror, offset
                )
                outside = min(outside, total / totals[other])
                work += last - first
        found[query, INSIDE], found[query, OUTSIDE], found[query, WORK] = inside, outside, work


@kernel
def _total(
    columns: Floats,
    weights: Floats,
    first: int,
    last: int,
    member: int,
    manhattan: bool,
    lanes: Floats,
    mirror: Floats,
    offset: int,
) -> float:
    """The weighted sum of the distances from one member to members `first` to `last`.

    Its own weight times each distance is added to `mirror`, from index `offset` on. With an
    `offset` of 0, that all falls in the first LANES entries, which nothing reads.
    """
    weight = weights[member]
    x, y, z = columns[0, member], columns[1, member], columns[2, member]
    used = min(LANES, last - first)
    for lane in range(used):
        lanes[SUMS, lane] = lanes[FURTHER, lane] = 0.0
    for block in range(first, last, LANES):
        at, count = np.uint64(block), np.uint64(min(LANES, last - block))
        to = np.uint64(offset + block - first if offset else 0)
        for axis in range(3, len(columns)):
            here = columns[axis, member]
            for i in range(count):
                apart = columns[axis, at + i] - here
                before = lanes[FURTHER, i] if axis > 3 else 0.0
                lanes[FURTHER, i] = before + (abs(apart) if manhattan else apart * apart)
        if manhattan:
            for i in range(count):
                a, b, c = columns[0, at + i] - x, columns[1, at + i] - y, columns[2, at + i] - z
                distance = abs(a) + abs(b) + abs(c) + lanes[FURTHER, i]
                lanes[SUMS, i] += weights[at + i] * distance
                mirror[to + i] += weight * distance
        else:
            for i in range(count):
                a, b, c = columns[0, at + i] - x, columns[1, at + i] - y, columns[2, at + i] - z
                distance = math.sqrt(a * a + b * b + c * c + lanes[FURTHER, i])
                lanes[SUMS, i] += weights[at + i] * distance
                mirror[to + i] += weight * distance
    total = 0.0
    for lane in range(used):
        total += lanes[SUMS, lane]
    return total
