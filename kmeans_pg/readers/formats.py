"""The formats that load into a table of their own. A file is recognised by its content."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.readers import archives, delimited, geometries, headers, isolated, noaa, tables
from kmeans_pg.readers.files import File, file_at, files_in
from kmeans_pg.readers.raw_table import NUMBERS_OR_DATES, OWN_GEOMETRY, Options, Source, choose
from kmeans_pg.readers.sheet import Sheet
from kmeans_pg.readers.soundness import SHAPEFILE_PARTS, parts_of
from kmeans_pg.tabular import Blobs, Table, Target, read_ahead

_LAYERS = {".gpkg", ".shp", ".geojson", ".fgb", ".kml", ".gpx", ".gdb", ".parquet", ".geoparquet"}
_TABLES = {".csv", ".tsv", ".xlsx", ".xlsm", ".ods", ".json"}
ENDINGS = _LAYERS | _TABLES | {".txt", ".zip", ".kmz", ".gz"}

_SIGNATURES = {
    rb"PK\x03\x04|PK\x05\x06": ".zip",
    rb"SQLite format 3\0": ".gpkg",
    rb"\0\0\x27\x0a": ".shp",
    rb"fgb\x03": ".fgb",
    rb"PAR1\x15": ".parquet",
}
_TEXT_SIGNATURES = {
    r'\s*\{\s*"': ".geojson",
    r"\s*(?=<).*?<(\w+:)?kml\b": ".kml",
    r"\s*(?=<).*?<gpx\b": ".gpx",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "content.xml"}
_PLAIN_NAME = re.compile(r"[\w .,()+-]+")


def is_data_file(path: Path) -> bool:
    """Whether a file, or a FileGDB's folder, is there and has the ending of a format of ours."""
    try:
        return (ending := path.suffix.lower()) in ENDINGS and (
            path.is_dir() if ending == ".gdb" else path.is_file()
        )
    except OSError:  # Such as a name that is too long for a file.
        return False


def read(path: Path, options: Options, target: Target | None = None) -> Table:
    """The table in a file, or in a folder."""
    file = File(path, str(path)) if path.is_dir() else file_at(path)
    with ExitStack() as stack:
        return tables.build(_Opener(stack).open(file, options), options, target)


class _Opener:
    """What it starts or writes lasts as long as the stack."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack, self.has_unzipped = stack, False

    def open(self, file: File, options: Options) -> Source:
        if file.path.is_dir():
            is_database = (file.path / "a00000001.gdbtable").is_file()
            return self.vector(file, ".gdb", options) if is_database else self.folder(file, options)
        if file.path.suffix.lower() in SHAPEFILE_PARTS:
            if not (shapes := parts_of(file.path).get(".shp")):
                raise DataError(f"{file.name} is part of a shapefile, whose .shp file is missing.")
            file = replace(file, path=shapes)
        ending = _format(file)
        if ending == ".zip":
            return self.zip(file, options)
        is_other_layer = options.layer and options.layer.casefold() != file.path.stem.casefold()
        if is_other_layer and ending not in (".gpkg", ".kml", ".gpx"):
            raise OptionError(f"{file.name} has only one layer.", "Leave out --layer.")
        if ending == ".parquet":
            return self.isolated("parquet.read", replace(file, unit="row"))
        return self.vector(file, ending, options) if ending else self.text(file, options)

    def text(
        self, file: File, options: Options, may_be: frozenset[str] = NUMBERS_OR_DATES
    ) -> Source:
        source = (
            _stations(file, options) if noaa.is_station_list(file) else _csv(file, options, may_be)
        )
        sheets = self.stack.enter_context(closing(read_ahead(iter(source.sheets))))
        return replace(source, sheets=sheets)

    def scratch(self) -> Path:
        folder = TemporaryDirectory(prefix="kmeans-pg-", ignore_cleanup_errors=True)
        return Path(self.stack.enter_context(folder))

    def zip(self, file: File, options: Options) -> Source:
        folder = self.scratch()
        with archives.opened(file) as archive:
            if is_workbook := _WORKBOOK_PARTS.intersection(archive.namelist()):
                if part := archive.testzip():
                    raise file.damaged(f"its part {part!r} fails its checksum")
            elif self.has_unzipped:
                raise DataError(f"{file.name} is a zip inside a zip.", "Unpack the outer one.")
            else:
                archive.extractall(folder)  # It keeps every name inside, and makes no links.
        if is_workbook:
            [sheet] = isolated.run("workbooks.as_csv", file, options.layer, folder / "sheet.csv")
            return self.text(sheet, options, NUMBERS_OR_DATES | {"boolean"})
        self.has_unzipped = True
        return self.open(File(folder, file.name), options)

    def folder(self, folder: File, options: Options) -> Source:
        """One of its files. A layer inside one of several is named as FILE/LAYER."""
        paths = {
            path.parent if path.suffix.lower() == ".gdbtable" else path
            for path in (each.path for each in files_in(folder.path))
            if "__MACOSX" not in path.relative_to(folder.path).parts
            and path.suffix.lower() in ENDINGS | {".gdbtable"}
        }
        found = {path.relative_to(folder.path).as_posix(): path for path in sorted(paths)}
        if not found:
            raise DataError(
                f"{folder.name} holds no shapefile, nor another file that can be loaded."
            )
        by_kind = (
            [
                name
                for name, path in found.items()
                if path.suffix.lower() in endings or path.is_dir()
            ]
            for endings in (_LAYERS, _TABLES, ENDINGS)
        )
        likely, layer = next(filter(None, by_kind)), options.layer
        wanted = layer if len(likely) > 1 else None
        if layer is not None:
            stems = [name for name in likely if Path(name).stem.casefold() == layer.casefold()]
            if named := [name for name in found if f"{layer}/".startswith(f"{name}/")]:
                wanted, layer = named[0], layer[len(named[0]) + 1 :] or None
            elif wanted and len(stems) == 1:
                wanted, layer = stems[0], None
        name = choose(folder, "layer", list(found), likely, wanted)
        return self.open(
            File(found[name], f"{name} in {folder.name}"), replace(options, layer=layer)
        )

    def vector(self, file: File, ending: str, options: Options) -> Source:
        """GDAL goes by a file's name too, so it gets a copy if that is unusual."""
        path = file.path
        is_gzipped = ending != ".gdb" and _start(file).startswith(b"\x1f\x8b")
        if is_gzipped or path.suffix.lower() != ending or not _PLAIN_NAME.fullmatch(path.name):
            path = self.scratch() / f"data{ending}"
            if is_gzipped:
                archives.gunzip(file, path)
            elif ending == ".gdb":
                shutil.copytree(file.path, path)
            else:
                for part in parts_of(file.path).values() if ending == ".shp" else ():
                    shutil.copyfile(part, path.with_suffix(part.suffix.lower()))
                shutil.copyfile(file.path, path)
        return self.isolated("gdal.read", replace(file, path=path), ending, options)

    def isolated(self, reader: str, file: File, *arguments: Any) -> Source:
        progress.step(f"Reading {file.name}")
        items = self.stack.enter_context(closing(isolated.run(reader, file, *arguments)))

        def sheets() -> Iterator[Sheet]:
            for item in items:
                if isinstance(item, str):
                    progress.warn(f"{file.name}: GDAL says {item}")
                else:
                    yield item

        return replace(next(items), sheets=sheets())


