"""Telling rows apart, and putting them in an order that depends on nothing but their content."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.coordinates.validation import check_weights
from kmeans_pg.compute.index.unique_points import CELL_BITS, MOST_ROWS, ROW_BITS, extent
from kmeans_pg.compute.runtime.compiling import kernel
from kmeans_pg.compute.runtime.threads import in_chunks, in_threads
from kmeans_pg.errors import DataError
from kmeans_pg.pipeline import bad_locations
from kmeans_pg.records import Floats, Ints, Snapshot, Texts
from kmeans_pg.spec import Spec

Hashes = NDArray[np.uint64]
Ranks = NDArray[np.int64]

STORED_FIELDS = "locations", "labels", "weights", "features", "times", "shape_hashes"  # And ids.
_DEPTH = CELL_BITS // 2  # How often the curve halves each axis.


def arrange(rows: Snapshot, spec: Spec) -> Snapshot:
    """Check the rows, and sort them along a Hilbert curve, to store near rows together."""
    geodesic = spec.space == "geodesic"
    if geodesic:
        rows = rows.without({bad_locations.OUT_OF_RANGE: bad_locations.out_of_range(rows)})
        rows = replace(rows, srid=4326, locations=_wrapped(rows.locations))
    rows = rows.without(
        {bad_locations.FAILED_GEOCODE: bad_locations.failed_geocodes(rows, geodesic)}
    )
    keys = check_unique(rows.all_ids, spec)[: len(rows)]
    if rows.weights is not None and rows.weights.min() < 0:
        raise DataError(
            f'Row {rows.ids[rows.weights.argmin()].decode()} has a negative "{spec.weight}".',
            "Weights must not be negative. Leave such rows out with --where.",
        )
    check_weights(rows.weights, len(rows))
    return rows.take(_order(rows.locations, keys))


def check_unique(ids: Texts, spec: Spec) -> Hashes:
    """Refuse an id that two rows have. Returns a hash of each."""
    keys = _keys(ids)
    ordered = np.sort(keys)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if not shared.size:
        return keys
    values, counts = np.unique(ids[np.isin(keys, shared[:100])], return_counts=True)
    if counts.max() > 1:
        raise DataError(
            f'Column "{spec.id}" of {spec.source} is not unique: '
            f'{counts.max():,} rows have "{values[counts.argmax()].decode()}".',
            "Name a unique column, or several with commas between, with --id.",
        )
    return keys


def digest(rows: Snapshot) -> str:
    """A hash of all that is in arranged rows."""
    arrays = _content(rows)
    layout = {name: (values.dtype.str, values.shape) for name, values in arrays.items()}
    total = hashlib.sha256(json.dumps([layout, rows.srid, rows.skipped]).encode())
    for values in arrays.values():
        total.update(np.ascontiguousarray(values).view(np.uint8).data)
    return total.hexdigest()


def unordered_digest(rows: Snapshot) -> str:
    """A hash of all that is in the rows, whatever their order: far quicker than arranging them."""
    arrays = _content(rows)
    hashes = np.zeros(len(rows), np.uint64)
    for values in arrays.values():
        if values.dtype.kind == "S":
            values = values.astype(f"S{-(-values.itemsize // 8) * 8}", copy=False)
        _mix(hashes, np.ascontiguousarray(values).view(np.uint64).reshape(len(rows), -1))
    summary = [list(arrays), len(rows), int(hashes.sum()), rows.srid, rows.skipped]
    return hashlib.sha256(json.dumps(summary).encode()).hexdigest()


def _content(rows: Snapshot) -> dict[str, NDArray[Any]]:
    """Every array. Shapes count by their hashes."""
    arrays = {name: value for name, value in vars(rows).items() if isinstance(value, np.ndarray)}
    arrays.pop("shapes", None)
    arrays |= {f"described:{name}": values for name, values in rows.described.items()}
    return arrays | {f"column:{name}": values for name, values in rows.columns.items()}


@kernel
def _mix(hashes: Hashes, words: Hashes) -> None:
    """Add each row's words to its hash, with the finaliser of SplitMix64."""
    for i in range(len(hashes)):
        mixed = hashes[i]
        for word in words[i]:
            mixed = (mixed ^ word) + np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            mixed ^= mixed >> np.uint64(31)
        hashes[i] = mixed


