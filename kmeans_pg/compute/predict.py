"""Labelling new points. sql/50_predict.sql does the same one geometry at a time."""

import numpy as np

from kmeans_pg.compute import dbscan, kmeans
from kmeans_pg.compute.frame import Frame
from kmeans_pg.records import Flags, Floats, Ints, Snapshot


def by_centroid(frame: Frame, rows: Snapshot, ids: Ints, centers: Floats, metric: str) -> Ints:
    """The id of each row's nearest centroid."""
    return ids[kmeans.nearest(frame.embed(rows.locations, rows.features), centers, metric)]


def by_core(
    frame: Frame, rows: Snapshot, fitted: Snapshot, ids: Ints, core: Flags, eps: float
) -> Ints:
    """The id of each row's nearest core point within eps, among the points that were fitted."""
    cores = frame.embed(fitted.locations, fitted.features)[core]
    points = frame.embed(rows.locations, rows.features)
    return dbscan.predict(cores, ids[core], frame.to_straight(eps), points).astype(np.int32)
