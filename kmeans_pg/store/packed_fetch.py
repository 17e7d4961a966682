"""Fetching columns packed into a few long values, which is five times as fast as fetching rows."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from psycopg.sql import SQL, Composable

from kmeans_pg.errors import DataError
from kmeans_pg.input_limits import MAX_TEXT_BYTES
from kmeans_pg.store import bulk
from kmeans_pg.store.user_queries import Ask

PIECE = 800_000_000  # Bytes packed together, at most. A row of a result cannot pass 1 GB.
_PACK = SQL("SELECT {} FROM (SELECT {} AS piece, {} {}) AS source GROUP BY piece")
NAN_POINT = SQL("point '(NaN,NaN)'")


class Field(NamedTuple):
    """The bytes that stand for a value of each row, and how they are read once laid end to end."""

    value: Composable
    unpack: Callable[[bytes], NDArray[Any]]
    width: int  # The most bytes that a row takes.
    between: bytes = b""


def number(value: Composable) -> Field:
    """NULL comes as NaN."""
    packed = SQL("float8send(coalesce({}::float8, 'NaN'))").format(value)
    return Field(packed, lambda piece: bulk.numbers(piece, "f8"), 8)


def present_numbers(value: Composable) -> Field:
    """NULL is left out, which costs next to nothing."""
    packed = SQL("float8send({}::float8)").format(value)
    return Field(packed, lambda piece: bulk.numbers(piece, "f8"), 8)


def time(value: Composable, zoned: bool = False) -> Field:
    """Microseconds since 1970, in UTC if `zoned`. NULL comes as a time long before any other."""
    kind = "timestamptz" if zoned else "timestamp"
    packed = SQL(f"{kind}_send(coalesce({{}}::{kind}, '-infinity'))").format(value)
    return Field(packed, lambda piece: bulk.numbers(piece, "i8") + bulk.EPOCH, 8)


def point(value: Composable, otherwise: Composable = NAN_POINT) -> Field:
    """A point geometry's x and y, in a row of two. NULL and EMPTY come as the point `otherwise`."""
    packed = SQL("point_send(coalesce(({})::point, {}))").format(value, otherwise)
    return Field(packed, lambda piece: bulk.numbers(piece, "f8").reshape(-1, 2), 16)


def array(value: Composable, dtype: str, width: int) -> Field:
    """Arrays of `width` entries, each in a row. One that is NULL is left out."""
    packed = SQL("coalesce(array_send({}), '')").format(value)
    return Field(packed, lambda piece: bulk.arrays(piece, dtype, width), 20 + 12 * width)


def integer(value: Composable) -> Field:
    return Field(SQL("int8send({})").format(value), lambda piece: bulk.numbers(piece, "i8"), 8)


def present_bytes(value: Composable, is_present: Composable, width: int = 0) -> Field:
    """Values of any length, as objects. Those that are not present are left out."""

    def unpack(piece: bytes | None) -> NDArray[Any]:
        values, end = [], 0
        while piece and end < len(piece):
            start = end + 24  # After an array's header and its entry's length.
            end = start + int.from_bytes(piece[start - 4 : start])
            values.append(piece[start:end])
        return np.array(values, object)

    packed = SQL("CASE WHEN {} THEN array_send(ARRAY[{}]) END").format(is_present, value)
    return Field(packed, unpack, width)


def text(value: Composable, what: str, null: bytes = b"", raw: bool = False) -> Field:
    """UTF-8, or if `raw` the stored bytes. `what` names it in the error for too long a value."""

    def unpack(piece: bytes) -> NDArray[Any]:
        padded = np.frombuffer(piece + bytes(MAX_TEXT_BYTES + 1), np.uint8)
        ends = np.flatnonzero(padded[: len(piece) + 1] == 0)
        lengths = np.diff(ends, prepend=-1) - 1
        width = max(1, lengths.max())
        if width > MAX_TEXT_BYTES:
            raise DataError(
                f"{what} has a value of over {MAX_TEXT_BYTES} bytes.", "Use a shorter column."
            )
        texts = sliding_window_view(padded, width).view(f"S{width}")[ends - lengths, 0]
        is_own = np.tri(width + 1, width, -1, np.uint8).take(lengths, axis=0)
        texts.view(np.uint8)[:] *= is_own.ravel()  # Blank what belongs to the next text.
        return texts

    send = SQL("convert_to({}::text, 'SQL_ASCII')" if raw else "textsend({}::text)")
    packed = SQL("coalesce({}, {})").format(send.format(value), null)
    return Field(packed, unpack, MAX_TEXT_BYTES + 1, b"\0")


def fetch(
    ask: Ask, fields: Mapping[str, Field], rows: Composable, at_most: int
) -> dict[str, NDArray[Any]]:
    """An array for each field, or nothing if there is no row. `rows` is a query from FROM on."""
    size = PIECE // sum(field.width for field in fields.values())
    piece = SQL(f"(row_number() OVER () - 1) / {size}" if at_most > size else "0")
    numbered = list(enumerate(fields.values()))
    query = _PACK.format(
        SQL(", ").join(SQL(f"string_agg(v{i}, {{}})").format(f.between) for i, f in numbered),
        piece,
        SQL(", ").join(f.value + SQL(f" AS v{i}") for i, f in numbered),
        rows,
    )
    columns = zip(*ask(query, len(fields)), strict=True)
    return {
        name: _joined([field.unpack(piece) for piece in column])
        for (name, field), column in zip(fields.items(), columns, strict=False)
    }


def _joined(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
