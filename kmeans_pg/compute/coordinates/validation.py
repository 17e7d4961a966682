"""The checks that callers' arrays pass once, on the way in."""

import numpy as np
from numpy.typing import ArrayLike

from kmeans_pg.errors import DataError, OptionError, suggest
from kmeans_pg.records import Floats, Texts

SPACES = ("geodesic", "planar")
LARGEST = 1e100  # Sums of weighted squares of anything smaller stay finite.


def check_points(points: ArrayLike, space: str, what: str = "points") -> Floats:
    """Rows of finite coordinates: (longitude, latitude) on the globe, any width on the plane."""
    if space not in SPACES:
        raise OptionError(f'There is no space "{space}".', suggest(str(space), SPACES))
    rows = _numbers(points, what)
    if rows.ndim == 1 and space == "planar":
        rows = rows[:, None]
    if rows.ndim != 2 or rows.size == 0 or (space == "geodesic" and rows.shape[1] != 2):
        wanted = "(longitude, latitude) rows" if space == "geodesic" else "rows of coordinates"
        raise DataError(f"The {what} must be {wanted}, not an array of shape {rows.shape}.")
    low, high = rows.min(), rows.max()
    if not -LARGEST < low <= high < LARGEST:
        row = np.flatnonzero(~(np.abs(rows) < LARGEST).all(axis=1))[0]
        raise DataError(
            f"Row {row} of the {what} is {rows[row].tolist()}.",
            f"Coordinates must be finite, and smaller than {LARGEST:g}.",
        )
    if space == "geodesic":
        check_degrees(rows)
    return rows


def check_weights(weights: ArrayLike | None, n: int) -> Floats | None:
    """One finite weight of 0 or more for each of n points, not all 0."""
    if weights is None:
        return None
    values = _numbers(weights, "weights")
    if values.shape != (n,):
        raise DataError(f"There are {n:,} points, but the weights have shape {values.shape}.")
    bad = ~((values >= 0) & (values < LARGEST))
    if bad.any():
        raise DataError(
            f"A weight is {values[bad][0]:g}.", "Weights must be finite and not negative."
        )
    if not values.any():
        raise DataError("Every weight is 0.", "At least one point must have weight.")
    return values


def _numbers(values: ArrayLike, what: str) -> Floats:
    try:
        return np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"The {what} are not an array of numbers: {error}.") from None


def check_degrees(rows: Floats, ids: Texts | None = None) -> None:
    """Refuse what cannot be (longitude, latitude), naming the row by its id or its position."""
    # Longitudes up to 360 are common in climate grids, and mean the same places.
    bad = (np.abs(rows[:, 0]) > 360) | (np.abs(rows[:, 1]) > 90)
    if bad.any():
        row = int(bad.argmax())
        longitude, latitude = rows[row]
        swapped = abs(longitude) <= 90 and abs(latitude) <= 360
        raise DataError(
            f"Row {row if ids is None else ids[row].decode()} is at ({longitude:g} {latitude:g}), "
            "which is not a longitude and a latitude.",
            "Are latitude and longitude swapped?"
            if swapped
            else "If the coordinates are projected, give them their SRID or use planar space.",
        )
