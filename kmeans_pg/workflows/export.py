"""A version's layers as files and as GeoDataFrames."""

from collections.abc import Iterable, Sequence

import pandas as pd
from geopandas import GeoDataFrame
from sqlalchemy import Connection, Engine

from kmeans_pg import options, progress
from kmeans_pg.errors import KMeansPGError, NotFoundError, OptionError, suggest
from kmeans_pg.outputs.export import SIDECARS, WRITERS, frames, geopackage
from kmeans_pg.outputs.files import suffix_of, writing
from kmeans_pg.paths import Place
from kmeans_pg.records import Header, Layer, Snapshot
from kmeans_pg.spec import Ref
from kmeans_pg.store import catalog, dataframes, layers, source_columns
from kmeans_pg.store.connection import acting_as, guarded, transaction
from kmeans_pg.store.source_columns import EVERY, Differences
from kmeans_pg.store.user_queries import reading
from kmeans_pg.words import count, id_list, printable
from kmeans_pg.workflows.qgis import describe

Columns = str | list[str]  # Names, in a list or with commas between.

_WHY_EMPTY = {
    "territories": (
        " There are none with --features or Manhattan distances, or if the run's notes say"
        " that the limits rule them out. The layer outlines has each cluster's shape."
    ),
    "changes": " It holds the points that changed since the version before.",
}


def export(
    engine: Engine, ref: Ref, path: Place, kind: str | None, columns: Columns, overwrite: bool
) -> dict[str, int]:
    """A GeoPackage takes all that `ref` and `kind` leave open. Other formats hold one layer."""
    suffix = suffix_of(path, WRITERS)
    counts, written = {}, []
    with writing(path, overwrite, SIDECARS.get(suffix, ())) as file:
        if kind is None and suffix not in (".gpkg", ".csv", ".xlsx"):
            with transaction(engine, read_only=True) as connection:
                kind = "shapes" if catalog.header(connection, ref).has_shapes else None
        tables = _Tables(engine, ref, kind, columns, every=suffix == ".gpkg")
        for layer in tables.layers:
            progress.step(f"Writing {layer.name}")
            layer, frame = frames.without_empty_columns(layer, tables.read(layer))
            WRITERS[suffix](file, layer, frame)
            written.append(layer)
            counts[layer.name] = len(frame)
            if layer.is_empty:
                progress.warn(f"Layer {layer.name} is empty.{_WHY_EMPTY.get(layer.kind, '')}")
        if suffix == ".gpkg":
            with transaction(engine, read_only=True) as connection:
                version = catalog.header(connection, tables.ref)
                project = describe(connection, version.ref, version, written)
            geopackage.add_project(file, project)
    return counts


def read_layer(engine: Engine, ref: Ref, kind: str, columns: Columns) -> GeoDataFrame:
    tables = _Tables(engine, ref, kind, columns, every=False)
    return frames.as_geodataframe(tables.layers[0], tables.read(tables.layers[0]))


class _Tables:
    """The chosen layers of a version. The stored rows and the source are read once for all."""

    def __init__(
        self, engine: Engine, ref: Ref, kind: str | None, columns: Columns, every: bool
    ) -> None:
        names = _names(columns)
        with transaction(engine, read_only=True) as connection:
            version = catalog.header(connection, ref)
            algorithms = version.picked(ref.algorithm)
            if every:
                self.layers = _choose(connection, version, algorithms, kind)
            else:
                self.layers = _choose(connection, version, algorithms[:1], kind or "points")
            has_rows = any("source_id" in layer.columns for layer in self.layers)
            self.rows = dataframes.stored_rows(connection, version) if has_rows else None
        if names and EVERY not in names and not has_rows:
            raise OptionError(
                f"The layer {kind} has clusters, not the rows of {version.spec['source']}.",
                "Leave out --columns.",
            )
        self.engine, self.ref = engine, Ref(version.analysis, version.number)
        self.source = _source(engine, version, self.rows, names) if self.rows and names else None

    def read(self, layer: Layer) -> pd.DataFrame:
        with transaction(self.engine, read_only=True) as connection:
            version = catalog.header(connection, self.ref)  # It may have been pruned meanwhile.
            frame = dataframes.read(connection, version, layer, self.rows)
        return frame if self.source is None else frames.with_source_columns(frame, self.source)


def _names(columns: Columns) -> tuple[str, ...]:
    try:
        return options.names(columns)
    except ValueError as error:
        raise OptionError(f"--columns takes {error.args[0]}.") from None


def _source(
    engine: Engine, version: Header, rows: Snapshot, names: Sequence[str]
) -> pd.DataFrame | None:
    """The source's columns. If they cannot be read, that is an error only if they were named."""
    with transaction(guarded(engine), read_only=True) as connection:
        is_owner = catalog.existing(connection, version.analysis).is_mine
        owner = catalog.other_owner(connection, version.analysis) if is_owner else None
    try:
        # As in a run, an administrator takes the owner's role: a view could misuse greater rights.
        with reading(acting_as(engine, owner) if owner else engine) as (connection, ask):
            found = source_columns.read(connection, ask, version, rows, names, is_owner)
    except KMeansPGError as error:
        if EVERY not in names:
            raise
        progress.warn(f"The source's own columns are left out. {error.message}")
        return None
    source = version.spec["source"]
    if found.denied:
        left_out = printable(", ".join(found.denied))
        progress.warn(f"This role may not read these columns of {source}: {left_out}.")
    if any(found.differences):
        progress.warn(
            " ".join([f"{source} has changed since {version.ref}.", *_in_words(found.differences)])
        )
    return found.frame


def _in_words(differences: Differences) -> Iterable[str]:
    gone, changed, new = differences
    for ids, state in (gone, "Gone, or hidden from this role"), (changed, "Moved or edited"):
        if ids:
            yield f"{state}: {id_list(ids, 3)}."
    if emptied := len(gone) + len(changed):
        yield f"So the source's columns are empty in {count(emptied, 'row')}."
    if new:
        yield f"New, and not exported: {id_list(new, 3)}."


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
