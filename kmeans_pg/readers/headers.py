"""Finding the columns of coordinates: by their usual names, by given names, or by number."""

import re
from dataclasses import replace

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.readers import delimited
from kmeans_pg.readers.delimited import LATITUDE, LONGITUDE, MISSING, Header, column_name, is_number
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import quoted

NAME_THEM = "Name the columns of coordinates with --x and --y."

_SEPARATORS = "\t;|, "  # Commas and spaces come last, as they also occur inside cells.
_PLAIN_AXES = tuple(
    re.compile(rf"(point_|coord_?)?{axis}(_?coord(inate)?)?|{word}(_m)?")
    for axis, word in (("x", "easting"), ("y", "northing"))
)


def find_axes(file: File, x: str | None, y: str | None) -> tuple[Header, str, str]:
    """The header, and the names of the two columns. Names in a header come before numbers."""
    if x and y:
        if column_name(x) == column_name(y):
            raise OptionError("--x and --y name the same column.")
        choices = [tuple(re.compile(re.escape(column_name(title))) for title in (x, y))]
    else:
        choices = [(LONGITUDE, LATITUDE), _PLAIN_AXES]
    for axes in choices:
        if header := delimited.header_with(file, *axes):
            first, second = (delimited.only_match(file, header.names, a, NAME_THEM) for a in axes)
            if first and second and first != second:
                titles = [header.titles[header.names.index(name)] for name in (first, second)]
                if not all(map(is_number, titles)) or _is_from_pandas(file, header):
                    return header, first, second
    if x and y and is_position(x) and is_position(y):
        return _by_number(file, int(x), int(y))
    raise delimited.no_coordinates(file, NAME_THEM)


def is_position(column: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,4}", column))


def name_at(header: Header, number: int) -> str:
    """The name that `delimited.read` gives to a column, counted from 1."""
    name = header.names[number - 1] if 0 < number <= len(header.names) else ""
    return name or delimited.free_name(f"column_{number}", header.names)


def _by_number(file: File, x: int, y: int) -> tuple[Header, str, str]:
    if not (x and y):
        raise OptionError("Columns are counted from 1, so there is no column 0.")
    found = [_header_above_numbers(file, each, x, y) for each in _SEPARATORS]
    header = next(filter(None, found), None)
    if header is None:
        file.check_not_a_look_alike()
        raise DataError(f"{file.name} has no row with numbers in columns {x} and {y}.", NAME_THEM)
    if not header.titles and (
        skipped := [line for line in file.head[: header.line] if line.strip()]
    ):
        progress.note(f"{file.name}: taking {quoted(skipped[-1].strip())} for a title.")
    names = {number - 1: name_at(header, number) for number in (x, y)}
    header = replace(header, names=[names.get(*column) for column in enumerate(header.names)])
    return header, names[x - 1], names[y - 1]


def _header_above_numbers(file: File, separator: str, x: int, y: int) -> Header | None:
    """The header of the rows that have numbers in these columns. If absent, it has no titles."""
    header, end, width = Header(0, separator, [], []), 0, 0
    while end < len(file.head):
        cells, length = delimited.first_row(file.head[end:], separator)
        end += length
        if not "".join(cells).strip():
            continue
        row = delimited.as_header(end, separator, cells)
        axes = [cells[number - 1].strip() for number in (x, y) if number <= len(cells)]
        if len(axes) < 2 or (cells[0].startswith("#") and any(map(is_number, axes))):
            if not (width or header.titles):
                header = replace(header, line=end)
        elif all(map(_is_word, axes)) or (not width and _is_from_pandas(file, row)):
            header = header if width else row
        else:
            width = width or len(cells)
            if all(map(is_number, axes)):
                names = header.names + [""] * (max(x, y) - len(header.names))
                return replace(header, names=names if header.titles else [""] * width)
    return None


def _is_word(cell: str) -> bool:
    return cell not in MISSING and bool(re.match(r"\W*[^\W\d]", cell))


def _is_from_pandas(file: File, header: Header) -> bool:
    """Whether it is the 0, 1, 2... that pandas writes above columns that have no names."""
    numbers = list(filter(None, header.titles))
    below, _ = delimited.first_row(file.head[header.line :] or [""], header.separator)
    stands_out = len(header.titles) > 2 or not all(map(str.isdigit, below))
    return numbers == list(map(str, range(len(numbers)))) and len(numbers) > 1 and stands_out
