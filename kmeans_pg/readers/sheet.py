"""A file cut into columns of text, and the checks that turn those into rows to store."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.readers.files import File
from kmeans_pg.records import Flags, Floats, Rows

Cells = NDArray[Any]  # Text without surrounding space, as UTF-8 bytes.


@dataclass(frozen=True)
class Sheet:
    """Columns of cells that remember the line of each row, so that a fault can name it."""

    file: File
    lines: NDArray[np.integer]
    columns: dict[str, Any]  # Cells, or on the way to a table of its own any `Column`.

    def __getitem__(self, name: str) -> Cells:
        return self.columns[name]

    def with_columns(self, columns: dict[str, Cells]) -> "Sheet":
        return replace(self, columns=columns)

    def require(self, name: str, good: Flags, problem: str, *hint: str) -> None:
        """Refuse the first cell of this column that is not good."""
        if not good.all():
            row = int(good.argmin())
            said = f"{name} {quoted(self[name][row])} {problem}"
            said = said if self[name][row] else f"{name} is missing"
            raise self.file.error(self.lines[row], said, *hint)

    def numbers(self, name: str, *, optional: bool = False) -> Floats:
        """A column as finite numbers. If it is optional, empty cells are NaN."""
        cells = self[name]
        filled = is_filled(cells)
        values = plain_decimals(cells)
        others = np.isnan(values) & filled
        values[others] = list(map(_number_or_nan, cells[others].tolist()))
        good = np.isfinite(values)
        self.require(name, good | ~filled if optional else good, "is not a number")
        return values

    def degrees(
        self,
        longitude: str,
        latitude: str,
        *,
        most: int = 180,
        optional: bool = False,
        mend: str = "Give it in decimal degrees.",
    ) -> Floats:
        """Two columns as (n, 2) places on the globe, with longitudes of at `most` this size."""
        x, y = (self.numbers(name, optional=optional) for name in (longitude, latitude))
        swapped = not (np.abs(x) > 90).any() and not (np.abs(y) > most).any()
        hint = "Are latitude and longitude swapped?" if swapped else mend
        self.require(latitude, ~(np.abs(y) > 90), "is not between -90 and 90", hint)
        if not ((x < -180) | (x > 360)).any():
            hint = "Subtract 360 from those above 180."
        self.require(longitude, ~(np.abs(x) > most), f"is not between -{most} and {most}", hint)
        return np.column_stack([x, y])

    def without_repeats(self, rows: Rows, hint: str = "Keep one of the two lines.") -> Rows:
        """Leave out rows that repeat an earlier one, and refuse keys with differing rows."""
        keys = [np.asarray(rows.columns[name]) for name in rows.key]
        order = np.argsort(keys[0], stable=True) if len(keys) == 1 else np.lexsort(keys[::-1])
        ordered = (key[order] for key in keys)
        again = np.flatnonzero(np.all([key[1:] == key[:-1] for key in ordered], axis=0))
        if not len(again):
            return rows
        earlier, later = order[again], order[again + 1]
        columns = [*rows.columns.values(), *([] if rows.locations is None else rows.locations.T)]
        differs = np.any([_differ(column[earlier], column[later]) for column in columns], axis=0)
        first = int(differs.argmax())
        row, line = later[first], self.lines[later[first]]
        which = " with ".join(f"{name} {quoted(rows.columns[name][row])}" for name in rows.key)
        repeated = f"{which} repeats line {self.lines[earlier[first]]}"
        if differs.any():
            raise self.file.error(line, f"{repeated}, with other values", hint)
        progress.warn(
            f"{self.file.name}, line {line}: {repeated}. Repeats left out: {len(later):,}."
        )
        return rows.take(np.delete(np.arange(len(rows)), later))


def is_filled(cells: Cells) -> Flags:
    return np.strings.str_len(cells) > 0


def is_code(cells: Cells, length: int, alphabet: bytes) -> Flags:
    """Which cells of bytes are exactly `length` characters of this alphabet."""
    if cells.itemsize == length and not cells.tobytes().translate(None, alphabet):
        return np.ones(len(cells), bool)
    allowed = np.zeros(256, bool)
    allowed[list(alphabet)] = True
    characters = cells.astype(f"S{length}").view(np.uint8).reshape(-1, length)
    return allowed[characters].all(axis=1) & (np.strings.str_len(cells) == length)


def ends_too_soon(lengths: NDArray[np.integer]) -> bool:
    """Whether the last of these lines or cells is shorter than all before it, and not by chance."""
    before = lengths[:-1]
    is_telling = len(before) >= 20 or (len(before) > 0 and before.min() == before.max() > 30)
    return bool(is_telling and lengths[-1] < before.min())


def quoted(cell: Any, limit: int = 40) -> str:
    """A cell as a message shows it: short, and with no control character."""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])
    return f'"{shown}..."' if len(text) > limit else f'"{shown}"'


def plain_decimals(cells: Cells) -> Floats:
    """Read cells such as -97.1234 in one pass for each position. Other spellings give NaN.

    Up to 15 digits and a power of ten are both exact, so their quotient is what `float` gives.
    """
    lengths = np.strings.str_len(cells)
    width = np.clip(lengths.max(initial=1), 1, 15)
    positions = cells.astype(f"V{width}")[:, None].view(np.uint8).T.copy()
    whole = np.zeros(len(cells))
    digits, points, decimals = np.zeros((3, len(cells)), np.uint8)
    for characters in positions:
        digit = characters - ord("0")
        is_digit = digit < 10
        whole *= is_digit * np.uint8(9) + 1
        whole += is_digit * digit
        digits += is_digit
        points += characters == ord(".")
        decimals += is_digit & (points > 0)
    negative = positions[0] == ord("-")
    plain = (digits > 0) & (points < 2) & (digits + points + negative == lengths)
    values = np.where(negative, -whole, whole) / (10 ** np.arange(16))[decimals]
    return np.where(plain, values, np.nan)


def _number_or_nan(cell: str | bytes) -> float:
    try:
        return math.nan if "_" in str(cell) else float(cell)  # Python reads 1_0 as 10.
    except ValueError:
        return math.nan


def _differ(a: NDArray[Any], b: NDArray[Any]) -> Flags:
    if a.dtype.kind == "f":
        return (a != b) & ~(np.isnan(a) & np.isnan(b))
    return np.asarray(a != b)  # Masked arrays compare their masks too.
