"""Reading a map layer into a DataFrame, whose column `geometry` holds well-known binary."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from psycopg.sql import SQL, Composable, Identifier
from sqlalchemy import Connection

from kmeans_pg.records import NOISE, Floats, Header, Layer, Snapshot, Texts
from kmeans_pg.store import stored
from kmeans_pg.store.connection import driver

Columns = dict[str, Any]

TEXT = pd.StringDtype("python")  # The writers take Python's strings, with or without pyarrow.

_BATCH = 50_000  # Rows that are Python objects at one time.
_LEFT_OUT = "analysis", "version", "algorithm", "is_current", "fid", "features", "geom"
_DTYPES: dict[str, Any] = {
    "bool": "boolean",
    "int4": "Int32",
    "int8": "Int64",
    "float8": "float64",
    "text": TEXT,
    "timestamp": "datetime64[ms]",
}
_SCORES = "distance", "silhouette", "confidence", "strength"
_GREY = "#9e9e9e"


def stored_rows(connection: Connection, version: Header) -> Snapshot:
    """What a version keeps of each row, with a hash for its shape."""
    further = "labels", "weights", "features", "times", "shape_hashes"
    return stored.snapshot(connection, version, *further)


def read(
    connection: Connection, version: Header, layer: Layer, rows: Snapshot | None
) -> pd.DataFrame:
    """The rows of a layer that stays on its version, with a column feature_NAME for each.

    Points are read far sooner from the version's `stored_rows`.
    """
    plain = [name for name in layer.columns if name not in _LEFT_OUT]
    features = version.spec["features"] if "features" in layer.columns else []
    names = [*plain, *(f"feature_{name}" for name in features), "geometry"]
    if layer.kind == "points" and rows:
        found = _points(version, rows) | _clusters(connection, version, layer)
        return pd.DataFrame({name: found[name] for name in names}, copy=False)
    values: list[Composable] = [
        *map(Identifier, plain),
        *(SQL("(features -> {})::float8").format(name) for name in features),
        SQL("ST_AsBinary(geom)"),
    ]
    return _from_view(connection, layer, dict(zip(names, values, strict=True)))


def _from_view(connection: Connection, layer: Layer, values: dict[str, Composable]) -> pd.DataFrame:
    query = SQL("SELECT {} FROM {} WHERE {} ORDER BY fid").format(
        SQL(", ").join(values.values()), SQL(layer.relation), SQL(layer.filter)
    )
    cursor = driver(connection).execute(query, binary=True)
    types = (_DTYPES.get(column.type_display, "object") for column in cursor.description or ())
    dtypes = dict(zip(values, types, strict=True))
    batches = [
        pd.DataFrame(cursor.fetchmany(_BATCH), columns=list(dtypes), dtype=object).astype(dtypes)
        for _ in range(0, cursor.rowcount or 1, _BATCH)
    ]
    return pd.concat(batches, ignore_index=True)


# The two functions below give what kmeans.map_points gives, and a test holds them to it. The server
# takes four times as long to unpack the stored arrays into rows as to send them whole.


def _points(version: Header, rows: Snapshot) -> Columns:
    """The columns that come from the snapshot."""
    ids, labels = _texts(rows.ids), rows.labels
    features = () if rows.features is None else rows.features.T
    return {
        "source_id": ids,
        "label": ids.copy()
        if labels is None
        else _texts(np.where(labels == b"", rows.ids, labels)),
        "weight": np.nan if rows.weights is None else rows.weights,
        "time": None if rows.times is None else rows.times.view("M8[us]").astype("M8[ms]"),
        "geometry": _well_known(rows.locations),
        **{f"feature_{n}": f for n, f in zip(version.spec["features"], features, strict=True)},
    }


def _clusters(connection: Connection, version: Header, layer: Layer) -> Columns:
    """The columns that come from the result."""
    ids = stored.cluster_ids(connection, version, layer.algorithm)
    core, *scores = (
        stored.assigned(connection, version, layer.algorithm, name) for name in ("core", *_SCORES)
    )
    # By cluster id. Noise finds itself at the end.
    names, colors = (np.full(ids.max() + 2, blank, object) for blank in (None, _GREY))
    for cluster in layer.clusters:
        names[cluster.cluster_id], colors[cluster.cluster_id] = cluster.name, cluster.color
    roles = pd.array(["border", "core", None, "noise"], TEXT)
    return {
        "cluster_id": pd.arrays.IntegerArray(ids, ids == NOISE),
        "cluster_name": pd.array(names, TEXT).take(ids),
        "color": pd.array(colors, TEXT).take(ids),
        "role": roles.take(np.where(ids == NOISE, 3, 2 if core is None else core)),
        **{name: np.nan if s is None else s for name, s in zip(_SCORES, scores, strict=True)},
    }


def decoded(cells: Texts) -> NDArray[np.object_]:
    return cells.astype("T").astype(object)


def _texts(cells: Texts) -> Any:
    return pd.array(decoded(cells), TEXT, copy=False)


def _well_known(locations: Floats) -> NDArray[np.object_]:
    points = np.empty(len(locations), [("order", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])
    points["order"], points["type"], points["xy"] = 1, 1, locations
    return points.view(f"V{points.itemsize}").astype(object)
