"""Reading a source's rows.

The server packs each column into a few long values, which is five times as fast as fetching rows.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.sql import SQL, Composable, Identifier

from kmeans_pg.errors import DataError
from kmeans_pg.records import Flags, Snapshot
from kmeans_pg.spec import MAX_POINTS, MAX_TEXT_BYTES, Spec
from kmeans_pg.store import bulk
from kmeans_pg.store.asking import Ask
from kmeans_pg.store.connection import explain
from kmeans_pg.store.relation import Relation

_PIECE = 500_000  # Rows packed together. One value cannot pass 1 GB.
_LABEL_LENGTH = 60
_SMALLEST_ROW = 40  # Bytes.

# The filter ends its own line, so that a comment in it ends there too.
_ROWS = SQL("SELECT {columns} FROM {table} WHERE ({where}\n) LIMIT {limit}")
_PLACE = SQL("""
    CASE WHEN GeometryType({shape}) = 'POINT' AND (NOT {geodesic} OR ST_SRID({shape}) IN (0, 4326))
         THEN {shape}
         WHEN GeometryType({shape}) = 'POINT' THEN ST_Transform({shape}, 4326)
         ELSE kmeans_store.place({shape}, {geodesic}) END""")
_IN_SRID = SQL("CASE ST_SRID({place}) WHEN 0 THEN {place} ELSE ST_Transform({place}, {srid}) END")


class _Field(NamedTuple):
    """A value of each row, how the server packs it, and how it is unpacked."""

    value: Composable
    pack: str
    unpack: Callable[[bytes], NDArray[Any]]


def read(ask: Ask, relation: Relation, spec: Spec, srid: int = 0) -> Snapshot:
    """The usable rows of a resolved spec, in no particular order, and the ids of the others.

    Rows with an SRID are brought to EPSG:4326, or in planar space to `srid` if that is given.
    """
    try:
        if relation.bytes is None or relation.bytes > MAX_POINTS * _SMALLEST_ROW:
            count = SQL("SELECT int8send(count(*)) FROM ({}) AS source").format(
                _rows(relation, spec)
            )
            _check_size(int.from_bytes(ask(count, 1)[0][0]), spec)
        found = _fetch(ask, relation, spec, _fields(relation, spec, srid))
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.InternalError) as error:
        raise _unreadable(error, spec) from error
    if found["id is null"].any():
        raise DataError(
            f'Column "{spec.id}" of {spec.source} is NULL in {found["id is null"].sum():,} rows.',
            "Name a column that every row has with --id, or leave those rows out with --where.",
        )

    x, y = found["x"], found["y"]
    faults = {
        "no geometry": found["no geometry"],
        "empty geometry": np.isnan(x) & np.isnan(y),
        "coordinates are not finite": ~(_is_finite(x) & _is_finite(y)),
    }
    for name in filter(None, (*spec.features, spec.weight)):
        faults[f"{name} is missing"] = np.isnan(found[f"number:{name}"])
        faults[f"{name} is not finite"] = ~_is_finite(found[f"number:{name}"])
    features = [found[f"number:{name}"] for name in spec.features]
    snapshot = Snapshot(
        ids=found["id"],
        locations=np.column_stack([x, y]),
        srid=_srid(found["srid"][~np.isnan(x)] if "srid" in found else None, relation, spec),
        labels=found.get("label"),
        weights=found[f"number:{spec.weight}"] if spec.weight else None,
        features=np.column_stack(features) if features else None,
        columns={name: found[f"text:{name}"] for name in spec.columns},
    )
    return _without(snapshot, faults, spec)


def _rows(relation: Relation, spec: Spec, *columns: Composable) -> Composable:
    return _ROWS.format(
        columns=SQL(", ").join(columns),
        table=Identifier(relation.schema, relation.name),
        where=SQL(spec.where or "true"),
        limit=MAX_POINTS + 1,
    )


def _fields(relation: Relation, spec: Spec, srid: int) -> dict[str, _Field]:
    key = [Identifier(name) for name in relation.key_columns(spec.id)]
    id_ = SQL("{}::text" if len(key) == 1 else "ROW({})::text").format(SQL(", ").join(key))
    place = _place(relation, spec)
    if srid and spec.space == "planar":
        place = _IN_SRID.format(place=place, srid=srid)
    fields = {
        "id": _text(id_, f'The key "{spec.id}"'),
        "id is null": _is_null(id_),
        "no geometry": _is_null(place),
        "x": _number(place, "ST_X({})"),
        "y": _number(place, "ST_Y({})"),
    }
    if not _declared_srid(relation, spec):
        fields["srid"] = _number(place, "ST_SRID({})")
    if spec.label:
        label = SQL("left({}::text, {})").format(Identifier(spec.label), _LABEL_LENGTH)
        fields["label"] = _text(label, "A label")
    for name in spec.columns:
        value = SQL("{}::text").format(Identifier(relation.column(name)))
        fields[f"text:{name}"] = _text(value, f'Column "{name}"')
    for name in filter(None, (*spec.features, spec.weight)):
        cast = "{}::int::float8" if relation.columns[name].base == "bool" else "{}::float8"
        fields[f"number:{name}"] = _number(SQL(cast).format(Identifier(name)))
    return fields


def _number(value: Composable, part: str = "{}") -> _Field:
    pack = f"string_agg(float8send(coalesce({part}::float8, 'NaN')), '')"
    return _Field(value, pack, lambda packed: bulk.numbers(packed, "f8"))


def _is_null(value: Composable) -> _Field:
    pack = "string_agg(boolsend({} IS NULL), '')"
    return _Field(value, pack, lambda packed: np.frombuffer(packed, bool))


def _text(value: Composable, what: str) -> _Field:
    def unpack(packed: bytes) -> NDArray[Any]:
        ends = np.flatnonzero(np.frombuffer(packed, np.uint8) == 0)
        if np.diff(ends, prepend=-1, append=len(packed)).max() - 1 > MAX_TEXT_BYTES:
            raise DataError(
                f"{what} has a value of over {MAX_TEXT_BYTES} bytes.", "Use a shorter column."
            )
        return bulk.texts(packed)

    pack = "string_agg(convert_to(coalesce({}, ''), 'UTF8'), decode('00', 'hex'))"
    return _Field(value, pack, unpack)


def _place(relation: Relation, spec: Spec) -> Composable:
    """The point that stands for a row."""
    shape = SQL("{}::geometry").format(Identifier(spec.geometry or ""))
    if re.search(r"\(PointZ?M?,4326\)", relation.columns[spec.geometry or ""].spelling):
        return shape
    return _PLACE.format(shape=shape, geodesic=spec.space != "planar")


def _declared_srid(relation: Relation, spec: Spec) -> int:
    match = re.search(r",(\d+)\)$", relation.columns[spec.geometry or ""].spelling)
    return int(match[1]) if match else 0


def _fetch(
    ask: Ask, relation: Relation, spec: Spec, fields: dict[str, _Field]
) -> dict[str, NDArray[Any]]:
    # A value that several fields share is computed once.
    values = {field.value.as_string(): field.value for field in fields.values()}
    names = {spelling: f"value{index}" for index, spelling in enumerate(values)}
    query = SQL("SELECT {} FROM ({}) AS source GROUP BY piece").format(
        SQL(", ").join(SQL(f.pack.format(names[f.value.as_string()])) for f in fields.values()),
        _rows(
            relation,
            spec,
            SQL("(row_number() OVER () - 1) / {} AS piece").format(_PIECE),
            *(value + SQL(f" AS {names[spelling]}") for spelling, value in values.items()),
        ),
    )
    pieces = ask(query, len(fields))
    _check_size(len(pieces), spec)
    return {
        name: np.concatenate([field.unpack(piece) for piece in column])
        for (name, field), column in zip(fields.items(), zip(*pieces, strict=True), strict=True)
    }


def _unreadable(error: psycopg.Error, spec: Spec) -> DataError:
    cause, hint = explain(error)
    if spec.where and not hint:
        hint = "--where takes one SQL condition, with text in single quotes: state = 'TX'."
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


def _srid(srids: NDArray[Any] | None, relation: Relation, spec: Spec) -> int:
    """The one SRID of the places that were read."""
    if srids is None:
        return _declared_srid(relation, spec) if spec.space == "planar" else 4326
    if len(srids) and srids.min() != srids.max():
        low = int(srids.min())
        raise DataError(
            f"{spec.source} mixes SRID {low} with others, so its rows cannot be compared.",
            "Give every row its SRID with ST_SetSRID." if low == 0 else "Use geodesic space.",
        )
    return int(srids[0]) if len(srids) else 0


def _is_finite(values: NDArray[Any]) -> Flags:
    return np.abs(values) < 1e100  # Larger numbers are fill values, and overflow when squared.


def _without(snapshot: Snapshot, faults: dict[str, Flags], spec: Spec) -> Snapshot:
    """Set each faulty row aside under the first reason that applies."""
    usable = np.ones(len(snapshot), bool)
    skipped = {}
    for reason, faulty in faults.items():
        if (rows := np.flatnonzero(faulty & usable)).size:
            skipped[reason] = sorted(id_.decode() for id_ in snapshot.ids[rows].tolist())
            usable[rows] = False
    if not usable.any():
        counts = "; ".join(f"{reason}: {len(ids):,}" for reason, ids in skipped.items())
        raise DataError(f"No row of {spec.source} can be clustered ({counts}).")
    return replace(snapshot.take(np.flatnonzero(usable)), skipped=skipped) if skipped else snapshot
