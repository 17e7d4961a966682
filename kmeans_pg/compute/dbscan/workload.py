"""How much work a density search will be, estimated from a sample before it starts."""

import math

import numpy as np

from kmeans_pg.compute.dbscan.core_distances import NeighbourSearch
from kmeans_pg.compute.index.grid import Grid
from kmeans_pg.errors import DataError

MOST_DISTANCES = 50e9  # A few minutes of one core.
USUAL_WIDTH = 50  # A distance with more coordinates than this counts as several.
SAMPLE = 32
TASK_DISTANCES = 20e6  # So that Ctrl-C does not wait long for a kernel.
MOST_PER_TASK = 8192


def may_be_too_much(grid: Grid) -> bool:
    """Whether DBSCAN could pass the limit. On a map, without features, it never does."""
    m, width = grid.points.shape
    return width > 3 and m * m * max(1.0, width / USUAL_WIDTH) > MOST_DISTANCES


def distances_per_point(search: NeighbourSearch, eps_squared: float = np.inf) -> float:
    """The mean cost of the search around one unique point."""
    m, width = search.grid.points.shape
    weighted = np.flatnonzero(search.weights)
    steps = (2 * np.arange(SAMPLE) + 1) * len(weighted) // (2 * SAMPLE)
    sample = np.unique(weighted[steps]).astype(np.uint32)
    per_task = points_per_task(m if m > 100_000 else 1)
    work = search.run(sample, per_task, eps_squared=eps_squared).work
    return work / len(sample) * max(1.0, width / USUAL_WIDTH)


def points_per_task(cost: float) -> int:
    """How many points to give one kernel call, if each costs so many distances."""
    return int(np.clip(TASK_DISTANCES / max(cost, 1), 1, MOST_PER_TASK))


def check_workload(search: NeighbourSearch, eps_squared: float = np.inf) -> float:
    """Refuse a search around every point that would take too long. Returns the cost of each."""
    m, width = search.grid.points.shape
    cost = distances_per_point(search, eps_squared)
    if cost * m <= MOST_DISTANCES:
        return cost
    crowded = search.need / search.weights.mean() * 100 > cost
    raise DataError(
        f"Finding the neighbours of {m:,} unique points with {width} coordinates would take about "
        f"{math.ceil(cost * m / 1e9):,} billion distances. The limit is "
        f"{MOST_DISTANCES / 1e9:,.0f} billion. "
        + (
            "Each point needs too many neighbours."
            if crowded
            else "With so many coordinates, each point must be compared with many of the others."
        ),
        "Use a smaller --min-points, or fewer rows."
        if crowded
        else "Use fewer --features or fewer rows, or use k-means alone.",
    )
