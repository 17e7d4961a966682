"""Reading a source's rows."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.sql import SQL, Composable, Identifier
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.input_limits import MAX_POINTS
from kmeans_pg.records import Flags, Floats, Height, Snapshot, Texts, is_finite
from kmeans_pg.spec import Spec
from kmeans_pg.store import packed_fetch, reprojection
from kmeans_pg.store.connection import explain
from kmeans_pg.store.relation import TIME_TYPES, Relation
from kmeans_pg.store.settings import Settings, under
from kmeans_pg.store.user_queries import Ask

_LABEL_LENGTH = 60
_SMALLEST_ROW = 40  # Bytes.
_NO_ID = b"\xff"  # No text is this in UTF-8.
_NOWHERE = -1.234e300  # The x of a NULL geometry. A column for that would slow reading by a sixth.
_UNPLACED = -1.235e300  # The x of a geometry that cannot be transformed.
_SHAPE = -1.236e300  # The x of a line or polygon, until it is placed.

# The filter ends its own line, so that a comment in it ends there too.
_ROWS = SQL("FROM {table} WHERE ({where}\n)")
_COUNT = SQL("SELECT int8send(count(*)) FROM (SELECT {rows} LIMIT {limit}) AS source")
# With nothing to do but pack, parallel workers spend as long on handing over as they save.
_ALONE = SQL("SELECT textsend(set_config('max_parallel_workers_per_gather', '0', true))")
# Geometries come as they are stored, and are transformed afterwards.
_IF_POINT = SQL("CASE WHEN GeometryType({shape}) = 'POINT' THEN {shape} END")
_NO_POINT = SQL("""
    CASE WHEN {shape} IS NULL THEN point({nowhere}, 0)
         WHEN ST_IsEmpty({shape}) THEN point '(NaN,NaN)' ELSE point({is_shape}, 0) END""")
_IS_SHAPE = SQL("GeometryType({0}) <> 'POINT' AND NOT ST_IsEmpty({0})")
_PLAIN = SQL("ST_AsBinary(ST_ForceSFS(ST_Force2D({})))")  # Curves become lines.
_POINT_Z = "ST_Z({})"
_MIDDLE_Z = "(ST_ZMin({0}) + ST_ZMax({0})) / 2"


class Extra(NamedTuple):
    """More to read: fields that come as `Snapshot.columns`, and a condition for the filter."""

    fields: dict[str, packed_fetch.Field]
    condition: Composable


def read(
    connection: Connection,
    ask: Ask,
    relation: Relation,
    spec: Spec,
    settings: Settings,
    srid: int = 0,
    needs_weight: bool = True,
    extra: Extra | None = None,
) -> Snapshot:
    """The usable rows of a resolved spec, in no particular order, and the ids of the others.

    Rows with an SRID are brought to EPSG:4326, or in planar space to `srid` if that is given.
    """
    progress.step(f"Reading {spec.source}")
    try:
        with under(connection, settings):
            found = _fetch(ask, relation, spec, extra or Extra({}, SQL(spec.where or "true")))
        return _snapshot(connection, found, relation, spec, srid, needs_weight)
    except psycopg.errors.ProgramLimitExceeded as error:
        if _holds_points(relation, spec):
            raise
        raise DataError(
            f"The shapes of {spec.source} pass the limit of 1 GB, or 60 million vertices.",
            "Take a part with --where, or cluster a view that has ST_Simplify or ST_Centroid.",
        ) from error
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.InternalError) as error:
        raise _unreadable(error, spec) from error


def _snapshot(
    connection: Connection,
    found: dict[str, NDArray[Any]],
    relation: Relation,
    spec: Spec,
    wanted: int,
    needs_weight: bool,
) -> Snapshot:
    if nameless := np.count_nonzero(found["id"] == _NO_ID):
        raise DataError(
            f'Column "{spec.id}" of {spec.source} is NULL in {nameless:,} rows.',
            "Name a column that every row has with --id, or leave those rows out with --where.",
        )
    if relation.unchecked_text:
        _check_texts(found, spec)
    locations = found["place"]
    x, y = locations.T
    finite, is_shape = is_finite(x) & is_finite(y), x == _SHAPE
    srids = found["srid"] if "srid" in found else np.full(1, _declared_srid(relation, spec))
    stored = np.unique(srids[finite | is_shape] if "srid" in found else srids).astype(int).tolist()
    target = _one_srid(stored, spec, wanted)
    for srid in stored:
        if srid not in (0, target):
            own = finite & (srids == srid)
            rows = slice(None) if own.all() else own
            locations[rows] = reprojection.points(connection, locations[rows], srid, target)
            x[own & ~(is_finite(x) & is_finite(y))] = _UNPLACED
    shapes = None
    if is_shape.any():
        from kmeans_pg.compute.shapes.cleaning import attach  # Points do not wait for shapely.
        from kmeans_pg.store import source_shapes

        spherical = relation.columns[spec.geometry or ""].base == "geography"
        geodesic = spec.in_space_of(target).space == "geodesic"
        shapes = np.empty(len(x), object)
        shapes[is_shape], locations[is_shape] = source_shapes.read(
            connection,
            found.pop("shape"),
            np.broadcast_to(srids, len(x))[is_shape],
            source_shapes.Space(target, geodesic, spherical),
        )
        x[is_shape & np.isnan(x)] = _UNPLACED
        finite |= is_shape & is_finite(x)
    faults = {
        "no geometry": x == _NOWHERE,
        "coordinates cannot be transformed": x == _UNPLACED,
        "empty geometry": np.isnan(x) & np.isnan(y),
        "coordinates are not finite": ~finite,
    }
    features = [found[f"number:{name}"] for name in spec.features]
    snapshot = Snapshot(
        ids=found["id"],
        locations=locations,
        srid=target,
        labels=found.get("label"),
        weights=found[f"number:{spec.weight}"] if spec.weight else None,
        features=np.column_stack(features) if features else None,
        times=found.get("time"),
        shapes=shapes,
        columns={name[5:]: cells for name, cells in found.items() if name.startswith("text:")},
        described={name: found[f"described:{name}"] for name in spec.describe},
        origins=_origins(
            connection, stored, target or (4326 if spec.space == "geodesic" else wanted)
        ),
        height=_height(found["z"], features, relation, spec) if "z" in found else None,
    )
    hint = "Check their SRID." if (x == _UNPLACED).any() else ""
    snapshot = snapshot.usable(spec if needs_weight else replace(spec, weight=None), faults, hint)
    return snapshot if shapes is None else attach(snapshot, geodesic)


def key_of(columns: list[str]) -> Composable:
    """The value whose text is a row's id."""
    key = list(map(Identifier, columns))
    return key[0] if len(key) == 1 else SQL("ROW({})").format(SQL(", ").join(key))


