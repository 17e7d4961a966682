"""CSV as people save it: any usual separator, a title above the header, blank rows."""

import csv
import io
import re
import unicodedata
from array import array
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np
from numpy.dtypes import StringDType

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Cells, Sheet, ends_too_soon, is_filled, quoted

MAX_MEGABYTES = 1000  # About 20 million points.
MAX_COLUMNS = 1000
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"]

_SEPARATORS = ",;\t| "
_OFTEN_UNQUOTED = "\t|"  # Many programs that write these separators never quote a cell.
_NUMBER = re.compile(r"[-−+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_CELLS_AT_ONCE = 100_000
_MOST_HEADER_LINES = 50
_DEGREES = r"(_?(dd|deg|degs|degrees|decimal|decimal_degrees|wgs_?84|n|e))*"
_OWNER = r"((decimal|dec|station|stn|site|geo|gps|point)_?)?"
LONGITUDE = re.compile(rf"{_OWNER}(lon|lng|long|longitude|longitud|längengrad){_DEGREES}")
LATITUDE = re.compile(rf"{_OWNER}(lat|latitude|latitud|breitengrad){_DEGREES}")
ELEVATION = re.compile(rf"{_OWNER}(elev|elevation|alt|altitude)(_?(m|meters|metres))?")


@dataclass(frozen=True)
class Header:
    line: int  # Its last, from 1.
    separator: str
    names: list[str]  # As `column_name` spells them.
    titles: list[str]  # As the file does. Empty if it has no header.


def column_name(title: str) -> str:
    """A title as a name that needs no quotes in SQL: "Elevation (m)" is elevation_m."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", title).lower())
    return "_".join(words).encode()[:60].decode(errors="ignore")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def free_name(name: str, taken: Container[str]) -> str:
    """The name, with underscores added until it is not taken."""
    while name in taken:
        name += "_"
    return name


def header_with(file: File, *spellings: re.Pattern[str]) -> Header | None:
    """The first of the top lines that has a name of each spelling, under some separator."""
    for header in _possible_headers(file):
        if all(any(map(spelling.fullmatch, header.names)) for spelling in spellings):
            return header
    return None


def no_coordinates(file: File, hint: str) -> DataError:
    """The error for a file in which no header names coordinates."""
    file.check_not_a_look_alike()
    if line := _first_line_if_data(file):
        return DataError(
            f"{file.name} has no header: line {line} holds data.",
            "Add a header line, or use --into TABLE and give the columns by number: "
            "--x 2 --y 1 if latitude is first and longitude second.",
        )
    tables = [header for header in _possible_headers(file) if header.separator != " "]
    header = max(tables, key=lambda header: len(header.names), default=None)
    if header is None or len(header.names) < 2:
        return DataError(
            f"{file.name} is neither a CSV file nor in one of NOAA's fixed-width formats.",
            f"It starts with {quoted(next(filter(None, map(str.strip, file.head))))}.",
        )
    names = ", ".join(header.names[:12])
    return DataError(
        f"{file.name} has no header that names a latitude and a longitude. "
        f"Line {header.line} has: {names}.",
        hint,
    )


def only_match(file: File, names: list[str], spelling: re.Pattern[str], hint: str) -> str | None:
    """The one name that has this spelling, if any."""
    found = list(filter(spelling.fullmatch, names))
    if len(found) > 1:
        raise DataError(
            f'{file.name} is ambiguous: columns "{found[0]}" and "{found[1]}" mean the same.', hint
        )
    return found[0] if found else None


def read(file: File, header: Header) -> Sheet:
    """The cells below the header. Columns with neither a name nor a value are left out."""
    width = len(header.names)
    if width > MAX_COLUMNS:
        raise DataError(f"{file.name} has over {MAX_COLUMNS:,} columns.", "Remove some.")
    lines, text = array("i"), _Text(file)
    records = _records(file, header, text, lines)
    pieces: list[list[Cells]] = [[] for _ in header.names]
    while block := list(chain.from_iterable(islice(records, _CELLS_AT_ONCE // width))):
        block = list(map(str.strip, block))
        for index, column in enumerate(pieces):
            column.append(np.array(block[index::width], StringDType()))
    if not lines:
        raise DataError(f"{file.name} has a header, but no rows.")
    columns: dict[str, Cells] = {}
    for index, name in enumerate(header.names):
        cells = np.concatenate(pieces.pop(0))
        if name in columns:
            raise file.error(header.line, f'two columns are named "{name}"', "Rename one.")
        if name or is_filled(cells).any():
            columns[name or free_name(f"column_{index + 1}", header.names)] = cells
    if text.ending not in '\n\r"' and ends_too_soon(np.strings.str_len(cells)):
        raise file.cut_off(lines[-1])
    return Sheet(file, np.asarray(lines), columns)


def without_missing(cells: Cells) -> Cells:
    """The cells, with NA, NULL and the like made empty."""
    suspects = np.flatnonzero(np.isin(cells.astype("U1"), [word[0] for word in MISSING]))
    missing = [row for row in suspects.tolist() if cells[row] in MISSING]
    if missing:
        cells = cells.copy()
        cells[missing] = ""
    return cells


def has_commas(*columns: Cells) -> bool:
    return any((np.strings.find(cells, ",") >= 0).any() for cells in columns)


def plain_numbers(sheet: Sheet, name: str, decimal_comma: bool) -> Cells:
    """A column of numbers, respelled as Python reads them."""
    cells = sheet[name]
    if decimal_comma:
        problem = "has a point, but the coordinates have decimal commas"
        sheet.require(name, np.strings.find(cells, ".") < 0, problem)
        cells = np.strings.replace(cells, ",", ".")
    if np.strings.startswith(cells, "−").any():
        cells = np.strings.replace(cells, "−", "-")
    return without_missing(cells)


def as_header(line: int, separator: str, cells: list[str]) -> Header:
    titles = list(map(str.strip, cells))
    while titles and not titles[-1]:
        titles.pop()
    return Header(line, separator, list(map(column_name, titles)), titles)


def first_row(lines: list[str], separator: str) -> tuple[list[str], int]:
    """The cells of the first row, and how many lines it takes."""
    lines = lines[:_MOST_HEADER_LINES]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:  # A stray quotation mark must not swallow the lines below.
        return lines[0].rstrip("\n").split(separator), 1


def _possible_headers(file: File) -> Iterator[Header]:
    for separator in _SEPARATORS:
        for start in range(len(file.head)):
            cells, length = first_row(file.head[start:], separator)
            yield as_header(start + length, separator, cells)


def _first_line_if_data(file: File) -> int | None:
    """The first line that has two numbers, unless a row as wide is above it."""
    rows = list(_possible_headers(file))
    data = [row for row in rows if sum(map(is_number, row.titles)) >= 2]
    if not data:
        return None
    first = min(data, key=lambda row: (row.line, row.separator in ", "))
    above = [row for row in rows if row.separator == first.separator and row.line < first.line]
    return None if any(len(row.titles) >= len(first.titles) for row in above) else first.line


class _Text:
    """A file's lines, and once they are read its last character."""

    def __init__(self, file: File) -> None:
        self.file, self.ending = file, ""

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._split, self.file.blocks(MAX_MEGABYTES)))

    def _split(self, block: str) -> Iterator[str]:
        self.ending = block[-1]
        return io.StringIO(block, newline="")


