"""NOAA's by-station and by-year CSV: a line for each station, day and element."""

import csv
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.days import ELEMENTS, Years, days_in
from kmeans_pg.errors import DataError
from kmeans_pg.readers import delimited, noaa
from kmeans_pg.readers.daily import stream
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Sheet, is_code, is_filled

# Each is wider than any good cell, so that cutting a bad one cannot make it good.
_WIDTHS = {"id": 16, "date": 24, "element": 8, "value": 16, "m_flag": 8, "q_flag": 8, "s_flag": 8}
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
    separator = next(filter(None, map(_LINE.match, file.first_lines)))[1].decode()
    _check_header(file)
    sheets = (_cut(file, lines, separator) for lines in stream.blocks(file, _LINE))
    return stream.gather(file, map(_entries, sheets))


def _check_header(file: File) -> None:
    """There need be none. If there is, it must not put the flags elsewhere."""
    quality = re.compile(r"q(uality)?_?flag")
    header = delimited.header_with(file, quality)
    if header and not any(map(quality.fullmatch, header.names[5:6])):
        raise file.error(header.line, "the quality flag is not the sixth column", _OWN_FILES)


def _cut(file: File, lines: stream.Lines, separator: str) -> Sheet:
    layout = [(name, f"S{width}") for name, width in _WIDTHS.items()]
    try:
        table = np.loadtxt(
            lines.texts,
            layout,
            comments=None,
            delimiter=separator,
            quotechar='"',
            usecols=range(len(layout)),
            ndmin=1,
            encoding="latin-1",
        )
    except ValueError:
        table = np.empty(0, layout)
    if len(table) != len(lines.texts):
        _refuse_odd_line(file, lines, separator)
    return Sheet(file, lines.numbers, {name: np.strings.strip(table[name]) for name in _WIDTHS})


def _refuse_odd_line(file: File, lines: stream.Lines, separator: str) -> None:
    for number, text in zip(lines.numbers, lines.texts, strict=True):
        cells = next(csv.reader([text.decode("latin-1")], delimiter=separator))
        if len(cells) < len(_WIDTHS) or text.count(b'"') % 2:
            problem = "it is not a whole line of id, date, element, value and three flags"
            raise file.error(number, problem, f"Is the file cut off? {_OWN_FILES}")
    raise file.error(lines.numbers[0], "a quotation mark is unclosed here or below")


def _entries(sheet: Sheet) -> stream.Entries:
    noaa.checked_ids(sheet)
    noaa.checked_elements(sheet)
    year, slot = _dates(sheet)
    values = sheet.numbers("value")
    sheet.require("value", values == values.round(), "is not in NOAA's whole tenths", _OWN_FILES)
    presumed = _flagged(sheet, "m_flag") & (sheet["m_flag"] == b"P")
    days = values[:, None], presumed[:, None], _flagged(sheet, "q_flag")[:, None]
    columns: list[NDArray[Any]] = [sheet.lines, sheet["id"], sheet["element"], year, slot, *days]
    kept = np.isin(sheet["element"], ELEMENTS)
    return stream.Entries(*(column[kept] for column in columns))


def _dates(sheet: Sheet) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each line's year, and its day's slot. Only dates that start with the year are unambiguous."""
    digits = sheet["date"].copy()
    for row in np.flatnonzero(np.strings.str_len(digits) > 8):
        digits[row] = re.sub(rb"^(\d{4})\D(\d\d)\D(\d\d)( 00:00:00)?$", rb"\1\2\3", digits[row])
    sheet.require("date", is_code(digits, 8, b"0123456789"), "is neither YYYYMMDD nor YYYY-MM-DD")
    number = sheet.with_columns({"date": digits}).numbers("date").astype(np.int32)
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