def _fields(relation: Relation, spec: Spec) -> dict[str, packed_fetch.Field]:
    id_ = key_of(relation.key_columns(spec.id))
    raw = relation.unchecked_text
    fields = {"id": packed_fetch.text(id_, f'The key "{spec.id}"', _NO_ID, raw)}
    fields |= _geometry_fields(relation, spec)
    if spec.label:
        length = _LABEL_LENGTH * (4 if raw else 1)  # Unchecked text is cut by the byte.
        label = SQL("left({}::text, {})").format(Identifier(spec.label), length)
        fields["label"] = packed_fetch.text(label, "A label", raw=raw)
    if spec.time:
        zoned = relation.columns[spec.time].base == "timestamptz"
        fields["time"] = packed_fetch.time(Identifier(spec.time), zoned)
    for name in spec.texts:
        column = Identifier(relation.column(name))
        fields[f"text:{name}"] = packed_fetch.text(column, f'Column "{name}"', raw=raw)
    for name in filter(None, (*spec.features, spec.weight)):
        cast = "{}::int" if relation.columns[name].base == "bool" else "{}"
        fields[f"number:{name}"] = packed_fetch.number(SQL(cast).format(Identifier(name)))
    return fields | {f"described:{name}": _described(relation, name) for name in spec.describe}


def _described(relation: Relation, name: str) -> packed_fetch.Field:
    kind, column = relation.columns[name], Identifier(name)
    if kind.is_number:
        return packed_fetch.number(column + SQL("::numeric" if kind.base == "money" else ""))
    if kind.base in TIME_TYPES:
        return packed_fetch.time(column, kind.base == "timestamptz")
    return packed_fetch.text(column, f'Column "{name}"', raw=relation.unchecked_text)


def _geometry_fields(relation: Relation, spec: Spec) -> dict[str, packed_fetch.Field]:
    kind, holds_points = relation.columns[spec.geometry or ""], _holds_points(relation, spec)
    shape = SQL("{}::geometry").format(Identifier(spec.geometry or ""))
    point = shape if holds_points else _IF_POINT.format(shape=shape)
    otherwise = _NO_POINT.format(shape=shape, nowhere=_NOWHERE, is_shape=_SHAPE)
    fields = {"place": packed_fetch.point(point, otherwise)}
    if not holds_points:
        fields["shape"] = packed_fetch.present_bytes(_PLAIN.format(shape), _IS_SHAPE.format(shape))
    if not _declared_srid(relation, spec):
        fields["srid"] = packed_fetch.number(SQL("ST_SRID({})").format(shape))
    if not re.search(r"\((?!\w+ZM?\b)", kind.spelling):  # Unless its type rules Z out.
        z = SQL(f"CASE WHEN ST_Zmflag({{0}}) > 1 THEN {_MIDDLE_Z} END").format(shape)
        fields["z"] = packed_fetch.present_numbers(z)
    return fields


def _holds_points(relation: Relation, spec: Spec) -> bool:
    return bool(re.search(r"\(PointZ?M?\b", relation.columns[spec.geometry or ""].spelling))


def _declared_srid(relation: Relation, spec: Spec) -> int:
    match = re.search(r",(\d+)\)$", relation.columns[spec.geometry or ""].spelling)
    return int(match[1]) if match else 0


