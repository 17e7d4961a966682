"""Finding the columns that locate the rows: by their names, by number, or as WKT."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kmeans_pg import progress
from kmeans_pg.errors import DataError, NotFoundError, OptionError, suggest
from kmeans_pg.readers import delimited
from kmeans_pg.readers.delimited import LATITUDE, LONGITUDE, MISSING, Header, column_name, is_number
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import quoted

NAME_THEM = "Name the columns of coordinates with --x and --y, or one of WKT with --wkt."

_SEPARATORS = "\t;|, "  # Commas and spaces come last, as they also occur inside cells.
_PLAIN_AXES = tuple(
    re.compile(rf"(point_|coord_?)?{axis}(_?coord(inate)?)?|{word}(_m)?")
    for axis, word in (("x", "easting"), ("y", "northing"))
)
_LATITUDE_WORD = re.compile(r"latitude|(?<![^_])lat(?![^_\d])")  # As in pickup_lat.
_WKT = re.compile(
    r'"?(SRID=\d+; *)?((MULTI)?(POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION) *Z?M? *(\(|EMPTY)',
    re.IGNORECASE,
)
Axes = tuple[str, ...]  # The names of x and y, or that of a column of WKT.


def find_axes(file: File, x: str | None, y: str | None, wkt: str | None) -> tuple[Header, Axes]:
    """The header of a CSV file, and its axes. Names in a header come before numbers."""
    for spellings in [] if wkt else _spellings(x, y):
        header = delimited.header_with(file, *spellings)
        if header and (axes := _spelled(file, header.names, spellings)):
            titles = [header.titles[header.names.index(name)] for name in axes]
            if not all(map(is_number, titles)) or _is_from_pandas(file, header):
                return header, axes
    if x and y:
        if is_position(x) and is_position(y):
            return _by_number(file, int(x), int(y))
        raise delimited.no_coordinates(file, NAME_THEM)
    if found := _header_above_wkt(file):
        header, names = found
        if wkt:
            return header, (column(file, delimited.names_of(file, header), wkt),)
        if len(names) > 1:
            problem = f"{file.name} has several columns of WKT: {', '.join(names)}."
            raise DataError(problem, "Choose one with --wkt.")
        return header, (names[0],)
    if wkt:
        if header := delimited.header_with(file, re.compile(re.escape(column_name(wkt)))):
            return header, (column_name(wkt),)
        raise NotFoundError(f"{file.name} has no column {quoted(wkt)}.")
    for header in delimited.possible_headers(file):
        if axes := _only_pair(file, header.names):
            return header, axes
    raise delimited.no_coordinates(file, NAME_THEM)


def axes_among(file: File, names: list[str], x: str | None, y: str | None, wkt: str | None) -> Axes:
    """The axes of a table that has names, but no geometry."""
    if given := [name for name in (x, y, wkt) if name]:
        return tuple(column(file, names, name) for name in given)
    for spellings in _spellings(None, None):
        if axes := _spelled(file, names, spellings):
            return axes
    if axes := ("wkt",) if "wkt" in names else _only_pair(file, names):
        return axes
    problem = f"{file.name} has no geometry. Its columns are: {', '.join(names[:12])}."
    raise DataError(problem, NAME_THEM)


def column(file: File, names: list[str], given: str, *others: str) -> str:
    """The column that a user means by a name or a number. `others` are allowed names, too."""
    if (name := column_name(given)) in (*names, *others):
        return name
    if is_position(given) and 0 < int(given) <= len(names):
        return names[int(given) - 1]
    problem = f"{file.name} has no column {quoted(given)}."
    raise NotFoundError(problem, suggest(name, [*names, *others]))


def are_degrees(axes: Axes) -> bool:
    """Whether the names say longitude and latitude."""
    if len(axes) != 2:
        return False
    return bool(LONGITUDE.fullmatch(axes[0]) and LATITUDE.fullmatch(axes[1])) or axes in _pairs(
        axes
    )


def _spellings(x: str | None, y: str | None) -> list[tuple[re.Pattern[str], ...]]:
    if x and y:
        if column_name(x) == column_name(y):
            raise OptionError("--x and --y name the same column.")
        return [tuple(re.compile(re.escape(column_name(title))) for title in (x, y))]
    return [(LONGITUDE, LATITUDE), _PLAIN_AXES]


def _spelled(file: File, names: list[str], spellings: tuple[re.Pattern[str], ...]) -> Axes:
    first, second = (delimited.only_match(file, names, each, NAME_THEM) for each in spellings)
    return (first, second) if first and second and first != second else ()


def _pairs(names: Sequence[str]) -> list[Axes]:
    """Names that differ only in the words for longitude and latitude."""
    return [
        (longitude, name)
        for name in filter(_LATITUDE_WORD.search, names)
        for word in ("longitude", "lon", "lng", "long")
        if (longitude := _LATITUDE_WORD.sub(word, name)) in names
    ]


def _only_pair(file: File, names: list[str]) -> Axes:
    if len(pairs := _pairs(names)) > 1:
        choices = "; ".join(f"--x {x} --y {y}" for x, y in pairs)
        raise DataError(f"{file.name} has several pairs of coordinates.", f"Choose one: {choices}.")
    return pairs[0] if pairs else ()


def _header_above_wkt(file: File) -> tuple[Header, list[str]] | None:
    """The last row with a word above the first cell of WKT, and the columns that hold WKT there."""
    found = []
    for separator in _SEPARATORS[:-1]:
        above: list[Header] = []
        for row in (row for row in delimited.possible_headers(file) if row.separator == separator):
            if places := [index for index, cell in enumerate(row.titles) if _WKT.match(cell)]:
                titled = [each for each in above if _is_word("".join(each.titles[places[0] :][:1]))]
                if titled:
                    names = [name_at(titled[-1], place + 1) for place in places]
                    found.append((titled[-1], names))
                break
            above.append(row)
    return max(found, key=lambda each: len(each[0].names), default=None)


def is_position(column: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,4}", column))


def name_at(header: Header, number: int) -> str:
    """The name that `delimited.read` gives to a column, counted from 1."""
    name = header.names[number - 1] if 0 < number <= len(header.names) else ""
    return name or delimited.free_name(f"column_{number}", header.names)


def _by_number(file: File, x: int, y: int) -> tuple[Header, Axes]:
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
    header = replace(header, names=[names.get(*each) for each in enumerate(header.names)])
    return header, (names[x - 1], names[y - 1])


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
