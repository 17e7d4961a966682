"""Checks for what GDAL would pass over in silence, or would follow to another file."""

import json
import re
import sqlite3
import struct
from contextlib import closing
from pathlib import Path
from xml.parsers import expat

from kmeans_pg.errors import DataError
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import quoted

SHAPEFILE_PARTS = {".shp", ".shx", ".dbf", ".prj", ".cpg"}

_INDEX = re.compile(r'CREATE VIRTUAL TABLE ("[^"]+"|\w+) USING (rtree|fts[345]) ?\(', re.IGNORECASE)


def check(file: File, ending: str) -> None:
    if ending == ".gpkg":
        _check_geopackage(file)
    elif ending == ".shp":
        _check_shapefile(file)
    elif ending in (".kml", ".gpx"):
        with file.path.open("rb") as raw:
            expat.ParserCreate().ParseFile(raw)
    elif ending == ".geojson" and not re.search(
        r'"(Feature\w*|coordinates|features)"', "".join(file.head)
    ):
        raise DataError(
            f"{file.name} is JSON, but not GeoJSON.", "Convert it with QGIS or ogr2ogr."
        )


def count_geojson(file: File, found: int) -> int:
    """How many features it has. It is parsed again only if it may have more than were found."""
    mentions, key = 0, '"geometry"'
    with file.open() as text:
        rest = ""
        while block := text.read(1 << 20):
            block = rest + block
            mentions, rest = mentions + block.count(key), block[1 - len(key) :]
        if mentions <= found:
            return found
        text.seek(0)
        whole = json.load(text, strict=False, object_hook=lambda each: each.get("features"))
    return len(whole or ())


def parts_of(path: Path) -> dict[str, Path]:
    """The files of a shapefile, by their endings."""
    found = {each.suffix.lower(): each for each in path.parent.iterdir() if each.stem == path.stem}
    return {ending: part for ending, part in found.items() if ending in SHAPEFILE_PARTS}


def _check_geopackage(file: File) -> None:
    """A virtual table can stand for any other file."""
    address = f"{file.path.absolute().as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as database:
        entries = database.execute("SELECT name, coalesce(sql, '') FROM sqlite_master").fetchall()
    for name, statement in entries:
        is_plain = re.match(r"CREATE (TABLE|VIEW|TRIGGER|(UNIQUE )?INDEX)\b|$", statement, re.I)
        if not is_plain and not _INDEX.match(statement):
            raise DataError(
                f"{file.name} has a virtual table, {quoted(name)}, which could read other files.",
                "If you trust it, export the layer to a new GeoPackage.",
            )
    if "gpkg_contents" not in dict(entries):
        problem = f"{file.name} is an SQLite database, but not a GeoPackage."
        raise DataError(problem, "Convert it with QGIS or ogr2ogr.")


def _check_shapefile(file: File) -> None:
    """Each of its three files states its own length."""
    parts = parts_of(file.path)
    counts: dict[str, int] = {}
    for ending in (".shp", ".shx", ".dbf"):
        if ending not in parts:
            hint = "A shapefile is several files of one name. Keep them together."
            raise DataError(f"{file.name} lacks its {ending} file.", hint)
        with parts[ending].open("rb") as raw:
            header = raw.read(100).ljust(100, b"\xff")
        if ending == ".dbf":
            counts[ending], start, each = struct.unpack_from("<IHH", header, 4)
            length = start + counts[ending] * each
        else:
            length = 2 * struct.unpack_from(">I", header, 24)[0]
            counts[ending] = (length - 100) // 8
        if parts[ending].stat().st_size < length:
            raise file.damaged(f"its {ending} file is too short")
    if counts[".shx"] != counts[".dbf"]:
        raise file.damaged(f"it has {counts['.shx']:,} shapes, but {counts['.dbf']:,} records")
