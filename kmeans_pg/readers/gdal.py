"""Vector files, through GDAL. This changes the whole process, so it runs only in `isolated`."""

import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib import reload
from typing import Any

import nanoarrow as na
import numpy as np

from kmeans_pg.errors import DataError
from kmeans_pg.readers import arrow, soundness
from kmeans_pg.readers.files import SAVE_AS_UTF8, File
from kmeans_pg.readers.raw_table import (
    DATES,
    NUMBERS_OR_DATES,
    OWN_GEOMETRY,
    Options,
    Source,
    choose,
)
from kmeans_pg.readers.sheet import Sheet, quoted

# No other driver is left registered. Some of them, such as VRT, open whatever a file names.
_DRIVERS = {
    ".gpkg": ["GPKG"],
    ".shp": ["ESRI Shapefile"],
    ".geojson": ["GeoJSON"],
    ".fgb": ["FlatGeobuf"],
    ".kml": ["LIBKML", "KML"],
    ".gpx": ["GPX"],
    ".gdb": ["OpenFileGDB"],
}
_OFFLINE = {
    "GDAL_DRIVER_PATH": "disable",
    "GDAL_HTTP_PROXY": "none://",  # No valid proxy, so curl fails before it connects.
    "GDAL_HTTPS_PROXY": "none://",
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "PROJ_NETWORK": "OFF",
    "OGR_SQLITE_STATIC_VIRTUAL_OGR": "NO",
    "OGR_GEOJSON_MAX_OBJ_SIZE": "2000",
}
_FEATURE_NUMBERS = {"", "fid", "ogc_fid", "objectid", "objectid_1", "oid"}
_KML_STYLE = {"altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon"}
_HARMLESS = re.compile(r"Measured \(M\)|may only be partially supported|non conformant file ext")


def read(file: File, ending: str, options: Options) -> Iterator[Source | Sheet | str]:
    """The source, then its sheets, then GDAL's warnings. The file has a plain name."""
    soundness.check(file, ending)
    pyogrio = _restricted(_DRIVERS[ending])
    file = replace(file, path=file.path.absolute())
    os.chdir(file.path.parent)  # pyogrio and GDAL give a meaning to !, /vsi and more in a path.
    path = f"./{file.path.name}"
    settings = {"DATE_AS_STRING": "YES"} if ending == ".geojson" else {}
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", RuntimeWarning)
        layer = None  # These have one, and listing it would parse them twice.
        if ending not in (".geojson", ".shp", ".fgb"):
            layer, file = _choose_layer(pyogrio, file, path, options.layer)
        try:
            yield from _read_layer(pyogrio, file, path, layer, options, settings)
        except UnicodeDecodeError as error:
            near = repr(bytes(error.object[max(0, error.start - 12) : error.end + 12]))[1:]
            hint = "Name its code page, such as 1252, in a .cpg file beside the .shp file."
            problem = f"{file.name} is not UTF-8 text: it has {near}."
            raise DataError(problem, hint if ending == ".shp" else SAVE_AS_UTF8) from None
    said = dict.fromkeys(str(warning.message) for warning in heard)
    yield from [quoted(text, limit=300) for text in said if not _HARMLESS.search(text)][:3]


def _restricted(allowed: list[str]) -> Any:
    """pyogrio, with only these drivers and no network."""
    os.environ.update(_OFFLINE)
    # It would import these if it could, which takes longer than reading most files.
    unneeded: dict[str, Any] = dict.fromkeys(
        ["geopandas", "pandas", "pyarrow", "pyproj", "shapely"]
    )
    sys.modules.update(unneeded)
    import pyogrio

    skipped = [name for name in pyogrio.list_drivers() if name not in allowed]
    pyogrio.set_gdal_config_options(_OFFLINE | {"GDAL_SKIP": ",".join(skipped)})
    reload(pyogrio.core)  # It registers the drivers again, and GDAL then removes the skipped ones.
    if not set(pyogrio.list_drivers()) <= set(allowed):
        raise ImportError("this version of pyogrio does not let GDAL's drivers be restricted")
    return pyogrio


