"""A version's layers as files and as GeoDataFrames."""

from geopandas import GeoDataFrame
from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.errors import NotFoundError, suggest
from kmeans_pg.outputs.export import WRITERS, as_geodataframe
from kmeans_pg.outputs.files import suffix_of, writing
from kmeans_pg.paths import Place
from kmeans_pg.records import Header, Layer
from kmeans_pg.spec import Ref
from kmeans_pg.store import catalog, dataframes, layers
from kmeans_pg.store.connection import transaction

_WHY_EMPTY = {
    "territories": (
        " There are none with --features or Manhattan distances, or if a limit keeps a point"
        " from its nearest centroid. The layer outlines has each cluster's shape."
    ),
    "changes": " It holds the points that changed since the version before.",
}


def export(
    engine: Engine, ref: Ref, path: Place, kind: str | None, overwrite: bool
) -> dict[str, int]:
    """A GeoPackage takes all that `ref` and `kind` leave open. Other formats hold one layer."""
    suffix = suffix_of(path, WRITERS)
    counts = {}
    with writing(path, overwrite) as file, transaction(engine, read_only=True) as connection:
        version = catalog.header(connection, ref)
        if suffix == ".gpkg":
            chosen = _choose(connection, version, version.picked(ref.algorithm), kind)
        else:
            chosen = [_one(connection, version, ref, kind or "points")]
        for layer in chosen:
            progress.step(f"Writing {layer.name}")
            frame = dataframes.read(connection, version, layer)
            WRITERS[suffix](file, layer, frame)
            counts[layer.name] = len(frame)
            if layer.is_empty:
                progress.warn(f"Layer {layer.name} is empty.{_WHY_EMPTY.get(layer.kind, '')}")
    return counts


def read_layer(engine: Engine, ref: Ref, kind: str) -> GeoDataFrame:
    with transaction(engine, read_only=True) as connection:
        version = catalog.header(connection, ref)
        layer = _one(connection, version, ref, kind)
        return as_geodataframe(layer, dataframes.read(connection, version, layer))


def _one(connection: Connection, version: Header, ref: Ref, kind: str) -> Layer:
    return _choose(connection, version, version.picked(ref.algorithm)[:1], kind)[0]


def _choose(
    connection: Connection, version: Header, algorithms: list[str], kind: str | None
) -> list[Layer]:
    """The layers of this kind, or else all that have features."""
    every = [layer for name in algorithms for layer in layers.of_result(connection, version, name)]
    if kind is None:
        return [layer for layer in every if not layer.is_empty]
    if chosen := [layer for layer in every if layer.kind == kind]:
        return chosen
    raise NotFoundError(
        f'{version.ref} has no layer "{kind}" for {" or ".join(algorithms)}.',
        suggest(kind, (layer.kind for layer in every)),
    )
