"""GeoParquet, or plain Parquet with columns of coordinates. It needs pyarrow."""

import json
from collections.abc import Iterator
from typing import Any

import nanoarrow as na
import numpy as np

from kmeans_pg.errors import DataError
from kmeans_pg.readers import arrow
from kmeans_pg.readers.files import File
from kmeans_pg.readers.raw_table import OWN_GEOMETRY, Source
from kmeans_pg.readers.sheet import Sheet


def read(file: File) -> Iterator[Source | Sheet]:
    """The source, and then its sheets."""
    try:
        from pyarrow import parquet
    except ImportError:
        hint = 'Run: pip install "kmeans-pg[parquet]"'
        raise DataError(f"{file.name} is a Parquet file, which needs pyarrow.", hint) from None

    with file.path.open("rb") as raw:  # A path could be taken for a URL.
        table = parquet.ParquetFile(raw, page_checksum_verification=True)
        metadata = table.schema_arrow.metadata or {}
        geo = json.loads(metadata.get(b"geo", b"{}"))
        shapes, primary = geo.get("columns", {}), geo.get("primary_column")
        boxes = {
            each["covering"]["bbox"]["xmin"][0] for each in shapes.values() if "covering" in each
        }
        fields = [
            field
            for field in table.schema_arrow
            if field.name not in boxes and not field.name.startswith("__index_level_")
        ]
        titles = {field.name: field.name for field in fields} | {primary: OWN_GEOMETRY}
        types: dict[str, Any] = {
            titles[each.name]: arrow.sql_type(na.Schema(each)) for each in fields
        }
        for name, shape in shapes.items():
            if shape["encoding"] != "WKB":
                problem = f"{file.name} has GeoArrow's encoding of geometries."
                raise DataError(problem, 'Save it with geometry_encoding="WKB", the default.')
            srid = crs if isinstance(crs := _crs(shape), int) else 0
            types[titles[name]] = f"geometry(Geometry, {srid})"
        yield Source(file, types, crs=_crs(shapes[primary]) if shapes else None)
        done = 0
        for batch in table.iter_batches(20_000, columns=[field.name for field in fields]):
            columns = {
                titles[name]: arrow.column(na.Array(batch[name])) for name in batch.schema.names
            }
            yield Sheet(file, np.arange(len(batch)) + done + 1, columns)
            done += len(batch)


def _crs(shape: dict[str, Any]) -> int | str | None:
    if "crs" not in shape:
        return 4326
    if not isinstance(crs := shape["crs"], dict):
        return crs
    code = crs.get("id", {})
    return int(code["code"]) if code.get("authority") == "EPSG" else json.dumps(crs)
