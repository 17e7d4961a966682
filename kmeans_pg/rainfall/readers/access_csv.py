"""NOAA's `access/ID.csv`: a line for each day, with a value and its flags for each element.

NOAA's other exports have the same header, but are in inches or millimetres. Only these files pad
each value to five characters, which shows that it is in tenths.
"""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from kmeans_pg.rainfall.daily_arrays import ELEMENTS, Years
from kmeans_pg.rainfall.readers import by_day
from kmeans_pg.rainfall.readers.year_grouping import group_by_year
from kmeans_pg.readers.files import FETCH_AGAIN, File
from kmeans_pg.readers.sheet import Sheet, quoted

_HEADER = re.compile(rb'"?STATION"?,"?DATE"?,.*_ATTRIBUTES')
_TENTHS = re.compile(r"(?=.{5}$) *-?\d+")
_VALUES_AT_ONCE = 20_000
_UNITS = "The file is in units that it does not state. Load an unchanged file from NOAA."


def recognises(file: File) -> bool:
    return any(map(_HEADER.match, file.first_lines[:1]))


def read(file: File) -> Iterator[Years]:
    return group_by_year(file, map(by_day.entries, _sheets(file)))


def _sheets(file: File) -> Iterator[Sheet]:
    values = _values(file)
    while batch := list(islice(values, _VALUES_AT_ONCE)):
        lines, *cells = zip(*batch, strict=True)
        columns = (np.array([cell.strip().encode() for cell in column]) for column in cells)
        yield Sheet(file, np.array(lines), dict(zip(by_day.COLUMNS, columns, strict=True)))


def _values(file: File) -> Iterator[tuple[int | str, ...]]:
    """Each value's line, followed by the cells that a by-station file has for it."""
    blocks = (block.splitlines() for block in file.blocks(megabytes=500))
    rows = csv.reader(chain.from_iterable(blocks), strict=True)
    try:
        header = next(rows)
        kept = [name for name in map(bytes.decode, ELEMENTS) if name in header]
        if bare := [name for name in kept if f"{name}_ATTRIBUTES" not in header]:
            raise file.error(1, f"{bare[0]} has no column of flags", _UNITS)
        columns = [(name, header.index(name), header.index(f"{name}_ATTRIBUTES")) for name in kept]
        for row in filter(any, rows):
            if len(row) != len(header):
                raise csv.Error
            for element, value, flags in columns if row != header else ():
                if _TENTHS.fullmatch(row[value]):
                    measurement, quality, *_ = f"{row[flags]},".split(",")
                    yield rows.line_num, row[0], row[1], element, row[value], measurement, quality
                elif row[value].strip():
                    problem = f"{element} {quoted(row[value])} is not padded as NOAA's tenths are"
                    raise file.error(rows.line_num, problem, _UNITS)
    except csv.Error:
        hint = f"Is the file cut off? {FETCH_AGAIN}"
        raise file.error(rows.line_num, "it is not a whole row", hint) from None
