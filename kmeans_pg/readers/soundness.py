"""Checks for what GDAL would pass over in silence, or would follow to another file."""

import json
import re
import sqlite3
import struct
from contextlib import closing
from os.path import normcase
from pathlib import Path
from urllib.parse import quote
from xml.parsers import expat

import numpy as np

from kmeans_pg.errors import DataError
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import quoted
from kmeans_pg.tabular import at_every_byte

SHAPEFILE_PARTS = {".shp", ".shx", ".dbf", ".prj", ".cpg"}

_BLOCK = 1 << 20
_INDEX = re.compile(r'CREATE VIRTUAL TABLE ("[^"]+"|\w+) USING (rtree|fts[345]) ?\(', re.IGNORECASE)
# A grid or an init file with a folder in its name, as PROJ strings, WKT and PROJJSON give one.
_PROJ_PATH = re.compile(
    rb"""(\+init|grids|\+file|\+model)\s*=[\s"']*[^\s"]*[/\\]"""
    rb"""|(parameterfile\W+[^"]*|proj4_grids|(difference|model|correction) file)"""
    rb'"\s*,\s*("value"\s*:\s*)?"[^"]*[/\\]'
)
_PROJ_WORDS = b"+init", b"grids", b"file", b"+model"
_JSON_ESCAPE = re.compile(rb"\\(u00[0-7][0-9a-fA-F]|[\"/\\tnr])")


def check(file: File, ending: str) -> None:
    if ending == ".gpkg":
        _check_geopackage(file)
    elif ending == ".shp":
        _check_shapefile(file)
    elif ending == ".geojson":
        _check_geojson(file)
    elif ending in (".kml", ".gpx"):
        with file.path.open("rb") as raw:
            expat.ParserCreate().ParseFile(raw)
    else:  # FlatGeobuf and FileGDB have their coordinate systems in their headers.
        for path in file.path.glob("*.gdbtable") if ending == ".gdb" else [file.path]:
            with path.open("rb") as raw:
                header = raw.read(_BLOCK)
            _check_crs(file, header.replace(b"\0", b"") if ending == ".gdb" else header)


def _check_crs(file: File, text: bytes) -> None:
    """PROJ opens the files that a coordinate system names, as soon as GDAL reads that."""
    text = text.lower()
    if any(word in text for word in _PROJ_WORDS) and _PROJ_PATH.search(text):
        raise DataError(
            f"{file.name} has a coordinate system that names another file.",
            "If you trust it, save it in a system that has an EPSG code.",
        )


def _check_geojson(file: File) -> None:
    if not re.search(r'"(Feature\w*|coordinates|features)"', "".join(file.head)):
        raise DataError(f"{file.name} is JSON, but not GeoJSON.", "Convert it with QGIS.")
    with file.path.open("rb") as raw:
        block = b""
        while more := raw.read(_BLOCK):  # Any geometry may have a system of its own.
            block = block[-_BLOCK // 16 :] + more
            plain = _JSON_ESCAPE.sub(lambda m: json.loads(b'"%s"' % m[0]).encode(), block)
            _check_crs(file, plain)


def count_geojson(file: File, found: int) -> int:
    """How many features it has. It is parsed again only if it may have more than were found."""
    mentions, key = 0, '"geometry"'
    with file.open() as text:
        rest = ""
        while block := text.read(_BLOCK):
            block = rest + block
            mentions, rest = mentions + block.count(key), block[1 - len(key) :]
        if mentions <= found:
            return found
        text.seek(0)
        whole = json.load(text, strict=False, object_hook=lambda each: each.get("features"))
    return len(whole or ())


def parts_of(path: Path) -> dict[str, Path]:
    """The files of a shapefile, by their endings."""
    stem = normcase(path.stem)
    found = {p.suffix.lower(): p for p in path.parent.iterdir() if normcase(p.stem) == stem}
    return {ending: part for ending, part in found.items() if ending in SHAPEFILE_PARTS}


def _check_geopackage(file: File) -> None:
    """A virtual table can stand for any other file."""
    # Not as_uri(), in which SQLite refuses the server of a network folder.
    address = f"file:{quote(bytes(file.path), safe='')}?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as database:
        entries = database.execute("SELECT name, coalesce(sql, '') FROM sqlite_master").fetchall()
        for name, statement in entries:
            is_plain = re.match(r"CREATE (TABLE|VIEW|TRIGGER|(UNIQUE )?INDEX)\b|$", statement, re.I)
            if not is_plain and not _INDEX.match(statement):
                raise DataError(
                    f"{file.name} has a virtual table, {quoted(name)}, which could read any file.",
                    "If you trust it, export the layer to a new GeoPackage.",
                )
        if "gpkg_contents" not in dict(entries):
            problem = f"{file.name} is an SQLite database, but not a GeoPackage."
            raise DataError(problem, "Convert it with QGIS.")
        database.text_factory = bytes
        for system in database.execute("SELECT * FROM gpkg_spatial_ref_sys"):
            _check_crs(file, b" ".join(cell for cell in system if isinstance(cell, bytes)))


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
    if ".prj" in parts:
        _check_crs(file, parts[".prj"].read_bytes())
    # A download that was broken off can leave zeros, which GDAL reads as empty features.
    shapes, index, records = (np.memmap(parts[ending], mode="r") for ending in counts)
    offsets = 2 * index[100:][: 8 * counts[".shx"]].view(">u4")[::2].astype(np.int64)
    headers = at_every_byte(shapes, np.dtype("u8"))  # Each has its record's number and length.
    if (offsets >= len(headers)).any() or not headers[offsets[offsets > 0]].all():
        raise file.damaged("some records of its .shp file are missing")
    flags = records[start::each][: counts[".dbf"]]  # A space, or a star if it was deleted.
    if flags.any() and not flags.all():
        raise file.damaged("some records of its .dbf file are missing")