def _is_unquoted(file: File, header: Header) -> bool:
    """Whether quotation marks are ordinary text.

    The first line that is not a whole row of CSV decides. If a quoted cell there held a separator
    or a line break, that line or the next would not have the cells of a row without quoting.
    """
    separator, width = header.separator, len(header.names)
    if separator not in _OFTEN_UNQUOTED or not any('"' in b for b in file.blocks(MAX_MEGABYTES)):
        return False
    lines = filter(str.strip, islice(_Text(file), header.line, None))
    for line, following in pairwise(chain(lines, [separator * width])):
        if '"' in line and not _is_whole_row(line, separator, width):
            cells = line.split(separator)
            may_run_on = cells[-1].lstrip().startswith('"')
            return len(cells) >= width and (
                following.count(separator) + 1 >= width or not may_run_on
            )
    return False


def _is_whole_row(line: str, separator: str, width: int) -> bool:
    try:
        [cells] = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
    except csv.Error:
        return False
    return len(cells) >= width or line.startswith("#")


def _records(file: File, header: Header, text: _Text, lines: "array[int]") -> Iterator[list[str]]:
    """Each row's cells. The line on which it starts is added to `lines`."""
    reader = csv.reader(
        islice(text, header.line, None),
        delimiter=header.separator,
        quoting=csv.QUOTE_NONE if _is_unquoted(file, header) else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    width, line = len(header.names), header.line + 1
    try:
        for cells in reader:
            is_plain = len(cells) == width and cells[0].strip()
            if is_plain or _is_data(file, line, cells, header):
                lines.append(line)
                yield cells if is_plain else cells[:width]
            line = header.line + reader.line_num + 1
            if not line % 65_536:
                progress.step(f"Reading {file.name}: {line:,} lines")
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"a cell has over {csv.field_size_limit():,} characters"
            hint = "Remove that column, or close the quotation mark if one is open."
            raise file.error(line, problem, hint) from None
        hint = "Is a quotation mark unclosed, or the file cut off?"
        raise file.error(line, f"it is not valid CSV ({error})", hint) from None


def _is_data(file: File, line: int, cells: list[str], header: Header) -> bool:
    """False for a blank row or a comment. Refuses a row that does not fit under the header."""
    width, model = len(header.names), "header" if header.titles else "first row"
    if not "".join(cells).strip() or (cells[0].startswith("#") and len(cells) < width):
        return False
    problem = f"the {model} has {width} cells, but this row has {len(cells)}"
    if len(cells) < width:
        raise file.error(line, problem, "Is the file cut off? If not, mend or remove that line.")
    if "".join(cells[width:]).strip():
        raise file.error(line, problem, "Put quotes around cells that hold the separator.")
    return True
