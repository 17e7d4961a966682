"""NumPy columns to and from PostgreSQL's binary format, with no Python object for each row.

A column's dtype must be the table's type: int16, int32, int64, float32, float64, bool, bytes
("S", UTF-8) for text, or what `geometry_points` returns. Two dimensions make an array in each row.
NaN and a masked entry are NULL, as is an array of only those. A scalar fills its column. A column
may also be `Blobs`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import pq, sql
from psycopg.adapt import Dumper
from sqlalchemy import Connection

from kmeans_pg.records import Floats, Shapes
from kmeans_pg.store.connection import driver
from kmeans_pg.tabular import Blobs, Column, at_every_byte

Bytes = NDArray[np.uint8]

EPOCH = 946_684_800_000_000  # A binary timestamp is in microseconds since 2000, not 1970.
_CHUNK = 400_000  # Bytes to encode while the server takes in those before: what a socket holds.
_SIGNATURE = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TYPE_OIDS = {"b1": 16, "i2": 21, "i4": 23, "i8": 20, "f4": 700, "f8": 701}


def geometry_points(locations: Floats, srid: int) -> NDArray[np.void]:
    """A column of PostGIS points, as extended well-known binary."""
    layout = [("order", "u1"), ("type", "<u4"), ("srid", "<u4"), ("xy", "<f8", 2)]
    points = np.empty(len(locations), layout)
    points["order"], points["type"], points["srid"], points["xy"] = 1, 0x20000001, srid, locations
    return points.view(f"V{points.itemsize}")


def geometries(shapes: Shapes, srid: int) -> Blobs:
    """A column of any PostGIS geometries."""
    import shapely  # A source of points does not wait for it.

    return Blobs.of(shapely.to_wkb(shapely.set_srid(shapes, srid), include_srid=True).tolist())


def copy(connection: Connection, table: sql.Identifier, columns: Mapping[str, Any]) -> None:
    """Append rows with COPY. Columns that are None are left to their defaults."""
    columns = {name: values for name, values in columns.items() if values is not None}
    whole = {name: v for name, v in columns.items() if isinstance(v, Blobs) or np.ndim(v)}
    n = max(map(len, whole.values()))
    arrays = [v if name in whole else np.broadcast_to(v, n) for name, v in columns.items()]
    widths = (v.nbytes // n if isinstance(v, Blobs) else _values(v[:0]).itemsize for v in arrays)
    size = 1 + _CHUNK // sum(4 + width for width in widths)
    rows = encode if any(isinstance(values, Blobs) for values in arrays) else _rows
    chunks = (rows([values[at : at + size] for values in arrays]) for at in range(0, n, size))
    copy_encoded(connection, table, columns, chunks)


def copy_encoded(
    connection: Connection, table: sql.Identifier, names: Iterable[str], chunks: Iterable[Bytes]
) -> None:
    listed = sql.SQL(", ").join(map(sql.Identifier, names))
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(table, listed)
    with driver(connection).cursor() as cursor, cursor.copy(statement) as stream:
        stream.write(_SIGNATURE)
        for chunk in chunks:
            stream.write(chunk.data)
        stream.write(b"\xff\xff")


def encode(columns: list[Column]) -> Bytes:
    """Rows for `copy_encoded`. Text comes as `Blobs`, which may be too unequal to be padded."""
    fields = [(each, each.lengths) if isinstance(each, Blobs) else _field(each) for each in columns]
    sizes = [np.maximum(lengths, 0) for _, lengths in fields]
    row_sizes = np.sum(sizes, axis=0, dtype=np.intp) + 2 + 4 * len(fields)
    places = row_sizes.cumsum() - row_sizes
    rows = np.empty(row_sizes.sum(), np.uint8)

    def put(at: NDArray[np.intp], values: NDArray[Any]) -> None:
        item = np.dtype(f"V{values.itemsize}")
        at_every_byte(rows, item)[at] = values.astype(values.dtype.newbyteorder(">")).view(item)

    put(places, np.array([len(fields)], np.int16))
    places += 2
    for (values, lengths), size in zip(fields, sizes, strict=True):
        put(places, lengths.astype(np.int32))
        places += 4
        if isinstance(values, Blobs):
            values.copy_to(rows, places)
        else:
            filled = lengths >= 0 if lengths.min() < 0 else slice(None)
            put(places[filled], values[filled])
        places += size
    return rows


def execute(connection: Connection, query: str | sql.Composed, *runs: Mapping[str, Any]) -> None:
    """Run a statement for each set of parameters, of which arrays go to `%(name)b::type[]`."""
    with driver(connection).cursor() as cursor:
        cursor.adapters.register_dumper(np.ndarray, _ArrayDumper)
        cursor.executemany(query, runs)


def numbers(packed: bytes | None, dtype: str) -> NDArray[Any]:
    """The values that the server packed with `string_agg(float8send(x), '')` and the like."""
    return np.frombuffer(packed or b"", np.dtype(dtype).newbyteorder(">")).astype(dtype)


def arrays(packed: bytes, dtype: str, width: int) -> NDArray[Any]:
    """The rows that the server packed with `string_agg(array_send(a), '')`: `width` values each."""
    return np.frombuffer(packed, _array_layout(np.dtype(dtype), width))["items"]["value"].astype(
        dtype
    )


class _ArrayDumper(Dumper):
    format = pq.Format.BINARY  # With no oid, so that the statement's cast gives the type.

    def dump(self, obj: NDArray[Any]) -> bytes:
        return _as_arrays(obj.reshape(1, -1)).tobytes()


def _array_layout(dtype: np.dtype[Any], width: int) -> np.dtype[np.void]:
    item = [("length", ">i4"), ("value", dtype.newbyteorder(">"))]
    return np.dtype([("header", ">i4", 5), ("items", item, (width,))])


def _as_arrays(values: NDArray[Any]) -> NDArray[np.void]:
    n, width = values.shape
    rows = np.empty(n, _array_layout(values.dtype, width))
    rows["header"] = 1, 0, _TYPE_OIDS[values.dtype.str[1:]], width, 1
    rows["items"]["length"] = values.itemsize
    rows["items"]["value"] = values
    return rows.view(f"V{rows.itemsize}")


def _rows(columns: list[NDArray[Any]]) -> Bytes:
    """Lay the rows out at full width, then squeeze out NULLs and the padding of short texts."""
    fields = [_field(values) for values in columns]
    layout: list[tuple[str, Any]] = [("count", ">i2")]
    for index, (values, _) in enumerate(fields):
        layout += [(f"length{index}", ">i4"), (f"value{index}", values.dtype.newbyteorder(">"))]
    rows = np.empty(len(columns[0]), layout)
    rows["count"] = len(columns)
    used = np.ones((len(rows), rows.itemsize), bool)
    end = 2
    for index, (values, lengths) in enumerate(fields):
        rows[f"length{index}"], rows[f"value{index}"] = lengths, values
        start, end = end + 4, end + 4 + values.itemsize
        if lengths.min() < values.itemsize:
            used[:, start:end] = np.arange(values.itemsize) < lengths[:, None]
    return rows.view(np.uint8)[used.ravel()]


def _values(column: NDArray[Any]) -> NDArray[Any]:
    return _as_arrays(np.asarray(column)) if column.ndim == 2 else np.asarray(column)


def _field(column: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A column's values, and the bytes that each takes: -1 for NULL."""
    values = _values(column)
    is_text = values.dtype.kind == "S"
    lengths = np.strings.str_len(values) if is_text else np.full(len(values), values.itemsize)
    if column.dtype.kind == "f":
        lengths[np.isnan(np.asarray(column)).reshape(len(column), -1).all(axis=1)] = -1
    if hasattr(column, "mask"):
        lengths[np.ma.getmaskarray(column).reshape(len(column), -1).all(axis=1)] = -1
    return values, lengths
