"""Time as a second condition on neighbours. Birant and Kut (2007).

Time is one more axis of the index, so that the tree also splits the rows of one location. It
never enters a distance: searches compare the times themselves, as whole numbers. Kernels that are
given None for a window are compiled without these comparisons.
"""

import math
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.grid import HIGH, LOW, Grid, RowMap, build_grid, cell_bounds
from kmeans_pg.compute.index.unique_points import extent, unrolled
from kmeans_pg.compute.runtime.compiling import inline
from kmeans_pg.errors import DataError
from kmeans_pg.records import Floats, Times

LARGEST_TIME = 2**62 - 1  # So that a difference cannot overflow. In microseconds, 146,000 years.
EXACT = 2**53  # Whole numbers up to this are exact as floats.


class Window(NamedTuple):
    """Two points are neighbours only if their times differ by `within` or less."""

    times: Times  # (m,)
    periods: Times  # (cells, 2): each cell's first and last time
    within: int


def build_grid_in_time(
    index: Index, times: Times | None, within: int, eps: float
) -> tuple[Grid, RowMap, Window | None]:
    """A grid whose unique points differ in location or time. `eps` only shapes its cells."""
    if times is None:
        return (*build_grid(index), None)
    times, within = checked_times(times), min(int(within), 2 * LARGEST_TIME)
    width = index.points.shape[1]
    axes = _time_axes(index.points, times, within, eps)
    grid, row_map = build_grid(Index(np.column_stack([index.points, *axes]), index.weights))
    points = np.ascontiguousarray(grid.points[:, :width])
    times = times[row_map.rows[row_map.starts[:-1]]]
    # Exact boxes end a search among ties early.
    grid = grid._replace(points=points, boxes=cell_bounds(grid, points), axes=unrolled(points))
    return grid, row_map, Window(times, cell_bounds(grid, times[:, None])[:, :, 0], within)


def checked_times(times: Times) -> Times:
    whole = np.require(times, np.int64, ["C", "W"])
    if len(whole) and not -LARGEST_TIME <= whole.min() <= whole.max() <= LARGEST_TIME:
        raise DataError(
            "A time is missing, infinite, or more than 146,000 years from 1970.",
            "Leave such rows out with --where.",
        )
    return whole


def _time_axes(points: Floats, times: Times, within: int, eps: float) -> list[Floats]:
    """Coordinates in which `within` is about as long as eps, and only equal times are equal."""
    low, high = extent(points)
    side = float((high - low).max())
    length = min(max(eps, side * 1e-6), side) if side > 1e-100 else 1.0
    elapsed = times - times.min()
    duration = int(elapsed.max())
    scale = 2.0 ** round(math.log2(length / max(within, duration / len(times), 1)))
    if duration <= EXACT:
        return [elapsed * scale]
    return [(elapsed & -1024) * scale, (elapsed & 1023) * scale]


@inline
def time_of(window: Window | None, i: int) -> int:
    return 0 if window is None else int(window.times[i])


@inline
def time_to_point(window: Window | None, time: int, j: int) -> int:
    return 0 if window is None else abs(time - int(window.times[j]))


@inline
def time_to_cell(window: Window | None, time: int, cell: int) -> int:
    if window is None:
        return 0
    return max(0, int(window.periods[cell, LOW]) - time, time - int(window.periods[cell, HIGH]))


@inline
def in_span(window: Window | None, duration: int) -> bool:
    return True if window is None else duration <= window.within


@inline
def points_meet(window: Window | None, i: int, j: int) -> bool:
    if window is None:
        return True
    return bool(abs(window.times[i] - window.times[j]) <= window.within)


@inline
def point_meets(window: Window | None, i: int, cell: int) -> bool:
    """Whether any point of the cell may be within the span of point i."""
    if window is None:
        return True
    time, periods = window.times[i], window.periods
    return bool(max(periods[cell, LOW] - time, time - periods[cell, HIGH]) <= window.within)


@inline
def some_meet(window: Window | None, a: int, b: int) -> bool:
    """Whether any two points of these cells may be within the span."""
    if window is None:
        return True
    periods = window.periods
    least = max(periods[a, LOW] - periods[b, HIGH], periods[b, LOW] - periods[a, HIGH])
    return bool(least <= window.within)


@inline
def all_meet(window: Window | None, a: int, b: int) -> bool:
    """Whether every two points of these cells are within the span."""
    if window is None:
        return True
    periods = window.periods
    most = max(periods[a, HIGH] - periods[b, LOW], periods[b, HIGH] - periods[a, LOW])
    return bool(most <= window.within)
