"""`.dly` files: a line for each station, month and element, with 31 values and their flags."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.rainfall.daily_arrays import ELEMENTS, MISSING, Years
from kmeans_pg.rainfall.readers import lines
from kmeans_pg.rainfall.readers.year_grouping import Entries, group_by_year
from kmeans_pg.readers import noaa
from kmeans_pg.readers.files import FETCH_AGAIN, File
from kmeans_pg.readers.sheet import Sheet, is_code, quoted
from kmeans_pg.records import Flags
from kmeans_pg.tabular import days_in

_LINE = re.compile(rf"{noaa.STATION_ID}\d{{6}}[A-Z]\w{{3}}[ \d-]{{4}}\d".encode())
_DAY = [("value", "u1", 5), ("measurement", "u1"), ("quality", "u1"), ("source", "u1")]
_LAYOUT = np.dtype([("id", "S11"), ("month", "S6"), ("element", "S4"), ("days", _DAY, 31)])
_SPACE = ord(" ")


def recognises(file: File) -> bool:
    return any(map(_LINE.match, file.first_lines))


def read(file: File) -> Iterator[Years]:
    """A line covers its whole month, so a day that it marks as missing replaces a stored value."""
    return group_by_year(file, map(_entries, lines.read(file, _LINE)))


def _entries(block: lines.Lines) -> Entries:
    _check_widths(block)
    records = block.cells(block.starts, block.ends, _LAYOUT.itemsize).view(_LAYOUT)
    sheet = Sheet(
        block.file, block.numbers, {name: records[name] for name in ("id", "month", "element")}
    )
    noaa.checked_ids(sheet)
    noaa.checked_elements(sheet)
    sheet.require("month", is_code(sheet["month"], 6, b"0123456789"), "is not YYYYMM")
    year, month = np.divmod(sheet.numbers("month").astype(np.int32), 100)
    sheet.require("month", (year >= 1700) & (month >= 1) & (month <= 12), "is not YYYYMM")

    kept = np.isin(sheet["element"], ELEMENTS)
    numbers, year, month = block.numbers[kept], year[kept], month[kept]
    element, days = sheet["element"][kept], records.compress(kept)["days"]
    values, is_number = _integers(days["value"])
    exists = np.arange(31) < days_in(year, month)[:, None]
    for good, problem in (
        (is_number, "is not a whole number"),
        (exists | (values == MISSING), "stands for a day that the month does not have"),
    ):
        if not good.all():
            row, day = np.argwhere(~good)[0]
            value = quoted(days["value"][row, day].tobytes())
            raise block.file.error(numbers[row], f"value {day + 1}, {value}, {problem}")
    flags = days["measurement"] == ord("P"), days["quality"] > _SPACE
    return Entries(numbers, sheet["id"][kept], element, year, (month - 1) * 31, values, *flags)


def _check_widths(block: lines.Lines) -> None:
    width = _LAYOUT.itemsize
    good = block.ends - block.starts == width
    for row in np.flatnonzero(~good).tolist():
        good[row] = width - 3 <= len(block.text(row).rstrip()) <= width  # Editors trim blank flags.
    block.require(good, f"is not {width} characters long", f"Is the file cut off? {FETCH_AGAIN}")


def _integers(characters: NDArray[np.uint8]) -> tuple[NDArray[np.int32], Flags]:
    """Right-aligned numbers (..., 5), and which of them are spaces, a sign and digits, in order."""
    values = np.zeros(characters.shape[:-1], np.int32)
    good, begun, negative = np.ones(values.shape, bool), *np.zeros((2, *values.shape), bool)
    for character in np.moveaxis(characters, -1, 0).copy():
        digit, is_sign = character - ord("0"), character == ord("-")
        is_digit = digit < 10
        good &= is_digit | ~begun & (is_sign | (character == _SPACE))
        begun |= character != _SPACE
        negative |= is_sign
        values = values * 10 + digit * is_digit
    return np.where(negative, -values, values), good & is_digit
