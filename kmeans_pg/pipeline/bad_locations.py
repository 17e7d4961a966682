"""Finding locations that are mistakes. Only the other rows can tell."""

import numpy as np

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.validation import check_degrees
from kmeans_pg.records import Flags, Floats, Snapshot

OUT_OF_RANGE = "longitude or latitude is out of range"
FAILED_GEOCODE = "at (0 0), probably a failed geocode"  # sql/50_predict.sql has the same words.

_RARE = 0.05  # The greatest share of rows that are taken as mistakes of their own.
_POLAR = 80  # Few rows truly lie beyond this latitude.
_NEIGHBOURS = 8
_ISOLATED = 3  # Times as far from its neighbours as they are from theirs.


def out_of_range(rows: Snapshot) -> Flags:
    """The few rows that are not a longitude and a latitude. A table that is wrong is refused."""
    x, y = np.abs(rows.locations[:, 0]), np.abs(rows.locations[:, 1])
    bad: Flags = (x > 360) | (y > 90)
    if n_bad := np.count_nonzero(bad):
        common = n_bad > max(1, _RARE * len(rows)) or 2 * n_bad >= len(rows)
        # Longitudes that are read as latitudes run up to 90 and on past it.
        swapped = x.max() <= 90 and y.max() <= 360 and (y[~bad] > _POLAR).any()
        if common or swapped:
            check_degrees(rows.locations, rows.ids)
    return bad


def at(locations: Floats, spot: tuple[float, float]) -> Flags:
    """The rows at a spot, to within what a transformation and its inverse may lose."""
    found: Flags = np.abs(locations[:, 0] - spot[0]) < 1e-6
    found[found] = np.abs(locations[found, 1] - spot[1]) < 1e-6
    return found


def failed_geocodes(rows: Snapshot, geodesic: bool) -> Flags:
    """The rows at (0 0), unless the others lie next to that spot or all around it.

    Rows all around it explain no more rows there than other locations have.
    """
    spots = [(spot, at(rows.locations, spot)) for spot in rows.origins]
    failed = np.zeros(len(rows), bool)
    if not any(there.any() for _, there in spots):
        return failed
    others = rows.locations[~np.any([there for _, there in spots], axis=0)]
    unique, counts = np.unique(others[:, 0] + 1j * others[:, 1], return_counts=True)
    if len(unique) < 2:  # Too few to say what is far.
        return failed
    for spot, there in spots:
        if there.any():
            offsets = _offsets(np.column_stack([unique.real, unique.imag]), spot, geodesic)
            is_pile = bool(np.count_nonzero(there) > np.quantile(counts, 0.95))
            if _is_isolated(offsets, is_pile) and (is_pile or not _is_surrounded(offsets)):
                failed |= there
    return failed


def _offsets(locations: Floats, spot: tuple[float, float], geodesic: bool) -> Floats:
    """Each location as seen from the spot: east and north, and on the globe also up."""
    if not geodesic:
        return locations - spot
    longitude, latitude = np.radians(spot)
    east = [-np.sin(longitude), np.cos(longitude), 0]
    up = [*np.cos(latitude) * np.array([np.cos(longitude), np.sin(longitude)]), np.sin(latitude)]
    axes = np.array([east, np.cross(up, east), up])
    offsets: Floats = (globe.to_xyz(locations) - globe.to_xyz(np.array([spot]))) @ axes.T
    return offsets


def _is_isolated(offsets: Floats, is_pile: bool) -> bool:
    """Compares with its neighbours' k-distances, as the local outlier factor does.

    One near location is enough for an ordinary spot. For a pile it may be another mistake.
    """
    k = min(_NEIGHBOURS, len(offsets) // 2)
    distances = np.linalg.norm(offsets, axis=1)
    nearest = np.argpartition(distances, k - 1)[:k]
    theirs = [np.partition(np.linalg.norm(offsets - offsets[i], axis=1), k)[k] for i in nearest]
    own = distances[nearest].max() if is_pile else distances.min()
    return bool(own > _ISOLATED * np.median(theirs))


def _is_surrounded(offsets: Floats) -> bool:
    """Whether there are locations on both sides of every line through the spot."""
    bearings = np.sort(np.arctan2(offsets[:, 1], offsets[:, 0]))
    return bool(np.diff(bearings, append=bearings[0] + 2 * np.pi).max() < np.pi)
