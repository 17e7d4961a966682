"""Reading a GeoDataFrame's rows, as store/source.py reads a table's."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from geopandas.array import GeometryArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from kmeans_pg import progress
from kmeans_pg.compute.shapes.cleaning import attach, clean, transformed
from kmeans_pg.errors import DataError, NotFoundError, suggest
from kmeans_pg.records import Floats, Shapes, Snapshot, Texts, Times, is_finite
from kmeans_pg.spec import Spec

UNLISTED_SRID = 999_999  # Stands for a CRS that has no EPSG code.

_TIMES = "date", "datetime", "datetime64"
_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal", "boolean"  # As pandas infers.


def read(frame: GeoDataFrame, spec: Spec) -> tuple[Snapshot, Texts, float | None]:
    """The usable rows, the ids of all rows, and the length of the space's unit in metres."""
    shapes = _column(frame, spec.geometry or frame.active_geometry_name or "geometry")
    if not isinstance(shapes.array, GeometryArray):
        raise DataError(f'Column "{shapes.name}" of {spec.source} holds no geometries.')
    crs, geometries = shapes.array.crs, np.asarray(shapes)
    crs = None if crs and crs.is_engineering else crs  # A local plane, which a load calls SRID 0.
    srid = (crs.to_epsg() or UNLISTED_SRID) if crs else 0
    geodesic = spec.in_space_of(srid).space == "geodesic"
    target = CRS(4326) if geodesic else crs
    to_target = partial(_transformed, source=crs, target=target)
    _say_if_height_varies(geometries)
    locations = shapely.bounds(geometries)[:, :2]
    is_finite_stored, is_shape = (
        is_finite(locations).all(axis=1),
        shapely.get_type_id(geometries) > 0,
    )
    locations = to_target(locations)
    moved = np.empty(len(frame), object)
    moved[is_shape] = transformed(geometries[is_shape], to_target)
    locations[is_shape] = _centroids(moved[is_shape], geodesic)
    faults = {
        "no geometry": shapely.is_missing(geometries),
        "empty geometry": shapely.is_empty(geometries),
        "coordinates are not finite": ~is_finite_stored,
        "coordinates cannot be transformed": ~is_finite(locations).all(axis=1),
    }
    systems = [CRS(4326), crs] if crs else [target] * geodesic
    origins = {_origin(one, target) for one in systems}
    features = [_numbers(frame, name) for name in spec.features]
    rows = Snapshot(
        ids=_ids(frame, spec),
        locations=locations,
        srid=4326 if geodesic and crs else srid,
        weights=_numbers(frame, spec.weight) if spec.weight else None,
        features=np.column_stack(features) if features else None,
        times=_times(frame, spec.time) if spec.time else None,
        shapes=clean(moved, shapely.is_valid(moved), geodesic) if is_shape.any() else None,
        columns={name: _texts(_column(frame, name)) for name in spec.texts},
        described={name: _described(frame, name) for name in spec.describe},
    )
    rows = replace(rows, origins=tuple(sorted(o for o in origins if np.isfinite(o).all())))
    unit = crs.axis_info[0].unit_conversion_factor if crs and crs.is_projected else None
    return attach(rows.usable(spec, faults), geodesic), rows.ids, 1.0 if geodesic else unit


def _say_if_height_varies(geometries: Shapes) -> None:
    heights = shapely.get_coordinates(geometries[shapely.has_z(geometries)], include_z=True)[:, 2]
    if (heights := heights[np.isfinite(heights)]).size and np.ptp(heights):
        progress.note(
            "The geometries have Z values, which are ignored. To use them, add a column, "
            'such as with frame.assign(z=frame.geometry.z), and pass features="z".'
        )


def _origin(system: CRS | None, target: CRS | None) -> tuple[float, float]:
    """Where (0 0) comes to. NaN if there is no way from that system."""
    try:
        x, y = _transformed(np.zeros((1, 2)), system, target)[0].tolist()
    except DataError:
        return np.nan, np.nan
    return x, y


def _column(frame: GeoDataFrame, name: object) -> pd.Series:
    """A column or a level of the index, by its name as text, and without categories."""
    titles, levels = list(map(str, frame.columns)), list(map(str, frame.index.names))
    if titles.count(name := str(name)) > 1:
        raise DataError(f'The frame has several columns "{name}".', "Rename one.")
    if name in titles:
        values = frame.iloc[:, titles.index(name)]
    elif name in levels:
        values = frame.index.get_level_values(levels.index(name)).to_series()
    else:
        raise NotFoundError(f'Column "{name}" is not in the frame.', suggest(name, titles))
    return values.astype(object) if isinstance(values.dtype, pd.CategoricalDtype) else values


