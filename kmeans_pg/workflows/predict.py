"""Labelling the rows of a table by a stored version."""

from dataclasses import replace
from typing import cast

import numpy as np
from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.compute import locations
from kmeans_pg.compute import rows as arranging
from kmeans_pg.compute.frame import Frame
from kmeans_pg.compute.predict import Model
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.records import NOISE, Flags, Floats, Header, Ints, Snapshot
from kmeans_pg.spec import Options, Ref, Spec
from kmeans_pg.store import catalog, predictions, relation, settings, source, stored, tables
from kmeans_pg.store.asking import reading
from kmeans_pg.store.connection import transaction


def predict(engine: Engine, ref: Ref, rows_of: Options, into: str | None) -> dict[str, int | None]:
    """{source id: cluster id}, where None is noise or a row that cannot be placed."""
    with transaction(engine, read_only=True) as connection:
        version = catalog.header(connection, ref)
        algorithm = ref.algorithm or version.main_algorithm
        if algorithm not in ("kmeans", "dbscan"):
            raise OptionError(f"{algorithm} cannot label new points.", "Use kmeans or dbscan.")
        if into:
            predictions.check_name(connection, into)  # Before the long work.
    rows = _read(engine, version, rows_of)
    with transaction(engine, read_only=True) as connection:
        catalog.header(connection, Ref.parse(version.ref))  # It may have been pruned meanwhile.
        model = _model(connection, version, algorithm)
        rows = _without_failed_geocodes(connection, version, algorithm, rows)
    found = _label(model, version, rows) if len(rows) else np.empty(0, np.int32)
    for reason, ids in rows.skipped.items():
        progress.warn(f"No cluster for {len(ids):,} of the rows: {reason}.")
    source_ids = rows.all_ids
    found = np.pad(found, (0, len(source_ids) - len(found)), constant_values=NOISE)
    cluster_ids = np.ma.masked_equal(found, NOISE)
    if into:
        with transaction(engine) as connection:
            predictions.write(connection, into, source_ids, cluster_ids)
    return dict(zip(map(bytes.decode, source_ids.tolist()), cluster_ids.tolist(), strict=True))


def _read(engine: Engine, version: Header, rows_of: Options) -> Snapshot:
    """The rows to label, in the version's space."""
    spec = Spec.parse(rows_of | {name: version.spec[name] for name in ("space", "features", "by")})
    with reading(engine) as (connection, ask):
        table = relation.find(ask, spec.source)
        spec = replace(table.resolve(spec), label=None)
        with settings.under(connection, _settings(connection, version, spec)):
            rows = source.read(connection, ask, table, spec, srid=version.srid)
    arranging.check_unique(rows.all_ids, spec)
    if rows.srid and not version.srid:
        raise DataError(
            f"{version.ref} has no SRID to bring SRID {rows.srid} to.",
            "If the coordinates are the same, label a view that has ST_SetSRID(geom, 0).",
        )
    if spec.space == "geodesic":
        return rows.without({locations.OUT_OF_RANGE: locations.out_of_range(rows)})
    return rows


def _without_failed_geocodes(
    connection: Connection, version: Header, algorithm: str, rows: Snapshot
) -> Snapshot:
    """The version judges (0 0), so that a row's cluster does not depend on the other new rows."""
    failed = np.zeros(len(rows), bool)
    for spot in rows.origins:
        there = locations.at(rows.locations, spot)
        if there.any() and not predictions.covers(connection, version, algorithm, *spot):
            failed |= there
    return rows.without({locations.FAILED_GEOCODE: failed})


def _settings(connection: Connection, version: Header, spec: Spec) -> settings.Settings:
    """The session's settings, but the version's where keys and groups have to match its own."""
    own = settings.current(connection)
    if spec.source != version.spec["source"]:
        return settings.with_keys_of(version.settings, own) if spec.by else own
    if spec.where:
        return settings.with_keys_of(version.settings, own)
    # The owner's search path would let the owner's functions run with this role's rights.
    return own | version.settings | {"search_path": own["search_path"]}


def _model(connection: Connection, version: Header, algorithm: str) -> Model:
    frame = Frame.parse(version.frame)
    ids, centers, _, groups = stored.centroids(connection, version, algorithm)
    if version.spec["by"]:
        described = stored.rows(connection, version, tables.groups, algorithm=algorithm)
        metrics = {group["group_name"]: group["metrics"] for group in described}
    else:
        metrics = {"": catalog.metrics_of(connection, version)[algorithm]}
    cores = _cores(connection, version, frame) if algorithm == "dbscan" else None
    return Model(frame, version.spec["metric"], ids, centers, groups, metrics, cores)


def _label(model: Model, version: Header, rows: Snapshot) -> Ints:
    by = version.spec["by"]
    members = arranging.grouped(*rows.columns.values()) if by else {"": np.arange(len(rows))}
    if unknown := sum(len(members[name]) for name in members.keys() - model.metrics.keys()):
        progress.warn(f'No cluster for {unknown:,} of the rows: {version.ref} lacks their "{by}".')
    return model.label(model.frame.embed(rows.locations, rows.features), members)


def _cores(connection: Connection, version: Header, frame: Frame) -> tuple[Ints, Floats]:
    """The cluster ids and coordinates of DBSCAN's core points."""
    fitted = stored.snapshot(connection, version, "features")
    core = cast(Flags, stored.assigned(connection, version, "dbscan", "core"))
    ids = stored.cluster_ids(connection, version, "dbscan")
    return ids[core], frame.embed(fitted.locations, fitted.features)[core]
