"""Labelling new points. sql/50_predict.sql does the same one geometry at a time."""

import numpy as np

from kmeans_pg.compute import dbscan, globe, kmeans
from kmeans_pg.compute.frame import Frame
from kmeans_pg.records import NOISE, Flags, Floats, Ints


def by_centroid(
    frame: Frame, points: Floats, ids: Ints, centers: Floats, metric: str, radius: float | None
) -> Ints:
    """The id of each point's nearest centroid, among those within any radius on the map."""
    labels = kmeans.nearest(points, centers, metric)
    if radius is None:
        return ids[labels]
    reach = globe.sure_chord(radius) if frame.geodesic else radius
    located = points.shape[1] - len(frame.scales)

    def in_reach(gaps: Floats) -> Flags:
        return np.square(gaps[:, :located]).sum(axis=1) <= reach**2

    beyond = np.flatnonzero(~in_reach(points - centers[labels]))
    found = ids[labels]
    found[beyond] = NOISE
    if frame.scales or metric == "manhattan":  # Then another may be nearer on the map.
        strays, best = points[beyond], np.full(len(beyond), np.inf)
        for id_, center in zip(ids, centers, strict=True):
            gaps = np.abs(strays - center)
            apart = (gaps if metric == "manhattan" else gaps**2).sum(axis=1)
            better = in_reach(gaps) & (apart < best)
            best[better], found[beyond[better]] = apart[better], id_
    return found


def by_core(frame: Frame, points: Floats, ids: Ints, cores: Floats, eps: float) -> Ints:
    """The id of each point's nearest core point within eps."""
    return dbscan.predict(cores, ids, frame.to_straight(eps), points).astype(np.int32)
