"""The unique points of the rows, sorted along a Z-order curve, whatever the order of the rows.

Every later sum runs in this order, which is why shuffling the rows changes no bit of a result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.runtime.compiling import inline, kernel
from kmeans_pg.compute.runtime.threads import in_threads
from kmeans_pg.errors import DataError
from kmeans_pg.records import Floats

Keys = NDArray[np.int64]
Indices = NDArray[np.uint32]  # Unsigned, so that kernels skip the test for a negative index.
Axes = tuple[int, ...]

# A key is a cell of the curve with a row number below it, so one integer sort orders the rows.
ROW_BITS = 27
CELL_BITS = 36
MOST_ROWS = 1 << ROW_BITS
LEAF_SIZE = 24  # Points in a leaf of the tree. So few rows need no curve, and share one cell.
MOST_IN_CELL = 1024  # Unique points in one cell.
DIGIT_BITS = 9
DIGIT = (1 << DIGIT_BITS) - 1
_BITS_OF_DIGITS = np.arange(DIGIT + 1) >> np.arange(DIGIT_BITS)[:, None] & 1


class UniquePoints(NamedTuple):
    points: Floats  # (m, d)
    weights: Floats  # (m,)
    cells: Keys  # (m,), ascending
    rows: Indices  # (n,): point i stands for rows[starts[i]:starts[i + 1]]
    starts: Indices  # (m + 1,)


def unrolled(points: Floats) -> Axes:
    """A tuple's length is part of its type, so a kernel that is given one unrolls its loops.

    Each length is compiled apart, which takes seconds. That pays for the plane and the globe, and
    otherwise only for many points.
    """
    n, width = points.shape
    return (0,) * width if width in (2, 3) or (3 < width <= 16 and n >= 2000) else ()


def merge_duplicates(points: Floats, weights: Floats | None) -> UniquePoints:
    """Order points (n, d) and merge the equal ones, in O(n log n)."""
    n = len(points)
    if n > MOST_ROWS:
        raise DataError(f"There are {n:,} points, and the limit is {MOST_ROWS:,}.")
    axes = unrolled(points)
    low, scale, tables = _curve(points)
    parts = 1 if n < 50_000 else 2 + n // 500_000
    spans = [(n * part // parts, n * (part + 1) // parts) for part in range(parts)]
    keys = np.empty(n, np.int64)
    in_threads(lambda span: _find_keys(points, *span, low, scale, tables, axes, keys), spans)
    keys.sort()
    unique = UniquePoints(
        np.empty_like(points), np.empty(n), keys, np.empty(n, np.uint32), np.empty(n + 1, np.uint32)
    )
    given = np.empty(0) if weights is None else weights
    in_threads(lambda span: _fetch(points, given, *span, axes, unique), spans)
    m = _merge(unique, axes)
    unique = UniquePoints(
        unique.points[:m], unique.weights[:m], keys[:m], unique.rows, unique.starts[: m + 1]
    )
    if m <= MOST_IN_CELL:
        return unique
    cells = unique.cells
    crowded = np.unique(cells[MOST_IN_CELL:][cells[MOST_IN_CELL:] == cells[:-MOST_IN_CELL]])
    for start, end in zip(
        cells.searchsorted(crowded), cells.searchsorted(crowded, "right"), strict=True
    ):
        if end - start < m:
            _subdivide(unique, start, end)
    return unique


def _subdivide(unique: UniquePoints, start: int, end: int) -> None:
    """Give a crowded cell a curve of its own. One outlier can squeeze all others into one."""
    points, weights, cells, rows, starts = unique
    inner = merge_duplicates(points[start:end], weights[start:end])
    points[start:end], weights[start:end] = inner.points, inner.weights
    cells[start:end] |= inner.cells >> CELL_BITS
    old = starts[start : end + 1].astype(np.intp)
    counts = np.diff(old)[inner.rows]
    starts[start + 1 : end + 1] = old[0] + counts.cumsum()
    moves = np.repeat(old[inner.rows] - starts[start:end], counts)
    rows[old[0] : old[-1]] = rows[np.arange(old[0], old[-1]) + moves]


def _curve(points: Floats) -> tuple[Floats, Floats, Keys]:
    """Halve the bounding box across its longest side, once for each bit of a cell.

    Returns its low corner, the cells in a unit of each axis, and tables (d, digits, 512) that
    spread each digit of a position along an axis over that axis's bits of the key.
    """
    if len(points) <= LEAF_SIZE:  # With no digits, the corner and the scale are never read.
        return points[0], points[0], np.empty((points.shape[1], 0, DIGIT + 1), np.int64)
    low, high = extent(points)
    sides = np.where(high - low > 1e-200, high - low, 0)
    halved = sides[:, None] / 2.0 ** np.arange(CELL_BITS)
    cuts = np.argsort(-halved, axis=None, kind="stable")[:CELL_BITS] // CELL_BITS
    bits = np.zeros((len(sides), CELL_BITS), np.int64)
    for axis in set(cuts.tolist()):
        own = np.flatnonzero(cuts[::-1] == axis)
        bits[axis, : len(own)] = 1 << (own + ROW_BITS)
    depths = np.count_nonzero(bits, axis=1)
    digits = bits.reshape(len(sides), -1, DIGIT_BITS)[:, : -(-depths.max() // DIGIT_BITS)]
    cells = 2.0**depths - 0.5
    return low, cells / np.where(sides > 0, sides, np.inf), digits @ _BITS_OF_DIGITS


def extent(points: Floats) -> tuple[Floats, Floats]:
    """The low and high corners of the box round points (n, d)."""
    # NumPy reduces long rows ten times as fast as short ones, so fold 256 rows into one.
    whole, width = len(points) // 256 * 256, points.shape[1]
    if whole:
        folded = points[:whole].reshape(-1, 256 * width)
        ends = [folded.min(axis=0), folded.max(axis=0), points[whole:]]
        points = np.concatenate(ends, axis=None).reshape(-1, width)
    return points.min(axis=0), points.max(axis=0)


@kernel
def _find_keys(
    points: Floats,
    start: int,
    end: int,
    low: Floats,
    scale: Floats,
    tables: Keys,
    axes: Axes,
    keys: Keys,
) -> None:
    for row in range(max(start, 0), end):
        keys[row] = row
    for digit in range(tables.shape[1]):
        for row in range(max(start, 0), end):
            key = keys[row]
            for axis in range(len(axes) or points.shape[1]):
                position = int((points[row, axis] - low[axis]) * scale[axis])
                key |= tables[axis, digit, position >> digit * DIGIT_BITS & DIGIT]
            keys[row] = key


@kernel
def _fetch(
    points: Floats, weights: Floats, start: int, end: int, axes: Axes, unique: UniquePoints
) -> None:
    """Copy in the rows that the sorted keys name, and leave only the cell of each key."""
    fetched, fetched_weights, cells, rows, _ = unique
    for i in range(max(start, 0), end):
        row = cells[i] & MOST_ROWS - 1
        rows[i], cells[i] = row, cells[i] - row
        fetched_weights[i] = weights[row] if len(weights) else 1.0
        for axis in range(len(axes) or points.shape[1]):
            fetched[i, axis] = points[row, axis] + 0.0  # Adding 0 turns -0 into 0.


@kernel
def _merge(unique: UniquePoints, axes: Axes) -> int:
    """Order the rows within each cell, and merge equal ones. Returns how many points are left."""
    points, weights, cells, rows, starts = unique
    n, width = len(points), len(axes) or points.shape[1]
    m = end = 0
    for i in range(n):
        same = i < end
        if same:
            for axis in range(width):
                same &= points[i, axis] == points[m - 1, axis]
        else:
            end = i + 1
            while end < n and cells[end] == cells[i]:
                end += 1
            if end > i + 1:
                _sort_cell(points, weights, rows, i, end)
        if same:
            weights[m - 1] += weights[i]
            continue
        if m < i:
            weights[m], cells[m] = weights[i], cells[i]
            for axis in range(width):
                points[m, axis] = points[i, axis]
        starts[m] = i
        m += 1
    starts[m] = n
    return m


@inline
def _sort_cell(points: Floats, weights: Floats, rows: Indices, start: int, end: int) -> None:
    """Shell's sort by coordinates, then weight. Most cells hold two or three rows."""
    gap = end - start
    while gap > 1:
        gap = max(1, gap * 5 // 11 - 1) | 1
        for i in range(start + gap, end):
            while i - gap >= start and _precedes(points, weights, i, i - gap):
                j = i - gap
                for axis in range(points.shape[1]):
                    points[i, axis], points[j, axis] = points[j, axis], points[i, axis]
                weights[i], weights[j] = weights[j], weights[i]
                rows[i], rows[j] = rows[j], rows[i]
                i = j


@inline
def _precedes(points: Floats, weights: Floats, i: int, j: int) -> bool:
    for axis in range(points.shape[1]):
        if points[i, axis] != points[j, axis]:
            return bool(points[i, axis] < points[j, axis])
    return bool(weights[i] < weights[j])
