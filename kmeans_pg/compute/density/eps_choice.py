"""eps and min_points for DBSCAN, when neither is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, ROUND_UP, Context

import numpy as np

from kmeans_pg.compute.dbscan import k_distances
from kmeans_pg.compute.density.eps_sweep import CANDIDATES, EpsSweep, log_scale, sweep
from kmeans_pg.compute.density.hierarchy import condense_tree, default_min_cluster_size, mean_weight
from kmeans_pg.compute.density.minimum_spanning_tree import SpanningTree, spanning_tree
from kmeans_pg.compute.index import Index

Convert = Callable[[float], float]

FEWEST_ROWS, MOST_ROWS = 5, 40  # Of the default min_points.
SMALL_INPUT = 20_000  # Rows.
TRIED_ROWS = FEWEST_ROWS, 3, 10, 20  # For its min_points. A tie goes to the first.
MOST_SMALL_CLUSTERS = 100
MOST_NEIGHBOURS = 200e6  # Of all points together. Past this, min_points is not doubled.


@dataclass(frozen=True)
class Choice:
    """`dbscan.fit(index, to_straight(eps), min_points)` gives the best candidate's clusters."""

    eps: float
    min_points: float
    sweep: EpsSweep  # Its eps is in the caller's unit too.
    tree: SpanningTree  # For `min_points`.


def default_min_points(index: Index) -> float:
    """The weight of √n / 10 average rows, but of 5 to 40. It has three significant digits."""
    n, each = mean_weight(index)
    return _weight(min(max(round(math.sqrt(n) / 10), FEWEST_ROWS), MOST_ROWS), each)


def usual_min_points(index: Index) -> float:
    """The weight of 5 average rows."""
    return _weight(FEWEST_ROWS, mean_weight(index)[1])


def _weight(rows: int, each: float) -> float:
    # Rounding down keeps that many equal rows enough.
    return _rounded(rows * each * (1 + 1e-13), ROUND_DOWN)


def choose(
    index: Index,
    min_points: float | None = None,
    eps_range: tuple[float, float] | None = None,
    to_straight: Convert = float,
    from_straight: Convert = float,
    build: Callable[[Index, float], SpanningTree] = spanning_tree,
) -> Choice:
    """Sweep eps and take the best. The functions convert the caller's unit of eps, and back.

    With no range, the sweep covers every eps at which a cluster can score. With no `min_points`
    either, a small input takes the best of a few values. For a large one, the default
    is doubled while the best has over 100 clusters too small to score.
    """

    def at(weight: float) -> Choice:
        return choose_eps(build(index, weight), eps_range, to_straight, from_straight)

    if min_points is not None or eps_range is not None:
        return at(default_min_points(index) if min_points is None else min_points)
    n, each = mean_weight(index)
    if n <= SMALL_INPUT:
        tried = (rows for rows in TRIED_ROWS if rows == FEWEST_ROWS or rows**2 <= n)
        return max((at(_weight(rows, each)) for rows in tried), key=lambda c: c.sweep.score.max())
    choice = at(default_min_points(index))
    while (
        choice.sweep.small_clusters[choice.sweep.best] > MOST_SMALL_CLUSTERS
        and 4 * choice.min_points <= default_min_cluster_size(choice.tree)
        and 2 * choice.min_points * len(index.points) / each <= MOST_NEIGHBOURS
    ):
        choice = at(2 * choice.min_points)
    return choice


def choose_eps(
    tree: SpanningTree,
    eps_range: tuple[float, float] | None = None,
    to_straight: Convert = float,
    from_straight: Convert = float,
) -> Choice:
    """As `choose`, on a tree that is built already.

    If no eps scores, the points never split into two clusters. The best is then the first at or
    above the knee of the k-distance curve.
    """
    condensed = condense_tree(tree, default_min_cluster_size(tree))

    def knee() -> float:
        return round_up(from_straight(tree.knee or k_distances(tree.index, tree.min_points).knee))

    if eps_range:
        values = log_scale(*eps_range)
    elif len(condensed.births) > 1:
        low, high = math.sqrt(condensed.deaths[1:].min()), math.sqrt(condensed.births[1:].max())
        values = log_scale(
            _rounded(from_straight(max(low, 1e-150)), ROUND_DOWN),
            _rounded(from_straight(high), ROUND_UP),
        )
    else:
        middle = knee()
        values = np.union1d(
            log_scale(
                _rounded(middle / 4, ROUND_DOWN), _rounded(middle * 4, ROUND_UP), CANDIDATES - 1
            ),
            middle,
        )
    found = replace(
        sweep(tree, [to_straight(eps) for eps in values.tolist()], condensed), eps=values
    )
    if not found.score.any():
        found = replace(found, best=min(int(values.searchsorted(knee())), len(values) - 1))
    return Choice(float(values[found.best]), tree.min_points, found, tree)


def round_up(eps: float) -> float:
    """An eps that can be typed, and still reaches as far."""
    return _rounded(eps, ROUND_UP)


def _rounded(value: float, direction: str) -> float:
    """To three significant digits, which a user can type."""
    return float(Context(3, direction).create_decimal(repr(float(value))))
