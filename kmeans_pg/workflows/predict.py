"""Labelling the rows of a table by a stored version."""

from dataclasses import replace

import numpy as np
from sqlalchemy import Connection, Engine

from kmeans_pg import algorithms, progress
from kmeans_pg.algorithms.interface import Capability, Model
from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.options import Options
from kmeans_pg.pipeline import bad_locations
from kmeans_pg.pipeline.rows import check_unique, grouped
from kmeans_pg.records import NOISE, Floats, Header, Ints, Snapshot
from kmeans_pg.spec import Ref, Spec
from kmeans_pg.store import catalog, predictions, relation, settings, source, stored, tables
from kmeans_pg.store.connection import transaction
from kmeans_pg.store.user_queries import reading

_PREDICTING = {
    Capability.CENTROIDS,
    Capability.CORE_POINTS,
    Capability.HIERARCHY,
    Capability.CONTIGUOUS,
}


def predict(engine: Engine, ref: Ref, rows_of: Options, into: str | None) -> dict[str, int | None]:
    """{source id: cluster id}, where None is noise or a row that cannot be placed."""
    with transaction(engine, read_only=True) as connection:
        version = catalog.header(connection, ref)
        algorithm = ref.algorithm or version.main_algorithm
        if not _PREDICTING.intersection(version.capabilities[algorithm]):
            able = (n for n, a in algorithms.REGISTERED.items() if _PREDICTING & {*a.capabilities})
            raise OptionError(f"{algorithm} cannot label new points.", f"Use {' or '.join(able)}.")
        if into:
            predictions.check_name(connection, into)  # Before the long work.
    rows = _read(engine, version, algorithm, rows_of)
    with transaction(engine, read_only=True) as connection:
        catalog.header(connection, Ref.parse(version.ref))  # It may have been pruned meanwhile.
        models = _models(connection, version, algorithm)
        rows = _without_failed_geocodes(connection, version, algorithm, rows)
    found = _label(models, version, algorithm, rows)
    for reason, ids in rows.skipped.items():
        progress.warn(f"No cluster for {len(ids):,} of the rows: {reason}.")
    source_ids = rows.all_ids
    found = np.pad(found, (0, len(source_ids) - len(found)), constant_values=NOISE)
    cluster_ids = np.ma.masked_equal(found, NOISE)
    if into:
        with transaction(engine) as connection:
            predictions.write(connection, into, source_ids, cluster_ids)
    return dict(zip(map(bytes.decode, source_ids.tolist()), cluster_ids.tolist(), strict=True))


def _read(engine: Engine, version: Header, algorithm: str, rows_of: Options) -> Snapshot:
    """The rows to label, in the version's space."""
    needed = ["space", "by"]
    needed += ["features"] * (Capability.CONTIGUOUS not in version.capabilities[algorithm])
    needed += ["time", "within"] * (Capability.TIME in version.capabilities[algorithm])
    spec = Spec.parse(rows_of | {name: version.spec[name] for name in needed})
    with reading(engine) as (connection, ask):
        table = relation.find(ask, spec.source)
        spec = replace(table.resolve(spec), label=None)
        spec = replace(spec, weight=_priced_weight(version, table))
        under = _settings(connection, version, spec)
        rows = source.read(connection, ask, table, spec, under, version.srid, needs_weight=False)
    check_unique(rows.all_ids, spec)
    if rows.srid and not version.srid:
        raise DataError(
            f"{version.ref} has no SRID to bring SRID {rows.srid} to.",
            "If the coordinates are the same, label a view that has ST_SetSRID(geom, 0).",
        )
    if spec.space == "geodesic":
        return rows.without({bad_locations.OUT_OF_RANGE: bad_locations.out_of_range(rows)})
    return rows


def _priced_weight(version: Header, table: relation.Relation) -> str | None:
    """The version's weight column, if the table has it and a limit on size makes it matter."""
    name, limits_size = version.spec["weight"], version.spec["min_size"] or version.spec["max_size"]
    kind = table.columns.get(name)
    return name if limits_size and kind and (kind.is_number or kind.base == "bool") else None


def _without_failed_geocodes(
    connection: Connection, version: Header, algorithm: str, rows: Snapshot
) -> Snapshot:
    """The version judges (0 0), so that a row's cluster does not depend on the other new rows."""
    failed = np.zeros(len(rows), bool)
    for spot in rows.origins:
        there = bad_locations.at(rows.locations, spot)
        if there.any() and not predictions.covers(connection, version, algorithm, *spot):
            failed |= there
    return rows.without({bad_locations.FAILED_GEOCODE: failed})


