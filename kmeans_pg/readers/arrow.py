"""Arrow's arrays and Python's objects as columns, with their SQL types."""

import json
import math
from collections.abc import Iterable
from typing import Any

import nanoarrow as na
import numpy as np

from kmeans_pg.tabular import Blobs, Column

# Each kind of number, by NumPy's and Arrow's name: its SQL type, and the dtype of that.
NUMBERS = {
    **dict.fromkeys(["int8", "uint8", "int16"], ("smallint", "i2")),
    **dict.fromkeys(["uint16", "int32"], ("integer", "i4")),
    **dict.fromkeys(["uint32", "int64"], ("bigint", "i8")),
    **dict.fromkeys(["float32", "float"], ("real", "f4")),
    **dict.fromkeys(["float64", "double"], ("double precision", "f8")),
    "bool": ("boolean", "?"),
}
_OTHERS = {  # By the start of Arrow's name.
    ("binary", "large_binary", "fixed_size_binary"): "bytea",
    ("list", "large_list", "fixed_size_list", "struct", "map"): "jsonb",
    ("decimal", "uint64"): "numeric",
    ("date",): "date",
    ("time32", "time64"): "time",
    ("duration",): "interval",
    ("half_float",): "real",
}


def sql_type(field: na.Schema) -> str:
    name = field.type.name.lower()
    if name == "dictionary":
        return sql_type(field.value_type)
    if name == "timestamp":
        return "timestamptz" if field.timezone else "timestamp"
    if name in NUMBERS:
        return NUMBERS[name][0]
    return next((kind for starts, kind in _OTHERS.items() if name.startswith(starts)), "text")


def column(array: na.Array) -> Column:
    """A copy of a contiguous array. Text is checked to be UTF-8."""
    name, rows = array.schema.type.name.lower(), slice(array.offset, array.offset + len(array))
    is_bytes = name.removeprefix("large_") in ("string", "binary")
    if not (is_bytes or name in NUMBERS or name in ("date32", "timestamp")):
        return from_objects(array.iter_py())
    validity, values, *rest = array.buffers
    null = ~_bits(validity)[rows] if len(validity) else np.zeros(len(array), bool)
    if is_bytes:
        offsets, data = np.array(values), np.frombuffer(bytes(rest[0]), np.uint8)
        if name.endswith("string"):
            str(data.data, "utf-8")
        return Blobs(data, offsets[rows], np.where(null, -1, np.diff(offsets)[rows]))
    if name in NUMBERS:
        found = (_bits(values) if name == "bool" else np.array(values))[rows]
        found = found.astype(NUMBERS[name][1])
        return np.ma.array(found, mask=null) if null.any() else found
    unit = "D" if name == "date32" else ("s", "ms", "us", "ns")[array.schema.unit.value]
    times = np.array(values)[rows].astype(f"M8[{unit}]")
    times[null] = "NaT"
    return times if name == "date32" else times.astype("M8[us]")


def from_objects(values: Iterable[Any]) -> Blobs:
    """Each value as the text from which PostgreSQL makes its type. Bytes stay as they are."""
    return Blobs.of([value.encode() if type(value) is str else _text(value) for value in values])


def _bits(buffer: Any) -> Any:
    return np.unpackbits(np.frombuffer(bytes(buffer), np.uint8), bitorder="little").view(bool)


def _text(value: Any) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(_for_json(value), ensure_ascii=False, default=str).encode()
    return str(value).encode()


def _for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _for_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
