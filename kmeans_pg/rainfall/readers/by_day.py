"""NOAA's by-station and by-year CSV: a line for each station, day and element."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.errors import DataError
from kmeans_pg.rainfall.daily_arrays import ELEMENTS, Years
from kmeans_pg.rainfall.readers import lines
from kmeans_pg.rainfall.readers.year_grouping import Entries, group_by_year
from kmeans_pg.readers import delimited, noaa
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Sheet, is_code, is_filled
from kmeans_pg.tabular import days_in

COLUMNS = "id", "date", "element", "value", "m_flag", "q_flag"  # The rest are not needed.
_WIDEST_CELL = 40
_CELLS = noaa.STATION_ID, r"([,;\t|])", r"\d[\d/.: -]{5,}", r"\1", r"[A-Z]\w{3}", r"\1"
_LINE = re.compile("".join(f'[ "]*{cell}' for cell in _CELLS).encode())
_ELEMENT_AND_NUMBER = re.compile(rb"\d\W+(PRCP|TMAX|TMIN)\W+\d")
_NO_FLAG = np.array(["", *delimited.MISSING], np.bytes_)
_OWN_FILES = "Load NOAA's own files, whose units and flags are fixed."


def recognises(file: File) -> bool:
    return any(map(_LINE.match, file.first_lines))


def refuse_rearranged(file: File) -> None:
    """Say what is wrong with a file that was not recognised, if it has the elements' codes."""
    if any(map(_ELEMENT_AND_NUMBER.search, file.first_lines)):
        raise DataError(
            f"{file.name} seems to hold daily records, but its lines do not start as NOAA's do: "
            "id, YYYYMMDD, element, value and three flags.",
            _OWN_FILES,
        )


def read(file: File) -> Iterator[Years]:
    separator = next(filter(None, map(_LINE.match, file.first_lines)))[1]
    _check_header(file)
    sheets = (_split_columns(block, separator) for block in lines.read(file, _LINE))
    return group_by_year(file, map(entries, sheets))


def _check_header(file: File) -> None:
    """There need be none. If there is, it must not put the flags elsewhere."""
    quality = re.compile(r"q(uality)?_?flag")
    header = delimited.header_with(file, quality)
    if header and not any(map(quality.fullmatch, header.names[5:6])):
        raise file.error(header.line, "the quality flag is not the sixth column", _OWN_FILES)


def _split_columns(block: lines.Lines, separator: bytes) -> Sheet:
    is_separator = np.frombuffer(block.block, np.uint8) == ord(separator)
    is_separator[-1] = True  # Beyond every line, for a last one that has too few.
    separators = np.flatnonzero(is_separator)
    first = separators.searchsorted(block.starts)
    is_whole = separators.take(first + 5, mode="clip") < block.ends
    problem = "is not a whole line of id, date, element, value and three flags"
    block.require(is_whole, problem, f"Is the file cut off? {_OWN_FILES}")
    columns, starts, is_padded = {}, block.starts, b" " in block.block
    for index, name in enumerate(COLUMNS):
        ends = separators[first + index]
        block.require(ends - starts <= _WIDEST_CELL, f"has too much text for its {name}")
        cells = block.cells(starts, ends, max(1, (ends - starts).max()))
        columns[name], starts = np.strings.strip(cells) if is_padded else cells, ends + 1
    return Sheet(block.file, block.numbers, columns)


def entries(sheet: Sheet) -> Entries:
    noaa.checked_ids(sheet)
    noaa.checked_elements(sheet)
    year, slot = _dates(sheet)
    values = sheet.numbers("value")
    sheet.require("value", values == values.round(), "is not in NOAA's whole tenths", _OWN_FILES)
    presumed = _flagged(sheet, "m_flag") & (sheet["m_flag"] == b"P")
    days = values[:, None], presumed[:, None], _flagged(sheet, "q_flag")[:, None]
    columns: list[NDArray[Any]] = [sheet.lines, sheet["id"], sheet["element"], year, slot, *days]
    kept = np.isin(sheet["element"].astype("S4").view("u4"), np.array(ELEMENTS).view("u4"))
    return Entries(*(column[kept] for column in columns))


def _dates(sheet: Sheet) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each line's year, and its day's slot. Only dates that start with the year are unambiguous."""
    digits = sheet["date"].copy()
    for row in np.flatnonzero(np.strings.str_len(digits) > 8):
        digits[row] = re.sub(rb"^(\d{4})\D(\d\d)\D(\d\d)( 00:00:00)?$", rb"\1\2\3", digits[row])
    sheet.require("date", is_code(digits, 8, b"0123456789"), "is neither YYYYMMDD nor YYYY-MM-DD")
    figures = digits.astype("S8").view(np.uint8).reshape(-1, 8) - ord("0")
    number = np.einsum("ij,j", figures, 10 ** np.arange(7, -1, -1, dtype=np.int32))
    year, month, day = number // 10_000, number // 100 % 100, number % 100
    exists = (year >= 1700) & (month >= 1) & (month <= 12) & (day >= 1)
    sheet.require("date", exists & (day <= days_in(year, month)), "is not a day, as YYYYMMDD")
    return year, (month - 1) * 31 + day - 1


def _flagged(sheet: Sheet, name: str) -> NDArray[np.bool_]:
    flagged = is_filled(sheet[name])
    flagged[flagged] = ~np.isin(sheet[name][flagged], _NO_FLAG)
    good = ~flagged
    good[flagged] = np.strings.isupper(sheet[name][flagged])
    good[flagged] &= np.strings.str_len(sheet[name][flagged]) == 1
    sheet.require(name, good, "is not a flag of one capital letter")
    return flagged