def _settings(connection: Connection, version: Header, spec: Spec) -> settings.Settings:
    """The session's settings, but the version's where keys and groups have to match its own."""
    own = settings.current(connection)
    if spec.source != version.spec["source"]:
        return settings.with_keys_of(version.settings, own) if spec.by else own
    if spec.where:
        return settings.with_keys_of(version.settings, own)
    # The owner's search path would let the owner's functions run with this role's rights.
    return own | version.settings | {"search_path": own["search_path"]}


def _models(connection: Connection, version: Header, algorithm: str) -> dict[str, Model]:
    """Each group's model. Without --by, the group is ""."""
    transform, can = FeatureTransform.parse(version.frame), version.capabilities[algorithm]
    ids, centers, _, groups = stored.centroids(connection, version, algorithm)
    described = stored.rows(connection, version, tables.groups, algorithm=algorithm)
    metrics = {group["group_name"]: group["metrics"] for group in described}
    metrics = metrics or {"": catalog.metrics_of(connection, version)[algorithm]}
    whole = Model(transform, centers, ids, {})
    if Capability.CENTROIDS in can:
        whole = whole._replace(prices=_prices(connection, version, algorithm))
    else:
        read = _fitted_areas if Capability.CONTIGUOUS in can else _fitted_points
        whole, of_group = read(connection, version, algorithm)
        group_of = np.zeros(ids.max(initial=0) + 2, groups.dtype)  # The last entry is for noise.
        group_of[ids] = groups
        groups = group_of[of_group]
    members, models = grouped(groups), {}
    for name, values in metrics.items():
        own = members.get(name, np.empty(0, np.intp))
        each = (
            (f, getattr(whole, f)) for f in ("points", "cluster_id", "times", "prices", "shapes")
        )
        models[name] = whole._replace(
            metrics=values, **{f: v[own] for f, v in each if v is not None}
        )
    return models


def _prices(connection: Connection, version: Header, algorithm: str) -> Floats:
    """In the order of the centroids. They are 0 without limits, and in versions of release 0.1."""
    columns = "position", "price"
    found = stored.rows(connection, version, tables.clusters, *columns, algorithm=algorithm)
    return np.array([row["price"] or 0.0 for row in sorted(found, key=lambda r: r["position"])])


def _fitted_points(connection: Connection, version: Header, algorithm: str) -> tuple[Model, Ints]:
    """The core points, or else all that have weight; and for each a cluster of its group."""
    transform, radii = FeatureTransform.parse(version.frame), None
    by_gaps = transform.locates and Capability.CORE_POINTS in version.capabilities[algorithm]
    rows = stored.snapshot(
        connection, version, "features", "weights", "times", *["shapes"] * by_gaps
    )
    ids = stored.cluster_ids(connection, version, algorithm)
    if (used := stored.assigned(connection, version, algorithm, "core")) is None:
        used = np.ones(len(ids), bool) if rows.weights is None else rows.weights > 0
        radii, columns = np.zeros(ids.max() + 1), ("cluster_id", "birth_eps")
        for row in stored.rows(connection, version, tables.clusters, *columns, algorithm=algorithm):
            radii[row["cluster_id"]] = row["birth_eps"]
    if (of_group := stored.assigned(connection, version, algorithm, "group_cluster_id")) is None:
        of_group = ids
    else:
        used &= of_group != NOISE  # A group with no cluster labels nothing.
    rows = rows.take(np.flatnonzero(used))
    points = transform.embed(rows.locations, rows.features)
    return Model(transform, points, ids[used], {}, rows.times, radii, shapes=rows.shapes), of_group[
        used
    ]


def _fitted_areas(connection: Connection, version: Header, algorithm: str) -> tuple[Model, Ints]:
    """All rows, with their locations as their points; and their clusters."""
    rows = stored.snapshot(connection, version, "shapes")
    ids = stored.cluster_ids(connection, version, algorithm)
    ground = FeatureTransform(version.frame["geodesic"])
    return Model(ground, ground.embed(rows.locations), ids, {}, shapes=rows.shapes), ids


def _label(models: dict[str, Model], version: Header, algorithm: str, rows: Snapshot) -> Ints:
    by, predict = version.spec["by"], algorithms.make(algorithm, version.spec).predict
    members = grouped(*rows.columns.values()) if by else {"": np.arange(len(rows))}
    if unknown := sum(len(members[name]) for name in members.keys() - models.keys()):
        progress.warn(f'No cluster for {unknown:,} of the rows: {version.ref} lacks their "{by}".')
    found = np.full(len(rows), NOISE, np.int32)
    points = FeatureTransform.parse(version.frame).embed(rows.locations, rows.features)
    for name in members.keys() & models.keys():
        if len(own := members[name]) and len(models[name].points):
            found[own] = predict(models[name], points[own], rows.take(own))
    return found
