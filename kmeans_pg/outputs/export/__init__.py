"""Layers as files and GeoDataFrames, from tables whose `geometry` is well-known binary.

Text has the dtype "string", a date datetime64[s], and a timestamp a finer unit.
"""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from kmeans_pg.outputs.export import formats, geopackage, shapefile
from kmeans_pg.records import Layer

WRITERS: dict[str, Callable[[Path, Layer, pd.DataFrame], None]] = {
    ".gpkg": geopackage.add_layer,
    ".geojson": formats.write_geojson,
    ".csv": formats.write_csv,
    ".xlsx": formats.write_xlsx,
    ".shp": shapefile.write,
    ".parquet": formats.write_parquet,
}
# The endings of the further files that belong to one.
SIDECARS = {".shp": shapefile.SIDECARS}
