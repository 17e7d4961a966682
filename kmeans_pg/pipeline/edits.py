"""Which rows were moved or edited by enough to matter. Storage compares them exactly instead."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.records import Flags, Snapshot

# The least move that counts: on the globe, and on a plane as a share of the rows' extent.
_METRES, _DEGREES, _OF_EXTENT = 0.01, 1e-7, 1e-7
_OF_VALUE = 1e-9  # A sum in a view may differ in its last digits from one reading to the next.
_FIELDS = {"label": "labels", "weight": "weights", "features": "features", "time": "times"}


class Edits(NamedTuple):
    """A flag for each row. A row that was added has neither."""

    moved: Flags
    edited: Flags
    least_move: float  # In metres, or the plane's unit.

    @classmethod
    def none(cls, n_rows: int, least_move: float = 0.0) -> "Edits":
        return cls(np.zeros(n_rows, bool), np.zeros(n_rows, bool), least_move)


def find_edits(
    rows: Snapshot,
    before: Snapshot,
    stood: NDArray[np.intp],
    *,
    geodesic: bool,
    new_options: set[str],
    with_shapes: Callable[[], Snapshot],
) -> Edits:
    """Compare each row with the one `before` where it `stood`. -1 leaves a row out.

    What is read by the `new_options` is not compared. `with_shapes` fetches the old shapes.
    """
    found = Edits.none(len(rows), _METRES if geodesic else _least_move(before))
    which = np.flatnonzero(stood >= 0)
    now, then = rows.take(which), before.take(stood[which])
    for option, field in _FIELDS.items():
        if option not in new_options:
            found.edited[which] |= _differ(getattr(now, field), getattr(then, field))
    if rows.srid != before.srid:
        found.moved[which] = "space" not in new_options
    elif len(which):
        place = FeatureTransform(geodesic).embed
        steps = np.linalg.norm(place(now.locations) - place(then.locations), axis=1)
        found.moved[which] = steps > found.least_move
        which = which[~found.moved[which] & _differ(now.shape_hashes, then.shape_hashes)]
        if len(which):
            pair = rows.take(which), with_shapes().take(stood[which])
            tolerance = _DEGREES if geodesic else found.least_move
            found.edited[which] |= _reshaped(*pair, geodesic, tolerance)
    return found


def _least_move(rows: Snapshot) -> float:
    """The extent is that of the middle rows, so that a stray one hides no move."""
    sample = rows.locations[:: 1 + len(rows) // 50_000]
    low, high = np.percentile(sample, [5, 95], axis=0, method="nearest")
    return _OF_EXTENT * float((high - low).max())


def _differ(now: np.ndarray | None, then: np.ndarray | None) -> Flags | bool:
    if now is None or then is None:
        return now is not then
    same = np.isclose(now, then, _OF_VALUE, 0) if now.dtype.kind == "f" else now == then
    return np.asarray(~same.all(axis=tuple(range(1, same.ndim))))


def _reshaped(now: Snapshot, then: Snapshot, geodesic: bool, tolerance: float) -> Flags:
    import shapely  # Points do not wait for it.

    from kmeans_pg.compute.shapes.cleaning import shapes_of

    one, other = shapes_of(now, geodesic), shapes_of(then, geodesic)
    differ: Flags = ~shapely.equals_exact(one, other, tolerance)
    # Only now, as rounding can change the vertex at which a normalised ring starts.
    one, other = shapely.normalize(one[differ]), shapely.normalize(other[differ])
    differ[differ] = ~shapely.equals_exact(one, other, tolerance)
    return differ
