"""CSV as people save it: any usual separator, a title above the header, blank rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.readers import plain_rows
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Cells, Sheet, ends_too_soon, is_filled, quoted
from kmeans_pg.tabular import Blobs

MAX_MEGABYTES = 1000  # About 20 million points.
MAX_CELL = 1 << 24  # Characters. A polygon as WKT can be long.
MAX_COLUMNS = 1000
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"]

_SEPARATORS = ",;\t| "
_OFTEN_UNQUOTED = "\t|"  # Many programs that write these separators never quote a cell.
_NUMBER = re.compile(r"[-−+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MISSING = np.array(MISSING, np.bytes_)
_BEGINS_MISSING = np.isin(np.arange(256), _MISSING.astype("S1").view(np.uint8))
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
    for header in possible_headers(file):
        if all(any(map(spelling.fullmatch, header.names)) for spelling in spellings):
            return header
    return None


def no_coordinates(file: File, hint: str) -> DataError:
    """The error for a file in which no header names coordinates."""
    file.check_not_a_look_alike()
    if line := _first_line_if_data(file):
        return DataError(
            f"{file.name} has no header: {file.place(line)} holds data.",
            "Add a header line, or use --into TABLE and give the columns by number: "
            "--x 2 --y 1 if latitude is first and longitude second.",
        )
    tables = [header for header in possible_headers(file) if header.separator != " "]
    header = max(tables, key=lambda header: len(header.names), default=None)
    if header is None or len(header.names) < 2:
        return DataError(
            f"{file.name} is neither a CSV file nor in one of NOAA's fixed-width formats.",
            f"It starts with {quoted(next(filter(None, map(str.strip, file.head))))}.",
        )
    names = ", ".join(header.names[:12])
    return DataError(
        f"{file.name} has no header that names a latitude and a longitude. "
        f"{file.place(header.line).capitalize()} has: {names}.",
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
    """All the cells below the header. Columns with neither a name nor a value are left out."""
    sheets, columns = list(batches(file, header)), {}
    for name, has_title in zip(names_of(file, header), header.names, strict=True):
        cells = np.concatenate([sheet.columns[name].padded(limit=1000) for sheet in sheets])
        if has_title or is_filled(cells).any():
            columns[name] = cells
    return Sheet(file, np.concatenate([sheet.lines for sheet in sheets]), columns)


def names_of(file: File, header: Header) -> list[str]:
    """A name for each column, also for those that have no title."""
    if len(header.names) > MAX_COLUMNS:
        raise DataError(f"{file.name} has over {MAX_COLUMNS:,} columns.", "Remove some.")
    for index, name in enumerate(header.names):
        if name and name in header.names[:index]:
            raise file.error(header.line, f'two columns are named "{name}"', "Rename one.")
    return unique_names(header.names)


def unique_names(names: list[str]) -> list[str]:
    unique: list[str] = []
    for number, name in enumerate(names, 1):
        is_free = name and name not in unique
        unique.append(name if is_free else free_name(name or f"column_{number}", names + unique))
    return unique


def batches(file: File, header: Header) -> Iterator[Sheet]:
    """The rows below the header, with each column as `Blobs`. Empty cells are NULL."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    names, text = names_of(file, header), _Text(file, header.line)
    quoting = not _is_unquoted(file, header)
    lengths, last_line = np.zeros(0, int), 0  # Of the last column's cells.
    while block := text.next_block():
        if columns := plain_rows.cut(block, header.separator, len(names), quoting):
            lines = np.arange(len(columns[0]), dtype=np.int32) + text.line + 1
            text.line += len(lines)
        else:
            lines, columns = _parse(file, header, text, block, quoting)
        has_cells = np.any([column.lengths > 0 for column in columns], axis=0)
        if not has_cells.all():
            lines, columns = lines[has_cells], [column[has_cells] for column in columns]
        if len(lines):
            # The shortest of the earlier cells are all that `ends_too_soon` needs of a long file.
            lengths = np.append(np.sort(lengths)[:50], columns[-1].lengths.clip(0))
            last_line = lines[-1]
            yield Sheet(file, lines, dict(zip(names, columns, strict=True)))
        if text.line > 65_536:
            progress.step(f"Reading {file.name}: {text.line:,} lines")
    if not last_line:
        raise DataError(f"{file.name} has a header, but no rows.")
    if text.ending not in '\n\r"' and ends_too_soon(lengths):
        raise file.cut_off(last_line)


