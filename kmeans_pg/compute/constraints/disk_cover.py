"""Cover all points with few disks of the radius: a heuristic for the unit disk cover problem.

Start from a greedy cover. Then each centre in turn moves towards a neighbour, as far as the points
that only it covers allow. A centre with no point of its own is dropped. Every state is a cover.
"""

from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.constraints.problem import ConstrainedProblem
from kmeans_pg.compute.constraints.radius_projection import project_onto_radius
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.tree import END, SKIP, START, Tree, is_leaf, squared_distance, to_box
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.runtime.threads import checkpoint
from kmeans_pg.records import Floats, Ints

MANY_POINTS = 30  # A centre that alone covers more points than this has a smaller search range.
PATIENCE = 60  # Sweeps that drop no centre.
MOST_SWEEPS = 600
VISITS = 20_000_000  # Sweeps times points, beyond the first few sweeps.
FEWEST_SWEEPS = 20


class Coverage(NamedTuple):
    counts: Ints  # (m,): how many centres cover each point
    owners: Ints  # (m,): the XOR of their numbers, which names the one if there is just one
    found: Ints  # (m,): room for the answer of `_within`
    alone: Ints  # (m,): room for the points that only one centre covers


def disk_cover(
    problem: ConstrainedProblem, enough: int, too_many: int, rng: np.random.Generator
) -> Floats | None:
    """Centres (k, map_axes). It stops at `enough`, and gives None if far above `too_many`."""
    tree = Index(problem.points[:, : problem.map_axes]).tree
    m = len(tree.points)
    coverage = Coverage(*np.zeros((4, m), np.int32))
    centres = tree.points[_greedy_cover(tree, problem.radius, coverage)]
    if len(centres) > 5 * too_many:
        return None
    own_counts, idle = np.ones(len(centres), np.int32), 0
    for _ in range(min(MOST_SWEEPS, FEWEST_SWEEPS + VISITS // m)):
        alive = np.flatnonzero(own_counts)
        if len(alive) <= enough or idle == PATIENCE:
            break
        checkpoint()
        turns, noise = rng.permutation(alive), rng.random((2, len(centres)))
        _shift_centres(
            tree, problem.radius, problem.surface, turns, noise, centres, own_counts, coverage
        )
        idle = idle + 1 if own_counts[alive].all() else 0
    return centres[own_counts > 0]


@kernel
def _greedy_cover(tree: Tree, radius: float, coverage: Coverage) -> Ints:
    """Each point that is not yet covered becomes a centre."""
    counts, owners, found, chosen = coverage
    k = 0
    for point in range(len(counts)):
        if not counts[point]:
            for other in _within(tree, tree.points[point : point + 1], radius, found):
                counts[other] += 1
                owners[other] ^= k
            chosen[k] = point
            k += 1
    return chosen[:k]


@kernel
def _shift_centres(
    tree: Tree,
    radius: float,
    surface: bool,
    turns: Ints,
    noise: Floats,
    centres: Floats,
    own_counts: Ints,
    coverage: Coverage,
) -> None:
    """One sweep. `own_counts` are how many points each centre alone covered at its last turn."""
    counts, owners, found, alone = coverage
    points, width = tree.points, centres.shape[1]
    for centre in turns:
        here = centres[centre : centre + 1]
        own_count, target, best_score = 0, -1, np.inf
        search_range = 1.3 if own_counts[centre] > MANY_POINTS else 2.0
        for point in _within(tree, here, search_range * radius, found):
            squared = squared_distance(points, point, here, 0, width)
            if squared <= radius**2:
                counts[point] -= 1
                owners[point] ^= centre
                if not counts[point]:
                    alone[own_count] = point
                    own_count += 1
            elif counts[point] == 1:
                owner = owners[point]
                score = (own_counts[owner] ** 0.5 * noise[0, owner]) * squared
                if score < best_score:
                    target, best_score = point, score
        own_counts[centre] = own_count
        if not own_count:
            continue
        if target >= 0:
            there, covers = project_onto_radius(
                points, alone[:own_count], points[target : target + 1], width, radius, surface
            )
            for axis in range(width if covers else 0):
                here[0, axis] = there[0, axis]
        for point in _within(tree, here, radius, found):
            counts[point] += 1
            owners[point] ^= centre


@kernel
def _within(tree: Tree, centre: Floats, radius: float, found: Ints) -> Ints:
    """The points within the radius of a centre (1, d)."""
    points, links, boxes, width = tree.points, tree.links, tree.boxes, centre.shape[1]
    node = count = 0
    while node < len(links):
        if to_box(centre, 0, boxes, node) > radius**2 * 1.01:
            node = links[node, SKIP]
            continue
        if is_leaf(links, node):
            for point in range(links[node, START], links[node, END]):
                if squared_distance(points, point, centre, 0, width) <= radius**2:
                    found[count] = point
                    count += 1
        node += 1
    return found[:count]
