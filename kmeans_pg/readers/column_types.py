"""The type of a column of text: numbers or dates if every cell plainly is one, and else text.

A column comes in batches. Of numbers, only the distinct shapes are kept: 12.5 and 34.7 are 11.1.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.readers import dates
from kmeans_pg.readers.delimited import ELEVATION, without_missing
from kmeans_pg.readers.files import File
from kmeans_pg.readers.noaa import NO_ELEVATION
from kmeans_pg.readers.sheet import Cells, Sheet, is_filled, plain_decimals, quoted
from kmeans_pg.tabular import Blobs, Column

# More digits than a bigint holds make a code. So do leading zeros and a plus sign, with the
# exceptions in `_are_padded_numbers`.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(rf"({_INTEGER.pattern}|-0|-?(?=\.))(\.[0-9]+)?([eE][-+][0-9][0-9]?)?")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}([,\s'][0-9]{3}){1,5}(\.[0-9]+)?")
_NUMBER_LIKE = re.compile(r"[-−+]?(\d+([.,\s']\d{3})*([.,]\d+)?|[.,]\d+)([eE][-+]\d\d?)?")
_PADDED = re.compile(r"^(\+|[-−]?0[0-9]).*", re.MULTILINE)
_PADDING = re.compile(r"^(?:\+(?=[0-9.,])|([-−]))?(0+(?=[0-9]))?")
_NEVER_A_CODE = re.compile(r"[-−+]0[0-9]*([.,].*)?|\+[0-9]*[.,].*")
_PHONE = re.compile(r"\+([0-9]{7,}|[1-9][0-9]{0,2}\.[0-9]{9,})")
_DATE_NAME = re.compile(r"(.*_)?(date|day|datum|yyyymmdd)(_.*)?")
_TO_DECIMAL_POINT = bytes.maketrans(b",.", b".,")
_TO_SHAPE = bytes.maketrans(b"023456789", b"111111111")
_LEAD = 4  # The bytes in which a shape keeps its zeros: a sign has up to three.
_MOST_SHAPES = 5000
_SAMPLE = 100  # Cells of the first batch. Later ones give fewer.


class Typed(NamedTuple):
    type: str  # In SQL.
    convert: Callable[[Any], Column] = lambda column: column


TEXT = Typed("text")


class Survey:
    """What the cells of a column have shown so far. `may_be` has "number", "date" or "boolean"."""

    def __init__(self, name: str, may_be: frozenset[str]) -> None:
        self.name, self.may_be = name, may_be
        self.shapes: dict[str, tuple[Any, Any]] = {}  # With the first line and cell of each.
        self.negatives: set[str] = set()
        self.ends_in_point_zero = True
        self.dates = dates.Dates()
        self.sampled = self.n_numbers = self.n_dates = 0

    def add(self, sheet: Sheet, column: Blobs) -> None:
        filled = np.flatnonzero(column.lengths > 0)
        if not self.may_be or not len(filled):
            return
        size = _SAMPLE if self.sampled < _SAMPLE else _SAMPLE // 20
        sample = _cells(column[filled[:: 1 + len(filled) // size]]).tolist()
        self._count(list(filter(None, sample)))
        is_words = self.sampled > 20 and self.n_numbers + self.n_dates < self.sampled / 2
        if len(self.shapes) > _MOST_SHAPES or (is_words and not self._is_boolean(sample)):
            self.may_be = frozenset()
            return
        cells = _cells(column)
        is_dates = self.n_dates > self.sampled / 2
        if is_dates or self.dates.are_valid:
            self.dates.add(sheet, cells)
        self._add_shapes(sheet, cells)

    def as_key(self) -> Typed:
        """Ids as whole numbers only if that changes none of them."""
        # As pandas writes a column that once had a gap.
        cut = len(".0") if self.ends_in_point_zero else 0
        shapes = [shape[: len(shape) - cut] for shape in self.shapes]
        if "number" in self.may_be and shapes and all(map(_INTEGER.fullmatch, shapes)):
            return Typed("bigint", lambda column: _whole(_cells(column)))
        return TEXT

    def decide(self, file: File, decimal_comma: bool, day_first: bool | None) -> Typed:
        """Among numbers and dates, NA and the like are NULL."""
        is_numbers = self.n_numbers > self.sampled / 2  # YYYYMMDD is both.
        is_dates = self.n_dates > self.sampled / 2 and (self.dates.are_valid or not is_numbers)
        if "date" in self.may_be and is_dates:
            kind, marks = self.dates.decide(file, self.name, day_first)
            unit = "M8[D]" if kind == "date" else "M8[us]"
            typed = Typed(kind, lambda column: dates.instants(_cells(column), marks).astype(unit))
            return TEXT if kind == "text" else typed
        if "number" in self.may_be and is_numbers:
            return self._as_numbers(file, decimal_comma)
        if self.shapes and self._is_boolean([cell for _, cell in self.shapes.values()]):
            return Typed("boolean", _truths)
        return TEXT

    def _count(self, sample: list[bytes]) -> None:
        self.sampled += len(sample)
        for cell in sample:
            is_number = bool(_NUMBER_LIKE.fullmatch(cell.decode(errors="replace")))
            self.n_numbers += is_number
            if not is_number or (_DATE_NAME.fullmatch(self.name) and b"17" < cell < b"22"):
                self.n_dates += dates.is_date(cell)

    def _is_boolean(self, cells: list[bytes]) -> bool:
        return "boolean" in self.may_be and set(cells) <= {b"TRUE", b"FALSE", b""}

    def _add_shapes(self, sheet: Sheet, cells: Cells) -> None:
        grid = cells.view(np.uint8).reshape(len(cells), -1)
        shapes = np.frombuffer(bytearray(cells.tobytes().translate(_TO_SHAPE)), cells.dtype)
        for position in range(min(_LEAD, cells.itemsize)):
            shapes.view(np.uint8)[position :: cells.itemsize] -= grid[:, position] == ord("0")
        changes = np.append(0, np.flatnonzero(shapes[1:] != shapes[:-1]) + 1)[::-1]
        for shape, row in dict(
            zip(shapes[changes].tolist(), changes.tolist(), strict=True)
        ).items():
            if shape:
                self.shapes.setdefault(
                    shape.decode(errors="replace"), (sheet.lines[row], cells[row])
                )
        if self.ends_in_point_zero:
            self.ends_in_point_zero = bool(np.strings.endswith(cells, b".0").all())
        if len(self.negatives) < 3:
            signed = set(cells[(grid[:, 0] == ord("-")) | (grid[:, 0] == "−".encode()[0])].tolist())
            texts = (cell.decode(errors="replace") for cell in signed)
            self.negatives.update(filter(_NUMBER_LIKE.fullmatch, texts))

    def _as_numbers(self, file: File, decimal_comma: bool) -> Typed:
        texts = list(self.shapes)
        if _are_padded_numbers(texts, self.name, len(self.negatives)):
            texts = [_PADDING.sub(r"\1", text) for text in texts]
        if any(map(_is_code, texts)):
            return TEXT
        if all(map(_INTEGER.fullmatch, texts)):
            return Typed("bigint", lambda column: _whole(_cells(column)))
        if decimal_comma:
            texts = [text.encode().translate(_TO_DECIMAL_POINT).decode() for text in texts]
        texts = [text.replace("−", "-") for text in texts]
        if any("." in text for text in filter(_GROUPED.fullmatch, texts)):  # Such as 1,234.5
            texts = list(map(_ungrouped, texts))
        examples = zip(texts, self.shapes.values(), strict=True)
        if odd := [example for text, example in examples if not _DECIMAL.fullmatch(text)]:
            line, cell = min(odd)
            progress.warn(
                f"{file.at(line)}: {quoted(cell)} is not plainly a number, "
                f'so column "{self.name}" is stored as text.'
            )
            return TEXT
        return Typed("double precision", lambda column: self._decimals(column, decimal_comma))

    def _decimals(self, column: Blobs, decimal_comma: bool) -> Column:
        cells = _cells(column)
        if decimal_comma:
            cells = np.frombuffer(cells.tobytes().translate(_TO_DECIMAL_POINT), cells.dtype)
        values = plain_decimals(cells)
        others = np.isnan(values) & is_filled(cells)
        try:
            values[others] = cells[others].astype(float)
        except ValueError:
            texts = (cell.decode().replace("−", "-") for cell in cells[others].tolist())
            values[others] = [float(re.sub(r"[,\s']", "", text)) for text in texts]
        if ELEVATION.fullmatch(self.name):
            values[values == NO_ELEVATION] = np.nan
        return values


def _cells(column: Blobs) -> Cells:
    return without_missing(column.padded())


def _is_code(text: str) -> bool:
    return text.removeprefix("+").isdigit() and not _DECIMAL.fullmatch(text)


def _are_padded_numbers(texts: list[str], name: str, n_negatives: int) -> bool:
    """Whether cells with a plus sign or leading zeros are numbers, not postal or phone codes."""
    padded = {match[0] for match in _PADDED.finditer("\n".join(texts))}
    if not padded:
        return False
    if ELEVATION.fullmatch(name) or n_negatives > 2:  # Codes may have a -1 or -99 for "missing".
        return True
    if any(map(_PHONE.fullmatch, padded)):
        return False
    has_postal_codes = any(map(str.isdigit, padded))
    return any(map(_NEVER_A_CODE.fullmatch, padded)) or (n_negatives > 0 and not has_postal_codes)


def _ungrouped(text: str) -> str:
    return re.sub(r"[,\s']", "", text) if _GROUPED.fullmatch(text) else text


def _whole(cells: Cells) -> NDArray[np.int64]:
    """Cells that are whole numbers, which may end in .0, or are empty."""
    decimals, filled = plain_decimals(cells), is_filled(cells)
    others = np.isnan(decimals)
    values = np.where(others, 0, decimals).astype(np.int64)
    texts = (cell.decode().replace("−", "-") for cell in cells[others & filled].tolist())
    values[others & filled] = [int(text.removesuffix(".0")) for text in texts]
    return values if filled.all() else np.ma.array(values, mask=~filled)


def _truths(column: Blobs) -> Column:
    cells = _cells(column)
    return np.ma.array(cells == b"TRUE", mask=~is_filled(cells))