def without_missing(cells: Cells) -> Cells:
    """The cells, with NA, NULL and the like made empty."""
    suspects = np.flatnonzero(_BEGINS_MISSING[cells.view(np.uint8)[:: cells.itemsize]])
    if len(missing := suspects[np.isin(cells[suspects], _MISSING)]):
        cells = cells.copy()
        cells[missing] = b""
    return cells


def has_commas(*columns: Cells) -> bool:
    return any(b"," in cells.tobytes() for cells in columns)


def plain_numbers(sheet: Sheet, name: str, decimal_comma: bool) -> Cells:
    """A column of numbers, respelled as Python reads them."""
    cells = sheet[name]
    if decimal_comma:
        problem = "has a point, but the coordinates have decimal commas"
        sheet.require(name, np.strings.find(cells, b".") < 0, problem)
        cells = np.frombuffer(cells.tobytes().replace(b",", b"."), cells.dtype)
    if not cells.tobytes().isascii():
        cells = np.array([cell.replace("−".encode(), b"-") for cell in cells.tolist()])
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


def possible_headers(file: File) -> Iterator[Header]:
    for separator in _SEPARATORS:
        for start in range(len(file.head)):
            cells, length = first_row(file.head[start:], separator)
            yield as_header(start + length, separator, cells)


def _first_line_if_data(file: File) -> int | None:
    """The first line that has two numbers, unless a row as wide is above it."""
    rows = list(possible_headers(file))
    data = [row for row in rows if sum(map(is_number, row.titles)) >= 2]
    if not data:
        return None
    first = min(data, key=lambda row: (row.line, row.separator in ", "))
    above = [row for row in rows if row.separator == first.separator and row.line < first.line]
    return None if any(len(row.titles) >= len(first.titles) for row in above) else first.line


class _Text:
    """A file's text in blocks of whole lines, after the first few lines."""

    def __init__(self, file: File, skipped: int) -> None:
        self.line, self.ending = skipped, ""  # The last line and character that were taken.
        self.blocks = file.blocks(MAX_MEGABYTES)
        first = _lines(next(self.blocks, ""))
        for _ in range(skipped):
            first.readline()
        self.blocks = chain(filter(None, [first.read()]), self.blocks)

    def next_block(self) -> str:
        block = next(self.blocks, "")
        self.ending = block[-1:] or self.ending
        return block

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(_lines, self.blocks))


def _lines(block: str) -> io.StringIO:
    return io.StringIO(block, newline="")


def _is_unquoted(file: File, header: Header) -> bool:
    """Whether quotation marks are ordinary text.

    The first line that is not a whole row of CSV decides. If a quoted cell there held a separator
    or a line break, that line or the next would not have the cells of a row without quoting.
    """
    separator, width = header.separator, len(header.names)
    if separator not in _OFTEN_UNQUOTED or not any('"' in b for b in file.blocks(MAX_MEGABYTES)):
        return False
    lines = filter(str.strip, _Text(file, header.line))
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


def _parse(
    file: File, header: Header, text: _Text, block: str, quoting: bool
) -> tuple[NDArray[np.int32], list[Blobs]]:
    """The lines on which a block's rows start, and its columns. The last row may take more text."""
    waiting = list(_lines(block))

    def taken() -> Iterator[str]:
        yield from waiting
        while more := list(_lines(text.next_block())):
            waiting.extend(more)
            yield from more

    reader = csv.reader(
        taken(),
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    width, line, lines, found = len(header.names), text.line + 1, [], []
    try:
        for cells in reader:
            if len(cells) == width or _is_data(file, line, cells, header):
                lines.append(line)
                found += cells[:width]
            line = text.line + reader.line_num + 1
            if reader.line_num == len(waiting):
                break
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"a cell has over {csv.field_size_limit():,} characters"
            hint = "Remove that column, or close the quotation mark if one is open."
            raise file.error(line, problem, hint) from None
        hint = "Is a quotation mark unclosed, or the file cut off?"
        raise file.error(line, f"it is not valid CSV ({error})", hint) from None
    text.line += reader.line_num
    joined = np.frombuffer("\0".join([*map(str.strip, found), ""]).encode(), np.uint8)
    ends = np.flatnonzero(joined == 0)
    lengths = np.diff(ends, prepend=-1) - 1
    every = Blobs(joined, ends - lengths, np.where(lengths > 0, lengths, -1))
    return np.array(lines, np.int32), [every[index::width] for index in range(width)]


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