def positions(ids: Texts, among: Texts) -> NDArray[np.intp]:
    """Where each id stands among the others, or -1."""
    (keys, order), (other_keys, other_order) = in_threads(_sorted_keys, (ids, among))
    found = np.empty(len(ids), np.intp)

    def match(part: slice) -> NDArray[np.intp]:
        return other_order.take(other_keys.searchsorted(keys[part]), mode="clip")

    found[order] = in_chunks(match, len(ids))
    return in_chunks(lambda p: np.where(among[found[p]] == ids[p], found[p], -1), len(ids))


def _sorted_keys(ids: Texts) -> tuple[Hashes, NDArray[np.intp]]:
    order = np.argsort(keys := _keys(ids))
    return keys[order], order


def unchanged(rows: Snapshot, before: Snapshot, stood: NDArray[np.intp]) -> NDArray[np.intp]:
    """`stood`, the position of each row's id among those `before`, but -1 where it has changed."""
    same = (stood >= 0) & (rows.srid == before.srid)
    for name in STORED_FIELDS:
        now, then = getattr(rows, name), getattr(before, name)
        if np.shape(now)[1:] != np.shape(then)[1:] or (now is None) != (then is None):
            same[:] = False
        elif now is not None:
            then = then.take(stood, axis=0)
            if now.dtype.kind == "f":  # By their bits, as 0.0 equals -0.0.
                now, then = now.view(np.int64), then.view(np.int64)
            for column in (now == then).reshape(len(rows), -1).T:
                same &= column
    return np.where(same, stood, -1)


def grouped(values: Texts | NDArray[np.str_]) -> dict[str, NDArray[np.intp]]:
    """The rows that have each value."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    parts = np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
    firsts = ((values[rows[0]], rows) for rows in parts if len(rows))
    return {name.decode() if isinstance(name, bytes) else str(name): rows for name, rows in firsts}


def _wrapped(degrees: Floats) -> Floats:
    outside = np.abs(degrees[:, 0]) > 180
    if outside.any():
        degrees = degrees.copy()
        degrees[outside, 0] -= np.copysign(360, degrees[outside, 0])
    return degrees


def _keys(ids: Texts) -> Hashes:
    """A 64-bit hash of each text, whatever the width of the array that holds it."""
    return in_chunks(lambda part: _hashes(ids[part]), len(ids))


def _hashes(ids: Texts) -> Hashes:
    words = -(-ids.itemsize // 8)
    columns = ids.astype(f"S{8 * words}").view("<u8").reshape(len(ids), words)
    keys = np.zeros(len(ids), np.uint64)
    for position in range(words):
        mixed = columns[:, position] * np.uint64(0x9E3779B97F4A7C15 + 2 * position)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed ^= mixed >> np.uint64(31)
            mixed *= np.uint64(multiplier)
        keys += mixed
    return keys


def _order(xy: Floats, keys: Hashes) -> NDArray[np.intp]:
    """The rows along the curve, and those in one cell by their keys."""
    low, high = extent(xy)
    side = (high - low).max() or 1.0

    def ranks(part: slice) -> Ranks:
        xs, ys = (
            ((xy[part, i] - low[i]) / side * (2**_DEPTH - 1)).astype(np.int32) for i in (0, 1)
        )
        cells = np.zeros(len(xs), np.int64)
        _hilbert(xs, ys, cells)
        return cells << ROW_BITS | np.arange(*part.indices(len(keys)))

    # With row numbers in their low bits, sorting the ranks takes a third of argsort's time.
    ordered = in_chunks(ranks, len(keys))
    ordered.sort()
    order, cells = ordered & MOST_ROWS - 1, ordered >> ROW_BITS
    follows = cells[1:] == cells[:-1]
    tied = np.flatnonzero(np.append(follows, False) | np.append(False, follows))
    order[tied] = order[tied[np.lexsort((keys[order[tied]], cells[tied]))]]
    return order


@kernel
def _hilbert(xs: Ints, ys: Ints, along: Ranks) -> None:
    """How far along the Hilbert curve each cell is. Uses up xs and ys."""
    for bit in range(_DEPTH - 1, -1, -1):
        for i in range(len(xs)):  # The inner loop, with no branch, takes several cells at a time.
            x, y = xs[i], ys[i]
            right, upper = x >> bit & 1, y >> bit & 1
            along[i] = along[i] << 2 | (3 * right) ^ upper
            mirror, swap = -(right & ~upper), (x ^ y) & (upper - 1)  # Turns the lower quadrants.
            xs[i], ys[i] = x ^ swap ^ mirror, y ^ swap ^ mirror
