"""The kinds of file that go into schema ghcnd. A new kind is a reader and a line in `KINDS`."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.rainfall.readers import access_csv, by_day, dly
from kmeans_pg.readers import delimited, noaa, station_csv
from kmeans_pg.readers.files import BinaryFileError, File, file_at, files_in


class Kind(NamedTuple):
    table: str  # In schema ghcnd.
    recognises: Callable[[File], bool]  # From `File.first_lines` alone.
    read: Callable[[File], Iterator[Any]]  # Batches of Rows, or for daily records of Years.


DAILY = "daily_years"
KINDS = [
    Kind(DAILY, dly.recognises, dly.read),
    Kind(DAILY, by_day.recognises, by_day.read),
    Kind(DAILY, access_csv.recognises, access_csv.read),
    Kind("stations", noaa.is_station_list, noaa.read_stations),
    Kind("inventory", noaa.is_inventory, noaa.read_inventory),
    Kind("countries", noaa.is_country_list, noaa.read_codes),
    Kind("states", noaa.is_state_list, noaa.read_codes),
    Kind("stations", station_csv.recognises, station_csv.read),
]


def recognise(paths: Iterable[Path]) -> Iterator[tuple[File, Kind]]:
    """Each file with its kind. Files of no known kind are refused, but passed over in a folder."""
    for path in paths:
        if path.is_dir():
            yield from _recognise_folder(path)
        else:
            yield identify(file_at(path))


def identify(file: File) -> tuple[File, Kind]:
    """The file with its kind, or an error that says what it seems to be instead."""
    if kind := _kind_of(file):
        return file, kind
    by_day.refuse_rearranged(file)
    if delimited.header_with(file, re.compile("station"), re.compile("date")):
        raise DataError(
            f"{file.name} holds dated observations in units that it does not state.",
            "Load NOAA's own files, whose units are fixed.",
        )
    if header := delimited.header_with(file, delimited.LONGITUDE, delimited.LATITUDE):
        delimited.read(file, header)  # Any fault of the table itself comes first.
        raise DataError(
            f"{file.name} has points, but no GHCND ids such as USW00012918.",
            "To load it as a table of its own, add --into TABLE.",
        )
    raise delimited.no_coordinates(file, "A station list needs columns id, latitude and longitude.")


def _kind_of(file: File) -> Kind | None:
    file = replace(file)  # A copy, lest thousands of files keep their first lines.
    return next((kind for kind in KINDS if kind.recognises(file)), None)


def _recognise_folder(folder: Path) -> Iterator[tuple[File, Kind]]:
    strangers, files = [], files_in(folder)
    for done, file in enumerate(files):
        progress.step(f"Looking through {folder}", done, len(files))
        try:
            if kind := _kind_of(file):
                yield file, kind
            else:
                strangers.append(f"{file.name} is no GHCND file.")
        except BinaryFileError as error:
            strangers.append(error.message)
    if len(strangers) == len(files):
        raise DataError(f"{folder} holds no GHCND file.", "Name a file to hear what it lacks.")
    if strangers:
        more = f" And {len(strangers) - 3:,} more." if len(strangers) > 3 else ""
        progress.warn(f"Passed over: {' '.join(strangers[:3])}{more}")