def _ids(frame: GeoDataFrame, spec: Spec) -> Texts:
    """What messages call the rows: their --id, their index, or else their positions."""
    if spec.id:
        names = [spec.id] if spec.id in frame else map(str.strip, spec.id.split(","))
        parts = (_texts(_column(frame, name)) for name in names)
        return reduce(lambda left, right: np.char.add(np.char.add(left, b","), right), parts)
    index = frame.index.to_flat_index()
    ids = index.to_numpy().astype("S") if index.dtype.kind in "iu" else _texts(index.to_series())
    return ids if index.is_unique and pd.Index(ids).is_unique else np.arange(len(frame)).astype("S")


def _texts(values: pd.Series) -> Texts:
    if values.dtype == object:  # Such as lists, which have no hash.
        values = values.map(str, na_action="ignore")
    codes, unique = pd.factorize(values)  # A missing value is -1, so it gets the last entry.
    return np.array([*(str(value).encode() for value in unique), b""])[codes]


def _described(frame: GeoDataFrame, name: str) -> Floats | Times | Texts:
    values = _column(frame, name)
    if isinstance(values.array, GeometryArray):
        raise DataError(f'Column "{name}" of the frame holds geometries, which have no profile.')
    if (kind := pd.api.types.infer_dtype(values)) == "boolean":
        return np.strings.lower(_texts(values))
    if kind not in _NUMBERS + _TIMES or isinstance(frame.dtypes.get(name), pd.CategoricalDtype):
        return _texts(values)
    return _numbers(frame, name) if kind in _NUMBERS else _times(frame, name)


def _numbers(frame: GeoDataFrame, name: str) -> Floats:
    values = _column(frame, name).infer_objects()
    if pd.api.types.infer_dtype(values) not in _NUMBERS:
        raise DataError(
            f'Column "{name}" of the frame holds {values.dtype}, not numbers.',
            "Convert it, such as with pandas.to_numeric.",
        )
    return values.to_numpy(np.float64, na_value=np.nan)


def _times(frame: GeoDataFrame, name: str) -> Times:
    values = _column(frame, name)
    if pd.api.types.infer_dtype(values) not in _TIMES:
        raise DataError(
            f'Column "{name}" of the frame holds {values.dtype}, not times.',
            "Convert it, such as with pandas.to_datetime.",
        )
    return pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy("M8[us]").view(np.int64)


def _centroids(shapes: Shapes, on_globe: bool) -> Floats:
    west, south, east, north = shapely.bounds(shapes).T
    found = _repaired_centroids(shapes)
    for i in np.flatnonzero(on_globe & (east - west > 180) & (east - west <= 360)):
        # It may only seem wide, because it crosses the antimeridian or lies around a pole.
        shifted = shapely.transform(shapes[i], lambda xy: xy + (xy[:, :1] < 0) * (360.0, 0.0))
        if 0 < np.ptp(shifted.bounds[::2]) < min(east[i] - west[i], 270) and not _has_wide_edge(
            shapes[i]
        ):
            found[i] = _repaired_centroids(np.array([shifted]))[0]
        elif east[i] - west[i] > 270 and south[i] * north[i] > 0:
            polar = CRS(proj="laea", lat_0=np.sign(north[i]) * 90, datum="WGS84")
            whole = shapely.segmentize(shapes[i], 1) if east[i] - west[i] > 359.9 else shapes[i]
            flat = shapely.transform(whole, partial(_transformed, source=CRS(4326), target=polar))
            found[i] = _transformed(_repaired_centroids(np.array([flat])), polar, CRS(4326))[0]
    return found


def _has_wide_edge(shape: shapely.Geometry) -> bool:
    """A box may well be wider than half the world. A line takes the short way."""
    edges = np.abs(np.diff(shapely.get_coordinates(shapely.get_parts(shape)[0])[:, 0]))
    return bool(shapely.get_dimensions(shape) == 2 and ((edges > 180) & (edges < 270)).any())


def _repaired_centroids(shapes: Shapes) -> Floats:
    shapes, invalid = shapes.copy(), ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure")
    return shapely.bounds(shapely.centroid(shapes))[:, :2]


def _transformed(xy: Floats, source: CRS | None, target: CRS | None) -> Floats:
    if source is None or source == target:
        return xy
    try:
        transform = Transformer.from_crs(source, target, always_xy=True).transform
    except ProjError:
        raise DataError(
            f'"{source.name}" cannot be transformed to longitude and latitude on the Earth.',
            'Pass space="planar".',
        ) from None
    return np.column_stack(transform(*xy.T))