def _fetch(ask: Ask, relation: Relation, spec: Spec, extra: Extra) -> dict[str, NDArray[Any]]:
    fields = _fields(relation, spec) | {f"text:{name}": f for name, f in extra.fields.items()}
    table = Identifier(relation.schema, relation.name)
    rows = _ROWS.format(table=table, where=extra.condition)
    # Counting is quick beside reading, but a plain table's size may make it needless.
    at_most = MAX_POINTS + 1 if relation.bytes is None else relation.bytes // _SMALLEST_ROW
    if at_most > MAX_POINTS:
        at_most = int.from_bytes(ask(_COUNT.format(rows=rows, limit=MAX_POINTS + 1), 1)[0][0])
        _check_size(at_most, spec)
    if _holds_points(relation, spec) and not spec.where:
        ask(_ALONE, 1)
    found = packed_fetch.fetch(ask, fields, rows, at_most)
    _check_size(len(found.get("id", ())), spec)
    return found


def _unreadable(error: psycopg.Error, spec: Spec) -> DataError:
    cause, hint = explain(error)
    if spec.where and not hint:
        hint = "--where takes one SQL condition, with text in single quotes: state = 'TX'."
    if error.sqlstate == "XX000":  # As PostGIS raises them.
        hint = "Check the rows' SRID and coordinates, or leave the bad ones out with --where."
    rows = f"{spec.source} where {spec.where}" if spec.where else spec.source
    return DataError(f"Cannot read {rows}: {cause}", hint)


def _check_size(n: int, spec: Spec) -> None:
    if n > MAX_POINTS:
        raise DataError(
            f"{spec.source} has more than {MAX_POINTS:,} rows to cluster, which is the limit.",
            "Take a part with --where, or cluster a view that merges near points with a --weight.",
        )
    if n == 0 and spec.where:
        raise DataError(f"No row of {spec.source} matches {spec.where}.", "Check --where.")
    if n == 0:
        loadable = spec.source == Spec.source
        hint = "Load stations first with `kmeans-pg load --download`." if loadable else ""
        raise DataError(f"{spec.source} has no rows.", hint)


def _one_srid(stored: list[int], spec: Spec, wanted: int) -> int:
    """The SRID to bring places to, given those in which their rows are stored."""
    if target := wanted if spec.space == "planar" else 4326:
        stored = sorted({srid and target for srid in stored})
    if len(stored) > 1:
        raise DataError(
            f"{spec.source} mixes SRID {stored[0]} with others, so its rows cannot be compared.",
            "Use geodesic space." if stored[0] else "Give every row its SRID with ST_SetSRID.",
        )
    return stored[0] if stored else 0


def _origins(
    connection: Connection, stored: list[int], target: int
) -> tuple[tuple[float, float], ...]:
    """Where (0 0) comes to lie: as longitude and latitude, and in the rows' own systems."""
    if not target:
        return ()
    systems = {4326, *(srid or target for srid in stored)}
    origins = {(0.0, 0.0)} if target in systems else set()
    for srid in systems - {target}:
        [(x, y)] = reprojection.points(connection, np.zeros((1, 2)), srid, target).tolist()
        origins |= {(x, y)} if np.isfinite(x) else set()
    return tuple(sorted(origins))


def _height(z: Floats, features: list[Floats], relation: Relation, spec: Spec) -> Height | None:
    """`z` has the Z of only those rows that have one."""
    z = z[is_finite(z)]
    if not z.size or not np.ptp(z) or any(np.array_equal(z, f[is_finite(f)]) for f in features):
        return None
    column = "z"
    while column in relation.columns:
        column += "_"
    shape = Identifier(spec.geometry or "").as_string() + "::geometry"
    value = (_POINT_Z if _holds_points(relation, spec) else _MIDDLE_Z).format(shape)
    where = f" WHERE {spec.where}" if spec.where else ""
    query = f"SELECT *, {value} AS {column} FROM {spec.source}{where}"
    return Height(float(z.var()), query, column)


def _check_texts(found: dict[str, NDArray[Any]], spec: Spec) -> None:
    """Make labels valid UTF-8. Other text must match the source's, so it is refused if not."""
    for name, column in ({"id": spec.id} | {f"text:{text}": text for text in spec.texts}).items():
        for value in found[name][_is_not_ascii(found[name])].tolist():
            if (shown := value.decode(errors="backslashreplace")).encode() != value:
                raise DataError(
                    f'Column "{column}" of {spec.source} has text that is not UTF-8: "{shown}".',
                    "Cluster a view that converts it, such as with convert_from("
                    "convert(convert_to(COLUMN, 'LATIN1'), 'LATIN1', 'UTF8'), 'UTF8').",
                )
    if "label" in found:
        labels, odd = found["label"], _is_not_ascii(found["label"])
        texts = (label.decode(errors="replace") for label in labels[odd].tolist())
        cut = np.array([text[:_LABEL_LENGTH].encode() for text in texts], np.bytes_)
        found["label"] = labels.astype(f"S{min(labels.itemsize, _LABEL_LENGTH)}")
        found["label"] = found["label"].astype(np.result_type(found["label"], cut))
        found["label"][odd] = cut


def _is_not_ascii(texts: Texts) -> Flags:
    return np.asarray(texts.view(np.uint8).reshape(len(texts), -1).max(axis=1) > 127)
