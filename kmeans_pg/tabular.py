"""A table on its way from a file to the database, in batches of columns."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

GEOMETRY = "geom"
ROW_NUMBER = "row_number"

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Blobs:
    """Texts or bytes of any lengths, with no padding and no Python object for each."""

    data: NDArray[np.uint8]
    starts: NDArray[Any]
    lengths: NDArray[Any]  # -1 for NULL.

    @classmethod
    def of(cls, values: Sequence[bytes | None]) -> Self:
        lengths = np.array([-1 if value is None else len(value) for value in values], np.int32)
        sizes = lengths.clip(0)
        data = np.frombuffer(b"".join(filter(None, values)), np.uint8)
        return cls(data, sizes.cumsum(dtype=np.int64) - sizes, lengths)

    @classmethod
    def of_array(cls, values: NDArray[Any], lengths: NDArray[Any]) -> Self:
        """The first `lengths` bytes of each item."""
        data = np.ascontiguousarray(values).view(np.uint8)
        return cls(data, np.arange(len(values)) * values.itemsize, lengths)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def nbytes(self) -> int:
        return int(self.lengths.sum()) + self.starts.nbytes + self.lengths.nbytes

    def __getitem__(self, rows: Any) -> "Blobs":
        return Blobs(self.data, self.starts[rows], self.lengths[rows])

    def tolist(self) -> list[bytes | None]:
        data, spans = self.data.data, zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [None if size < 0 else data[at : at + size].tobytes() for at, size in spans]

    def copy_to(self, target: NDArray[np.uint8], places: NDArray[Any]) -> None:
        """Write each value at its place.

        NumPy copies items of one width quickly. So a value of w to 2w - 1 bytes is copied as its
        first w bytes and its last w bytes, where w is a power of two.
        """
        bits = np.frexp(self.lengths.clip(0))[1]
        for bit in np.flatnonzero(np.bincount(bits)[1:]).tolist():
            rows, item = np.flatnonzero(bits == bit + 1), np.dtype(f"V{1 << bit}")
            source, written = at_every_byte(self.data, item), at_every_byte(target, item)
            starts, first, rest = self.starts[rows], places[rows], self.lengths[rows] - (1 << bit)
            written[first] = source[starts]
            if rest.any():
                written[first + rest] = source[starts + rest]

    def padded(self, limit: int = 100) -> NDArray[np.bytes_]:
        """As an array of bytes, with NULL as empty. A longer value is cut, and ends in dots."""
        width = int(np.clip(self.lengths.max(initial=1), 1, limit))
        data, starts = self.data, self.starts
        if starts.max(initial=0) + width > len(data):
            data = np.append(data, np.zeros(width, np.uint8))
        grid = at_every_byte(data, np.dtype(f"V{width}"))[starts].view(np.uint8).reshape(-1, width)
        grid *= np.tri(width + 1, width, -1, np.uint8).take(self.lengths, axis=0, mode="clip")
        grid[self.lengths > limit, -3:] = ord(".")
        return grid.view(f"S{width}")[:, 0]


Column = Blobs | NDArray[Any]  # In an array, NaN, NaT and masked entries are NULL.


class Target(NamedTuple):
    """An existing table that a file is to update."""

    key: str
    types: dict[str, str]  # Of its columns, as SQL spells them.


@dataclass(frozen=True)
class Table:
    """Rows with typed columns and unique keys. Reading a batch may still find a bad coordinate."""

    source: str  # What to call it in messages.
    n_rows: int
    key: str
    is_numbered: bool  # The source has no key, so this one is the rows' numbers.
    types: dict[str, str]  # In SQL, without the geometry. Blobs hold bytes, or a value's text.
    empty: set[str]  # The columns that hold only NULL.
    counters: set[str]  # The columns that run 0, 1, 2... or 1, 2, 3...
    geometry_types: set[str]  # Such as MultiPolygonZ.
    promote: bool  # The format does not tell single lines and polygons from multiple ones.
    crs: int | str  # An SRID, or a definition that PROJ reads.
    is_checked: bool  # The reader refuses coordinates that do not suit the system.
    batches: Callable[[], Iterator[dict[str, Column]]]  # With the geometry, as WKB.


def is_null(column: Column) -> NDArray[np.bool_]:
    if isinstance(column, Blobs):
        return column.lengths < 0
    null = np.ma.getmaskarray(column) if hasattr(column, "mask") else np.zeros(len(column), bool)
    return null | np.isnan(np.asarray(column)) if column.dtype.kind in "fM" else null


def read_ahead(items: Iterator[_Item]) -> Generator[_Item, None, None]:
    """The items, each made in another thread while the caller works on the one before."""
    context = copy_context()  # For what the thread reports.
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(context.run, lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = pool.submit(context.run, lambda: next(items, None))
            yield item


def at_every_byte(data: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A view whose item i starts at byte i."""
    return np.ndarray(max(0, len(data) - dtype.itemsize + 1), dtype, data, strides=1)


def days_in(year: NDArray[Any], month: NDArray[Any]) -> NDArray[np.int8]:
    """The lengths of months, which count from 1."""
    lengths = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], np.int8)
    is_leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    return lengths.take(month - 1, mode="clip") + (is_leap & (month == 2))