def _start(file: File) -> bytes:
    try:
        with file.path.open("rb") as raw:
            return raw.read(100)
    except OSError as error:
        raise DataError(f"{file.name} cannot be read: {error.strerror}.") from None


def _format(file: File) -> str | None:
    """Its usual ending, or None for a table of text."""
    start = _start(file)
    for signature, ending in _SIGNATURES.items():
        if re.match(signature, start):
            return ending
    for text_signature, ending in _TEXT_SIGNATURES.items():
        if re.match(text_signature, "".join(file.head), re.DOTALL):
            return ending
    if (ending := file.path.suffix.lower()) in _LAYERS | {".zip", ".kmz", ".xlsx", ".ods"}:
        if (start.isascii() and b"\0" not in start) or ending in (".geojson", ".kml", ".gpx"):
            file.check_not_a_look_alike()
        raise file.damaged(f"it does not start as a {ending} file does")
    return None


def _csv(file: File, options: Options, may_be: frozenset[str]) -> Source:
    header, axes = headers.find_axes(file, options.x, options.y, options.wkt)
    names, crs = delimited.names_of(file, header), None
    if options.srid is None and not header.titles:
        x, y = axes
        progress.note(f"{file.name} has no header. Reading {x} as longitude and {y} as latitude.")
        crs = 4326
    untitled = set(names) - set(header.names) - set(axes)
    sheets = delimited.batches(file, header)
    return Source(file, dict.fromkeys(names, may_be), sheets, crs, axes, unless_empty=untitled)


def _stations(file: File, options: Options) -> Source:
    """A list in NOAA's format, with the columns of ghcnd.stations."""
    if options.x or options.wkt or options.id or options.srid not in (None, 4326):
        raise DataError(f"{file.name} is in NOAA's format.", "Leave out --x, --y, --id and --srid.")
    rows = next(noaa.read_stations(file, every_column=True))
    assert rows.locations is not None
    types: dict[str, Any] = {OWN_GEOMETRY: "bytea"}
    columns: dict[str, Any] = {OWN_GEOMETRY: geometries.points(rows.locations)}
    for name, values in rows.columns.items():
        types[name] = {"b": "boolean", "f": "double precision", "S": "text"}[values.dtype.kind]
        columns[name] = values
        if values.dtype.kind == "S":
            lengths = np.strings.str_len(values)
            columns[name] = Blobs.of_array(values, np.where(lengths > 0, lengths, -1))
    return Source(file, types, [Sheet(file, np.arange(len(rows)) + 1, columns)], 4326)
