"""Reading the current version of an analysis, for the next one to build on."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from sqlalchemy import Connection

from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.runtime.threads import side_by_side
from kmeans_pg.pipeline import Inputs, prepare
from kmeans_pg.pipeline.edits import find_edits
from kmeans_pg.pipeline.previous import Previous, PreviousResult
from kmeans_pg.pipeline.rows import STORED_FIELDS
from kmeans_pg.records import Header, Snapshot
from kmeans_pg.store import layout, stored, tables, units
from kmeans_pg.workflows.plan import Plan


def prepare_with_previous(
    connection: Connection, plan: Plan, rows: Snapshot, is_untouched: bool
) -> tuple[Inputs, Previous]:
    """Prepare the rows while the current version is fetched, and lay that over them.

    If the source `is_untouched` since that version, its rows are probably not needed.
    """
    spec, current, srid = plan.spec, plan.current, plan.spec.srid_of(rows.srid)
    unit = units.metres_per_unit(connection, spec.space, srid)
    if not (current and plan.analysis):
        return prepare(rows, spec, unit), Previous()
    stored_rows = cache(partial(stored.snapshot, connection, current, *STORED_FIELDS))

    def fetch() -> dict[str, PreviousResult]:
        if not is_untouched:
            stored_rows()
        return _results(connection, plan, current, srid)

    def prepared() -> Inputs:
        inputs = prepare(rows, spec, unit)
        _ = inputs.digest, spec.by or inputs.index.tree  # Needed later, and the server is busy now.
        return inputs

    inputs, results = side_by_side(prepared, fetch)
    previous = Previous(results, plan.analysis.next_cluster_ids)
    if inputs.digest != current.digest or not layout.keeps_order(connection, current):
        edits = partial(
            find_edits,
            inputs.rows,
            stored_rows(),
            geodesic=spec.space == "geodesic",
            new_options=_new_options(plan, current),
            with_shapes=partial(stored.snapshot, connection, current, "shapes"),
        )
        return inputs, previous.moved_to(inputs.rows, stored_rows(), edits)
    unchanged = dict.fromkeys(("points_added", "points_removed", "points_moved"), 0.0)
    return inputs, replace(previous, drift=dict(unchanged), unchanged=np.arange(len(inputs.rows)))


def _new_options(plan: Plan, current: Header) -> set[str]:
    """The options that the user has changed. A default that follows the table is not one."""
    return {
        name
        for name, value in plan.spec.json().items()
        if value != current.spec.get(name) and plan.options.get(name) != current.options.get(name)
    }


def _results(
    connection: Connection, plan: Plan, current: Header, srid: int
) -> dict[str, PreviousResult]:
    continues = plan.continues(current, srid)
    kept = plan.kept_choices(current) if continues else set()
    results = {}
    for name in set(plan.spec.algorithms).intersection(current.algorithms):
        groups = stored.rows(connection, current, tables.groups, algorithm=name)
        chosen = {row["group_name"]: row["resolved"] for row in groups} or {"": current.spec}
        metrics = {row["group_name"]: row["metrics"] for row in groups}
        if not groups:
            whole = stored.rows(connection, current, tables.metrics, algorithm=name)
            metrics[""] = {row["name"]: row["value"] for row in whole}
            metrics[""]["n_points"] = current.n_points
        results[name] = PreviousResult(
            stored.cluster_ids(connection, current, name),
            *stored.centroids(connection, current, name),
            FeatureTransform.parse(current.frame),
            is_same_space=srid == current.srid,
            is_start=continues and "seed" not in plan.request.given,
            chosen={g: {o: own[o] for o in kept & own.keys()} for g, own in chosen.items()},
            metrics=metrics,
        )
    return results
