"""Labelling the rows of a table by a stored version."""

from dataclasses import replace
from typing import cast

import numpy as np
from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.compute import predict as labelling
from kmeans_pg.compute import rows as arranging
from kmeans_pg.compute.arrays import check_degrees
from kmeans_pg.compute.frame import Frame
from kmeans_pg.errors import OptionError
from kmeans_pg.records import NOISE, Flags, Header, Ints, Snapshot
from kmeans_pg.spec import Options, Ref, Spec
from kmeans_pg.store import catalog, predictions, relation, source, stored
from kmeans_pg.store.asking import reading
from kmeans_pg.store.connection import transaction


def predict(engine: Engine, ref: Ref, rows_of: Options, into: str | None) -> dict[str, int | None]:
    """{source id: cluster id}, where None is noise or a row that cannot be placed."""
    with reading(engine) as (connection, ask):
        version = catalog.header(connection, ref)
        algorithm = ref.algorithm or version.main_algorithm
        if algorithm not in ("kmeans", "dbscan"):
            raise OptionError(f"{algorithm} cannot label new points.", "Use kmeans or dbscan.")
        spec = Spec.parse(rows_of | {name: version.spec[name] for name in ("space", "features")})
        table = relation.find(ask, spec.source)
        spec = replace(table.resolve(spec), label=None)
        rows = source.read(ask, table, spec, srid=version.srid)
        arranging.check_unique(rows.ids, spec)
        if spec.space == "geodesic":
            check_degrees(rows.locations, rows.ids)
        found = _label(connection, version, algorithm, rows)
    for reason, ids in rows.skipped.items():
        progress.warn(f"No cluster for {len(ids):,} of the rows: {reason}.")
    unplaced = [id_.encode() for ids in rows.skipped.values() for id_ in ids]
    source_ids = np.append(rows.ids, np.array(unplaced, np.bytes_))
    cluster_ids = np.ma.masked_equal(
        np.pad(found, (0, len(unplaced)), constant_values=NOISE), NOISE
    )
    if into:
        with transaction(engine) as connection:
            predictions.write(connection, into, source_ids, cluster_ids)
    return dict(zip(map(bytes.decode, source_ids.tolist()), cluster_ids.tolist(), strict=True))


def _label(connection: Connection, version: Header, algorithm: str, rows: Snapshot) -> Ints:
    frame = Frame.parse(version.frame)
    if algorithm == "kmeans":
        ids, centers, _ = stored.centroids(connection, version, algorithm)
        return labelling.by_centroid(frame, rows, ids, centers, version.spec["metric"])
    fitted = stored.snapshot(connection, version)
    ids = stored.cluster_ids(connection, version, algorithm)
    core = cast(Flags, stored.assigned(connection, version, algorithm, "core"))
    eps = cast(float, catalog.metrics_of(connection, version)[algorithm]["eps"])
    return labelling.by_core(frame, rows, fitted, ids, core, eps)
