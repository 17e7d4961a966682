"""GHCND station lists that have been through a spreadsheet, R or pandas."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.readers import delimited, noaa
from kmeans_pg.readers.delimited import ELEVATION, LATITUDE, LONGITUDE
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Cells, Sheet, is_filled
from kmeans_pg.records import Rows

MAX_NAME = 200

_SPELLINGS = {
    "latitude": LATITUDE,
    "longitude": LONGITUDE,
    "elevation": ELEVATION,
    "state": re.compile(r"st|state(_?(code|abbr))?"),
    "name": re.compile(r"((station|stn|site)_?)?name?"),
    "gsn": re.compile(r"gsn(_?flag)?"),
    "hcn_crn": re.compile(r"hcn(_?crn)?(_?flag)?"),
    "wmo_id": re.compile(r"wmo(_?id)?"),
}
_ID_PREFIX = "GHCND:"  # As NOAA's Climate Data Online writes ids.
_ID = re.compile(rf"({_ID_PREFIX})?(?=[\w-]*\d){noaa.STATION_ID}")
_RENAME = "Rename or remove one of them."


def recognises(file: File) -> bool:
    """Whether it has coordinates and GHCND ids, and is no series of observations."""
    header = delimited.header_with(file, LONGITUDE, LATITUDE)
    if header is None or "date" in header.names:
        return False
    rows = "".join(file.head[header.line :])
    return any(map(_ID.fullmatch, re.findall(r"[\w:-]+", rows)))


def read(file: File) -> Iterator[Rows]:
    header = delimited.header_with(file, LONGITUDE, LATITUDE)
    assert header is not None
    sheet = delimited.read(file, header)
    titles = {"id": _id_column(sheet)}
    others = [name for name in sheet.columns if name != titles["id"]]
    for field, spelling in _SPELLINGS.items():
        if title := delimited.only_match(file, others, spelling, _RENAME):
            titles[field] = title
    if unused := [name for name in others if name not in titles.values()]:
        progress.note(f"{file.name}: leaving out {', '.join(unused)}. --into keeps every column.")
    sheet = sheet.with_columns({field: sheet[title] for field, title in titles.items()})
    columns = {field: _as_noaa(sheet, field) for field in titles}
    # A column that was emptied says nothing, so it must not blank what is stored.
    needed = ("latitude", "longitude")
    told = {
        field: cells
        for field, cells in columns.items()
        if field in needed or is_filled(cells).any()
    }
    yield noaa.stations(sheet.with_columns(told))


def _id_column(sheet: Sheet) -> str:
    """Found by its values: a column named "id" may hold row numbers or WMO ids."""
    found = [
        name
        for name, cells in sheet.columns.items()
        if 2 * sum(bool(_ID.fullmatch(cell)) for cell in _decoded(cells[:100])) >= len(cells[:100])
    ]
    if not found:
        raise DataError(
            f"{sheet.file.name} has no column of GHCND ids, such as USW00012918.",
            "To load it as a table of its own, add --into TABLE.",
        )
    for other in found[1:]:
        if (sheet[other] != sheet[found[0]]).any():
            both = f'columns "{found[0]}" and "{other}" both hold station ids'
            raise DataError(f"{sheet.file.name} is ambiguous: {both}.", _RENAME)
    return found[0]


def _as_noaa(sheet: Sheet, field: str) -> Cells:
    """A column as NOAA's own file would spell it."""
    cells = sheet[field]
    is_short = np.strings.str_len(cells) <= MAX_NAME  # In bytes, of which a character has several.
    is_short[~is_short] = [len(text) <= MAX_NAME for text in _decoded(cells[~is_short])]
    sheet.require(field, is_short, f"is over {MAX_NAME} characters")
    if field in ("latitude", "longitude", "elevation"):
        decimal_comma = delimited.has_commas(sheet["latitude"], sheet["longitude"])
        cells = delimited.plain_numbers(sheet, field, decimal_comma)
    elif field != "name":
        cells = delimited.without_missing(cells)
    if respell := _RESPELLINGS.get(field):
        return np.array([respell(text).encode() for text in _decoded(cells)], np.bytes_)
    return cells


def _decoded(cells: Cells) -> list[str]:
    return [cell.decode(errors="replace") for cell in cells.tolist()]  # A long one may be cut.


def _gsn(cell: str) -> str:
    truths = dict.fromkeys(["TRUE", "T", "YES", "1"], "GSN")
    return (truths | dict.fromkeys(["FALSE", "F", "NO", "0"], "")).get(cell.upper(), cell.upper())


def _wmo_id(cell: str) -> str:
    """Spreadsheets drop leading zeros, and pandas adds a decimal."""
    return cell and re.sub(r"[.,]0+$", "", cell).zfill(5)


_RESPELLINGS: dict[str, Callable[[str], str]] = {
    "id": lambda cell: cell.removeprefix(_ID_PREFIX),
    "state": str.upper,
    "hcn_crn": str.upper,
    "gsn": _gsn,
    "wmo_id": _wmo_id,
}
