"""A concave hull with a margin: the chi-shape of Duckham et al. (2008), on a grid.

Each occupied cell stands as a small octagon, which gives the margin and the round corners, and
makes a polygon of even one point. The hull starts convex and loses the Delaunay triangle behind
its longest edge again and again. Such a triangle lies in a wide circle that holds no octagon's
corner, so it cannot touch the cell inside an octagon: every point stays covered.

Digging stops where it would pinch the hull in two, which happens at the cluster's widest gap, and
the last steps are taken back. So a dense cluster is followed closely, a scattered one loosely.

GEOS's concave hull triangulates every point, which at a million takes far longer than the fit.

Points are complex numbers, in units of cells. Corner c belongs to the octagon of cell c // 8.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.maps.geometries import Positions, jitter
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.records import Flags, Floats

Points = NDArray[np.complex128]

SHORTEST_DUG = 7.0
SLACK = 2.0  # Edges may be this much longer than the widest gap that the hull has to bridge.

# Octagons differ a little, so that no three corners are in line and no four on one wide circle.
_CORNERS = np.exp(1j * np.pi / 4 * (np.arange(4096) + 0.5)) * (1 - jitter(4096) / 100)


def hull(points: Floats, origin: Floats, size: Floats, shape: Positions) -> Points:
    """The hull of points (n, 2), on a grid whose first cell is centred on `origin`."""
    grid = np.zeros(shape, dtype=np.bool_)
    _occupy(points, origin, size, grid)
    columns, rows = np.divmod(np.flatnonzero(grid), shape[1])
    cells = columns + 1j * rows  # From west to east.
    room = min(8 * len(cells), grid.size + 64)
    corners, ring = np.empty(room, dtype=np.intp), np.empty(room, dtype=np.complex128)
    count = _convex_hull(cells, corners)
    return ring[: _dig(cells, corners, count, np.empty((2, room)), ring)].copy()


@kernel
def _occupy(points: Floats, origin: Floats, size: Floats, grid: Flags) -> None:
    for i in range(len(points)):
        column = int((points[i, 0] - origin[0]) / size[0] + 0.5)
        row = int((points[i, 1] - origin[1]) / size[1] + 0.5)
        grid[column, row] = True


@kernel
def _convex_hull(cells: Points, corners: Positions) -> int:
    """List the corners of the convex hull anticlockwise, by gift wrapping, and count them."""
    first = 0
    for corner in range(8 * len(cells)):
        if _position(cells, corner).real < _position(cells, first).real:
            first = corner
    count, best = 0, first
    while count == 0 or (best != first and count < len(corners)):
        corners[count] = best
        count += 1
        here = _position(cells, best)
        best ^= 1
        ahead = _position(cells, best) - here
        length = math.sqrt(_dot(ahead, ahead))
        for cell in range(len(cells)):
            if _cross(ahead, cells[cell] - here) < length:
                for corner in range(8 * cell, 8 * cell + 8):
                    towards = _position(cells, corner) - here
                    if _cross(ahead, towards) < 0:
                        best, ahead, length = corner, towards, math.sqrt(_dot(towards, towards))
    return count


@kernel
def _dig(cells: Points, corners: Positions, count: int, work: Floats, ring: Points) -> int:
    """Dig into the convex hull until it would fall apart. Fills `ring`, and counts its vertices."""
    lengths, levels = work[0], work[1]  # Of the edge after a corner; at which the corner came in.
    for i in range(count):
        lengths[i] = abs(_position(cells, corners[i]) - _position(cells, corners[(i + 1) % count]))
        levels[i] = math.inf
    level, pinched = math.inf, False
    while count < len(corners):
        longest = 0
        for i in range(count):
            if lengths[i] > lengths[longest]:
                longest = i
        level = max(min(level, lengths[longest]), SHORTEST_DUG)
        if level == SHORTEST_DUG:
            break
        a, b = corners[longest], corners[(longest + 1) % count]
        apex = _apex(cells, a, b)
        for i in range(count):
            pinched |= corners[i] == apex
        if pinched:
            break
        for i in range(count, longest + 1, -1):
            corners[i], lengths[i], levels[i] = corners[i - 1], lengths[i - 1], levels[i - 1]
        corners[longest + 1], levels[longest + 1] = apex, level
        lengths[longest] = abs(_position(cells, apex) - _position(cells, a))
        lengths[longest + 1] = abs(_position(cells, apex) - _position(cells, b))
        count += 1
    kept = 0
    for i in range(count):
        if levels[i] >= SLACK * level:
            ring[kept] = _position(cells, corners[i])
            kept += 1
    return kept


@kernel
def _apex(cells: Points, a: int, b: int) -> int:
    """The Delaunay triangle's third corner, left of a to b: it sees them at the widest angle."""
    start, end = _position(cells, a), _position(cells, b)
    best, least, centre, radius = a, math.inf, start, math.inf
    for step in (1, -1):
        cell = a // 8
        while 0 <= cell < len(cells) and step * (cells[cell].real - centre.real) < radius:
            if _dot(cells[cell] - centre, cells[cell] - centre) < radius * radius:
                for corner in range(8 * cell, 8 * cell + 8):
                    position = _position(cells, corner)
                    dot = _dot(start - position, end - position)
                    cross = _cross(start - position, end - position)
                    if cross > 0 and dot < least * cross:
                        best, least = corner, dot / cross
                        centre = (start + end + (end - start) * complex(0, least)) * 0.5
                        radius = math.sqrt(_dot(start - centre, start - centre)) + 1
            cell += step
    return best


@kernel
def _position(cells: Points, corner: int) -> complex:
    return cells[corner >> 3] + _CORNERS[corner & 4095]


@kernel
def _dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@kernel
def _cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real
