"""Reading a map layer into a GeoDataFrame."""

import pandas as pd
from geopandas import GeoDataFrame, GeoSeries
from psycopg.sql import SQL, Composable, Identifier
from sqlalchemy import Connection

from kmeans_pg.records import Layer
from kmeans_pg.store.connection import driver

_BATCH = 50_000  # Rows that are Python objects at one time.
_KEYS = "analysis", "version", "algorithm", "is_current", "fid"
_DTYPES = {
    "bool": "boolean",
    "int4": "Int32",
    "int8": "Int64",
    "float8": "float64",
    "text": "string",
    "timestamp": "datetime64[ms]",
}


def read(connection: Connection, layer: Layer, features: list[str]) -> GeoDataFrame:
    """The rows of a layer that stays on its version, with a column feature_NAME for each."""
    columns: list[Composable] = [
        Identifier(name) for name in layer.columns if name not in (*_KEYS, "features", "geom")
    ]
    names = features if "features" in layer.columns else []
    columns += [SQL("(features -> {})::float8").format(name) for name in names]
    query = SQL("SELECT ST_AsBinary(geom), {} FROM {} WHERE {} ORDER BY fid").format(
        SQL(", ").join(columns), SQL(layer.relation), SQL(layer.filter)
    )
    cursor = driver(connection).execute(query, binary=True)
    described = cursor.description or []
    dtypes = {i: _DTYPES.get(column.type_display, "object") for i, column in enumerate(described)}
    batches = [
        pd.DataFrame(cursor.fetchmany(_BATCH), columns=list(dtypes), dtype=object).astype(dtypes)
        for _ in range(0, cursor.rowcount or 1, _BATCH)
    ]
    table = pd.concat(batches, ignore_index=True)
    geometry = GeoSeries.from_wkb(table.pop(0), crs=layer.crs)
    plain = [column.name for column in described[1 : len(described) - len(names)]]
    table.columns = plain + [f"feature_{name}" for name in names]
    return GeoDataFrame(table, geometry=geometry)
