"""The current version, as the next one needs it: laid over today's rows."""

from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy import Connection

from kmeans_pg.compute import lineage
from kmeans_pg.compute.frame import Frame
from kmeans_pg.compute.lineage import Earlier
from kmeans_pg.records import ABSENT, Floats, Header, Snapshot
from kmeans_pg.spec import Spec
from kmeans_pg.store import stored, tables


@dataclass(frozen=True)
class Past:
    results: dict[str, Earlier] = field(default_factory=dict)
    drift: dict[str, float | None] = field(default_factory=dict)  # Of the rows themselves.
    frame: Frame | None = None
    centers: Floats | None = None  # Of k-means, in that frame.

    def centroids(self, frame: Frame) -> Floats | None:
        """The k-means centroids in today's frame, whose scaling follows today's rows."""
        if self.frame is None or self.centers is None:
            return None
        if frame == self.frame:
            return self.centers
        return frame.embed(self.frame.locations(self.centers), self.frame.features(self.centers))


def recall(
    connection: Connection, current: Header | None, spec: Spec, rows: Snapshot, digest: str
) -> Past:
    """Read what the current version found with the algorithms that are to run again."""
    if current is None:
        return Past()
    stood = None
    drift: dict[str, float | None] = {"points_added": 0, "points_removed": 0, "points_moved": 0}
    if digest != current.digest:
        stood, drift = lineage.trace(rows, stored.snapshot(connection, current))
    frame, srid_holds = Frame.parse(current.frame), rows.srid == current.srid
    results, centers = {}, {}
    for name in filter(current.algorithms.__contains__, spec.algorithms):
        assigned = stored.cluster_ids(connection, current, name)
        if stood is not None:
            assigned = np.append(assigned, np.int32(ABSENT))[stood]
        ids, centers[name], colors = stored.centroids(connection, current, name)
        locations = frame.locations(centers[name]) if srid_holds and len(ids) else None
        results[name] = Earlier(assigned, ids, colors, locations)
        if spec.by and spec.by == current.spec["by"]:
            rows_of = stored.rows(connection, current, tables.groups, algorithm=name)
            resolved = {row["group_name"]: row["resolved"] for row in rows_of}
            groups = stored.cluster_groups(connection, current, name)
            results[name] = replace(results[name], groups=groups, resolved=resolved)
    return Past(results, drift, frame, centers.get("kmeans"))