def _choose_layer(pyogrio: Any, file: File, path: str, wanted: str | None) -> tuple[str, File]:
    """Unless they are asked for, empty layers are passed over, and so are tables beside layers."""
    layers = dict(pyogrio.list_layers(path).tolist())
    likely = [name for name, kind in layers.items() if kind] or list(layers)
    if wanted is None and len(likely) > 1:
        counted = (pyogrio.read_info(path, name, force_feature_count=True) for name in likely)
        likely = [info["layer_name"] for info in counted if info["features"]]
    layer = choose(file, "layer", list(layers), likely, wanted)
    return layer, replace(file, name=f"{file.name}, layer {quoted(layer)}") if wanted else file


def _read_layer(
    pyogrio: Any, file: File, path: str, layer: str | None, options: Options, settings: Any
) -> Iterator[Source | Sheet]:
    ending, file = file.path.suffix.lower(), replace(file, unit="feature")
    with pyogrio.raw.open_arrow(
        path, layer, return_fids=True, datetime_as_string=True, batch_size=32_768, **settings
    ) as (meta, stream):
        stream = na.ArrayStream(stream)
        fields = list(stream.schema.fields)
        titles = _titles(file, meta, fields, options)
        types = {title: _type(file, fields[index]) for index, title in titles.items()}
        yield Source(
            file,
            types,
            crs=_crs(file, meta["crs"]),
            unless_empty=set(types) if ending in (".kml", ".gpx") else set(),
            unless_index="id" if ending == ".geojson" else None,
            promote=ending == ".shp",
        )
        done = 0
        for batch in stream:
            columns = {title: arrow.column(batch.child(index)) for index, title in titles.items()}
            yield Sheet(file, np.arange(len(batch)) + done + 1, columns)
            done += len(batch)
    promised = done  # GDAL may pass over a faulty feature, or stop there as if it were the end.
    if ending == ".geojson":
        promised = soundness.count_geojson(file, found=done)
    elif ending in (".gpkg", ".fgb", ".gdb"):
        promised = pyogrio.read_info(path, layer)["features"]
    if done < promised:
        raise file.damaged(f"only {done:,} of its {promised:,} features can be read")


def _titles(file: File, meta: Any, fields: list[na.Schema], options: Options) -> dict[int, str]:
    """The fields to keep, by position. The first is the feature's number."""
    titles: dict[int, str] = {}
    ending = file.path.suffix.lower()
    for index, field in enumerate(fields[1:], 1):
        if index == len(fields) - 1 and meta["geometry_type"] is not None:
            titles[index] = OWN_GEOMETRY
        elif not (ending == ".kml" and field.name in _KML_STYLE):
            titles[index] = field.name + "_" * list(titles.values()).count(field.name)
    # In KML, GDAL's "id" is the XML element's, often a row number. The data's own may be "id2".
    if ending == ".kml" and ("id2" in titles.values() or 'name="id"' not in "".join(file.head)):
        titles = {at: re.sub("^id2$", "id", t) for at, t in titles.items() if t != "id"}
    number = "id" if ending == ".geojson" else meta["fid_column"] or "fid"
    is_asked = number.lower() == (options.id or "").lower() and ending != ".geojson"
    is_own = number.lower() not in _FEATURE_NUMBERS or is_asked
    return (
        {0: number} | titles
        if is_own and number.lower() not in map(str.lower, titles.values())
        else titles
    )


def _type(file: File, field: na.Schema) -> str | frozenset[str]:
    metadata, ending = dict(field.metadata.items()), file.path.suffix.lower()
    if (kind := arrow.sql_type(field)) != "text":
        return kind
    if metadata.get(b"GDAL:OGR:type") == b"DateTime":
        return DATES  # As text, it keeps its time zone or its lack of one.
    if ending == ".kml" and field.name.lower() not in ("name", "description"):
        return DATES if "<Schema" in "".join(file.head) else NUMBERS_OR_DATES
    return DATES if ending == ".geojson" else kind


def _crs(file: File, crs: str | None) -> int | str | None:
    if crs is None or re.match(r'\w+\["Undefined', crs):  # GeoPackage's way to say none.
        return None
    if file.path.suffix.lower() == ".geojson" and crs in ("EPSG:4326", "EPSG:4979"):
        # GDAL says this also of a link, and of a name that it does not know.
        named = re.search(
            r'"crs"\s*:\s*(?=\{)', head := "".join(file.head).partition('"features"')[0]
        )
        member = json.JSONDecoder().raw_decode(head, named.end())[0] if named else "CRS84"
        return 4326 if re.search(r"CRS:?84|4326|4979", str(member)) else None
    return int(crs[5:]) if re.fullmatch(r"EPSG:\d+", crs) else crs
