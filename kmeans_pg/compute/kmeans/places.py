"""Rows become places: distinct, and in one order along a Z curve, whatever order they came in.

Every later sum runs in this order, which is why shuffling the rows changes no bit of a result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.arrays import Floats
from kmeans_pg.compute.runtime import inline, kernel
from kmeans_pg.errors import DataError

Keys = NDArray[np.int64]
Indices = NDArray[np.uint32]  # Unsigned, so that kernels skip the test for a negative index.

# A key is a cell of the curve with a row number below it, so one integer sort orders the rows.
ROW_BITS = 27
CELL_BITS = 36
MOST_ROWS = 1 << ROW_BITS
DIGIT_BITS = 9
DIGIT = (1 << DIGIT_BITS) - 1


class Places(NamedTuple):
    points: Floats  # (m, d)
    weights: Floats  # (m,)
    cells: Keys  # (m,), ascending
    rows: Indices  # (n,): place i stands for rows[starts[i]:starts[i + 1]]
    starts: Indices  # (m + 1,)


def gather(points: Floats, weights: Floats | None) -> Places:
    """Order points (n, d) and merge the equal ones, in O(n log n)."""
    n = len(points)
    if n > MOST_ROWS:
        raise DataError(f"There are {n:,} points, and the limit is {MOST_ROWS:,}.")
    keys = np.empty(n, np.int64)
    _find_keys(points, *_curve(points), keys)
    keys.sort()
    places = Places(
        np.empty_like(points), np.empty(n), keys, np.empty(n, np.uint32), np.empty(n + 1, np.uint32)
    )
    m = _merge(points, np.empty(0) if weights is None else weights, places)
    return Places(
        places.points[:m], places.weights[:m], keys[:m], places.rows, places.starts[: m + 1]
    )


def _curve(points: Floats) -> tuple[Floats, Floats, Keys]:
    """Halve the bounding box across its longest side, once for each bit of a cell.

    Returns its low corner, the cells in a unit of each axis, and tables (d, 4, 512) that
    spread each digit of a position along an axis over that axis's bits of the key.
    """
    low, high = _extent(points)
    sides = np.where(high - low > 1e-200, high - low, 0)
    halved = sides[:, None] / 2.0 ** np.arange(CELL_BITS)
    cuts = np.argsort(-halved, axis=None, kind="stable")[:CELL_BITS] // CELL_BITS
    bits = np.zeros((len(sides), CELL_BITS), np.int64)
    for axis in set(cuts.tolist()):
        own = np.flatnonzero(cuts[::-1] == axis)
        bits[axis, : len(own)] = 1 << (own + ROW_BITS)
    digits = np.arange(DIGIT + 1) >> np.arange(DIGIT_BITS)[:, None] & 1
    tables = bits.reshape(len(sides), -1, DIGIT_BITS) @ digits
    cells = 2.0 ** np.count_nonzero(bits, axis=1) - 0.5
    return low, cells / np.where(sides > 0, sides, np.inf), tables


def _extent(points: Floats) -> tuple[Floats, Floats]:
    # NumPy reduces long rows ten times as fast as short ones, so fold 256 rows into one.
    whole, width = len(points) // 256 * 256, points.shape[1]
    if whole:
        folded = points[:whole].reshape(-1, 256 * width)
        ends = [folded.min(axis=0), folded.max(axis=0), points[whole:]]
        points = np.concatenate(ends, axis=None).reshape(-1, width)
    return points.min(axis=0), points.max(axis=0)


@kernel
def _find_keys(points: Floats, low: Floats, scale: Floats, tables: Keys, keys: Keys) -> None:
    for row in range(len(points)):
        key = row
        for axis in range(points.shape[1]):
            position = int((points[row, axis] - low[axis]) * scale[axis])
            for digit in range(CELL_BITS // DIGIT_BITS):
                key |= tables[axis, digit, position >> digit * DIGIT_BITS & DIGIT]
        keys[row] = key


@kernel
def _merge(points: Floats, weights: Floats, places: Places) -> int:
    """Fill `places`, whose cells hold the sorted keys at first. Returns how many there are."""
    merged, masses, cells, rows, starts = places
    n, width = points.shape
    for i in range(n):
        rows[i] = cells[i] & MOST_ROWS - 1
        cells[i] >>= ROW_BITS
        masses[i] = weights[rows[i]] if len(weights) else 1.0
        for axis in range(width):
            merged[i, axis] = points[rows[i], axis] + 0.0  # Adding 0 turns -0 into 0.
    start = 0
    for end in range(1, n + 1):
        if end == n or cells[end] != cells[start]:
            if end - start > 1:
                _sort_cell(merged, masses, rows, start, end)
            start = end
    m = 0
    for i in range(n):
        same = m > 0 and cells[i] == cells[m - 1]
        if same:
            for axis in range(width):
                same &= merged[i, axis] == merged[m - 1, axis]
        if same:
            masses[m - 1] += masses[i]
            continue
        for axis in range(width):
            merged[m, axis] = merged[i, axis]
        masses[m], cells[m], starts[m] = masses[i], cells[i], i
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
