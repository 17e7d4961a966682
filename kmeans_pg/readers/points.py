"""Any CSV of points, with all its columns, for a table of its own."""

import re

import numpy as np

from kmeans_pg import progress
from kmeans_pg.errors import DataError, NotFoundError, suggest
from kmeans_pg.readers import delimited, headers, noaa
from kmeans_pg.readers.column_types import as_key, typed
from kmeans_pg.readers.delimited import LATITUDE, LONGITUDE, column_name
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Cells, Sheet, is_filled, quoted
from kmeans_pg.records import Floats, Rows

ROW_NUMBER = "row_number"

_ID = re.compile(r"(.+_|f|g|site|station|object)?id")
_THOUSANDS = re.compile(r"[-−+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_TAKEN = {"geom", "tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"}  # By us, or by PostgreSQL.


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
        return next(noaa.read_stations(file, every_column=True))
    header, x, y = headers.find_axes(file, x, y)
    sheet = delimited.read(file, header)
    decimal_comma = delimited.has_commas(sheet[x], sheet[y])
    if srid is None and not header.titles:
        progress.note(f"{file.name} has no header. Reading {x} as longitude and {y} as latitude.")
        srid = 4326
    srid = _checked_srid(file, x, y, srid)
    if decimal_comma and srid != 4326:
        _check_commas(sheet, x, y)
    axes = {name: delimited.plain_numbers(sheet, name, decimal_comma) for name in (x, y)}
    locations = _locations(sheet.with_columns(axes), x, y, srid)
    others = [name for name in sheet.columns if name not in axes]
    sheet = sheet.with_columns({_free_name(name, others): sheet[name] for name in others})
    if id and id not in sheet.columns and headers.is_position(id):
        id = headers.name_at(header, int(id))
    key = _key(sheet, id)
    columns: dict[str, Cells] = {} if key in sheet.columns else {key: np.arange(len(locations)) + 1}
    for name in sheet.columns:
        columns[name] = as_key(sheet[name]) if name == key else typed(sheet, name, decimal_comma)
    hint = f"Name a column of unique ids with --id, or pass --id {ROW_NUMBER}."
    rows = Rows((key,), columns, locations, srid, is_numbered=key not in sheet.columns)
    return sheet.without_repeats(rows, hint)


def _checked_srid(file: File, x: str, y: str, srid: int | None) -> int:
    if srid is None and not (LONGITUDE.fullmatch(x) and LATITUDE.fullmatch(y)):
        raise DataError(
            f'{file.name} does not say what "{x}" and "{y}" are measured in.',
            "Pass --srid: 4326 for degrees, a projection's EPSG code, or 0 for a plain plane.",
        )
    return 4326 if srid is None else srid


def _check_commas(sheet: Sheet, x: str, y: str) -> None:
    """Refuse coordinates in which every comma could as well set off thousands."""
    cells = np.concatenate([sheet[x], sheet[y]])
    cells = cells[np.strings.find(cells, ",") >= 0]
    if all(map(_THOUSANDS.fullmatch, cells)):
        raise DataError(
            f"{sheet.file.name} is ambiguous: in coordinates such as {quoted(cells[0])}, "
            "a comma may set off thousands or decimals.",
            "Save them with no thousands separator, and with a point for decimals.",
        )


def _locations(sheet: Sheet, x: str, y: str, srid: int) -> Floats:
    """(n, 2), with NaN for rows that lack a coordinate."""
    if srid == 4326:
        mend = "If these are not degrees, pass their projection's EPSG code as --srid."
        locations = sheet.degrees(x, y, most=360, optional=True, mend=mend)  # Grids count to 360.
    else:
        locations = np.column_stack([sheet.numbers(name, optional=True) for name in (x, y)])
    nowhere = np.isnan(locations).any(axis=1)
    if nowhere.all():
        raise DataError(
            f'{sheet.file.name} has no row with both "{x}" and "{y}".', headers.NAME_THEM
        )
    if nowhere.any():
        progress.warn(
            f"{sheet.file.name}, line {sheet.lines[nowhere.argmax()]}: a coordinate is missing. "
            f"Rows loaded without a geometry: {nowhere.sum():,}."
        )
    return locations


def _free_name(name: str, names: list[str]) -> str:
    """The name, with underscores added if a table cannot have it."""
    return delimited.free_name(name, {*_TAKEN, *names}) if name in _TAKEN else name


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
