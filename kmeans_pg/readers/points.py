"""Any CSV of points, with all its columns, for a table of its own."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.errors import DataError, NotFoundError, suggest
from kmeans_pg.readers import delimited, noaa
from kmeans_pg.readers.delimited import ELEVATION, LATITUDE, LONGITUDE, column_name
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Rows, Sheet, is_filled, quoted
from kmeans_pg.records import Floats

ROW_NUMBER = "row_number"

_PLAIN_AXES = tuple(
    re.compile(rf"(point_|coord_?)?{axis}(_?coord(inate)?)?|{word}(_m)?")
    for axis, word in (("x", "easting"), ("y", "northing"))
)
_ID = re.compile(r"(.+_|f|g|site|station|object)?id")
# Leading zeros, a plus sign or more digits than a bigint holds make a code, not a quantity.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(
    r"-?(0|[1-9][0-9]{0,17}|(?=\.))(\.[0-9]+([eE][0-9]{1,2})?)?([eE][-+][0-9]{1,3})?"
)
_TAKEN = {"geom", "tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"}  # By us, or by PostgreSQL.
_NAME_THEM = "Name the columns of coordinates with --x and --y."


def read(
    file: File,
    x: str | None = None,
    y: str | None = None,
    srid: int | None = None,
    id: str | None = None,
) -> Rows:
    """The points of a CSV file, or the stations of a list in NOAA's format."""
    if noaa.is_station_list(file):
        if x or y or id or srid not in (None, 4326):
            raise DataError(
                f"{file.name} is in NOAA's format.", "Leave out --x, --y, --id and --srid."
            )
        return next(noaa.read_stations(file))
    header, x, y = _find_axes(file, x, y)
    sheet = delimited.read(file, header)
    decimal_comma = delimited.has_commas(sheet[x], sheet[y])
    srid = _checked_srid(file, x, y, srid)
    axes = {name: delimited.plain_numbers(sheet[name], decimal_comma) for name in (x, y)}
    locations = _locations(sheet.with_columns(axes), x, y, srid)
    sheet = sheet.with_columns({n: cells for n, cells in sheet.columns.items() if n not in axes})
    key = _key(sheet, id)
    columns = {} if key in sheet.columns else {key: np.arange(1, len(locations) + 1)}
    for name in sheet.columns:
        stored = name
        while stored in _TAKEN or (stored != name and stored in sheet.columns):
            stored += "_"
        columns[stored] = _typed(sheet, name, decimal_comma, is_key=name == key)
        key = stored if name == key else key
    hint = f"Name a column of unique ids with --id, or pass --id {ROW_NUMBER}."
    return sheet.without_repeats(Rows((key,), columns, locations, srid), hint)


def _find_axes(file: File, x: str | None, y: str | None) -> tuple[delimited.Header, str, str]:
    if x and y:
        choices = [tuple(re.compile(re.escape(column_name(title))) for title in (x, y))]
    else:
        choices = [(LONGITUDE, LATITUDE), _PLAIN_AXES]
    for axes in choices:
        if header := delimited.header_with(file, *axes):
            x, y = (delimited.only_match(file, header.names, axis, _NAME_THEM) for axis in axes)
            if x and y and x != y:
                return header, x, y
    raise delimited.no_coordinates(file, _NAME_THEM)


def _checked_srid(file: File, x: str, y: str, srid: int | None) -> int:
    if srid is None and not (LONGITUDE.fullmatch(x) and LATITUDE.fullmatch(y)):
        raise DataError(
            f'{file.name} does not say what "{x}" and "{y}" are measured in.',
            "Pass --srid: 4326 for degrees, a projection's EPSG code, or 0 for a plain plane.",
        )
    return 4326 if srid is None else srid


def _locations(sheet: Sheet, x: str, y: str, srid: int) -> Floats:
    """(n, 2), with NaN for rows that lack a coordinate."""
    if srid == 4326:
        locations = sheet.degrees(x, y, optional=True)
    else:
        locations = np.column_stack([sheet.numbers(name, optional=True) for name in (x, y)])
    nowhere = np.isnan(locations).any(axis=1)
    if nowhere.all():
        raise DataError(f'{sheet.file.name} has no row with both "{x}" and "{y}".', _NAME_THEM)
    if nowhere.any():
        progress.warn(
            f"{sheet.file.name}, line {sheet.lines[nowhere.argmax()]}: a coordinate is missing. "
            f"Rows loaded without a geometry: {nowhere.sum():,}."
        )
    return locations


def _key(sheet: Sheet, chosen: str | None) -> str:
    """The column of ids: the chosen one, "id", or a first column named like "site_id".

    A name that is not in the sheet stands for the rows' numbers.
    """
    names = list(sheet.columns)
    if chosen:
        key = column_name(chosen)
        if key not in (*names, ROW_NUMBER):
            problem = f"{sheet.file.name} has no column {quoted(chosen)}."
            raise NotFoundError(problem, suggest(key, [*names, ROW_NUMBER]))
    else:
        has_id = "id" in names and is_filled(sheet["id"]).all()
        key = names[0] if names and not has_id and _ID.fullmatch(names[0]) else "id"
    if key in names:
        hint = f"Name another column with --id, or pass --id {ROW_NUMBER}."
        sheet.require(key, is_filled(sheet[key]), "", hint)
    return key


def _typed(sheet: Sheet, name: str, decimal_comma: bool, is_key: bool) -> NDArray[Any]:
    """A column as whole numbers or decimals if every cell is one, and else as the text it is."""
    cells = sheet[name] if is_key else delimited.plain_numbers(sheet[name], decimal_comma)
    filled = is_filled(cells)
    texts = cells[filled].tolist()
    if texts and all(map(_INTEGER.fullmatch, texts)):
        whole = np.zeros(len(cells), np.int64)
        whole[filled] = list(map(int, texts))
        return whole if filled.all() else np.ma.array(whole, mask=~filled)
    if is_key or not texts:
        return sheet[name]
    odd = next((row for row, text in enumerate(texts) if not _DECIMAL.fullmatch(text)), None)
    if odd is None:
        values = sheet.with_columns({name: cells}).numbers(name, optional=True)
        if ELEVATION.fullmatch(name):
            values[values == noaa.NO_ELEVATION] = np.nan
        return values
    if _are_mostly_quantities(texts[:: 1 + len(texts) // 1000]):
        row = np.flatnonzero(filled)[odd]
        progress.warn(
            f"{sheet.file.name}, line {sheet.lines[row]}: {quoted(sheet[name][row])} is not a "
            f'number, so column "{name}" is stored as text.'
        )
    return sheet[name]


def _are_mostly_quantities(texts: list[str]) -> bool:
    others = [text for text in texts if not _DECIMAL.fullmatch(text)]
    return len(others) < len(texts) / 2 and not any(map(str.isdigit, others))  # Codes, as 00123.
