"""What a version takes over from the one before it: ids, colours, and a measure of drift."""

import numpy as np

from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.kmeans import nearest
from kmeans_pg.compute.scores import agreement
from kmeans_pg.pipeline.previous import PreviousResult
from kmeans_pg.records import ABSENT, NOISE, Floats, Ints


def cluster_ids(
    labels: Ints,
    centres: Floats,
    radii: Floats,
    ground: FeatureTransform,
    previous: PreviousResult | None,
    next_id: int,
) -> Ints:
    """An id for each label: that of the earlier cluster that it continues, else one never used.

    `centres` are the clusters' centroids on the map, and `radii` their sizes there.
    """
    ids = np.full(len(centres), -1, np.int32)
    if previous:
        stayed = previous.assigned != ABSENT
        matches = agreement.match(agreement.cross_table(labels[stayed], previous.assigned[stayed]))
        ids[list(matches)] = list(matches.values())
        _match_by_place(ids, centres, radii, ground, previous)
    unmatched = ids < 0
    ids[unmatched] = next_id + np.arange(unmatched.sum())
    return ids


def _match_by_place(
    ids: Ints, centres: Floats, radii: Floats, ground: FeatureTransform, previous: PreviousResult
) -> None:
    """Pair the clusters that are left if they stand on the same spot, as when all keys are new."""
    now, then = np.flatnonzero(ids < 0), np.flatnonzero(~np.isin(previous.cluster_id, ids))
    if previous.locations is None or not len(now) or not len(then):
        return
    here, there = ground.embed(centres[now]), ground.embed(previous.locations[then])
    partner = nearest(here, there)
    paired = nearest(there, here)[partner] == np.arange(len(now))
    paired &= ground.distance(here, there[partner]) <= radii[now] + 1e-6
    ids[now[paired]] = previous.cluster_id[then[partner[paired]]]


def _survivors(ids: Ints, previous: PreviousResult | None) -> dict[int, int]:
    """{position in `ids`: position in the earlier clusters}, for the clusters that live on."""
    if previous is None:
        return {}
    _, now, then = np.intersect1d(ids, previous.cluster_id, return_indices=True)
    return dict(zip(now.tolist(), then.tolist(), strict=True))


def colors(ids: Ints, previous: PreviousResult | None) -> dict[int, str]:
    """{position in `ids`: colour}, for the clusters that live on."""
    return {
        now: previous.colors[then] for now, then in _survivors(ids, previous).items() if previous
    }


def centroid_drift(
    ground: FeatureTransform, ids: Ints, locations: Floats, previous: PreviousResult | None
) -> Floats:
    """How far each centroid lies from where it was, or NaN."""
    drift = np.full(len(ids), np.nan)
    pairs = _survivors(ids, previous)
    if pairs and previous and previous.locations is not None:
        now, then = locations[list(pairs)], previous.locations[list(pairs.values())]
        drift[list(pairs)] = ground.distance(ground.embed(now), ground.embed(then))
    return drift


def drift_metrics(
    assigned: Ints, drift: Floats, previous: PreviousResult
) -> dict[str, float | None]:
    """How much the result differs from the earlier one, on the rows that both have."""
    stayed = previous.assigned != ABSENT
    now, then = assigned[stayed], previous.assigned[stayed]
    known = drift[~np.isnan(drift)]
    table = agreement.cross_table(now, then) if stayed.any() else None
    return {
        "points_changed": int((now != then).sum()),
        "previous_adjusted_rand": None if table is None else agreement.adjusted_rand(table),
        "mean_drift": float(known.mean()) if known.size else None,
        "max_drift": float(known.max()) if known.size else None,
    }


def relabel(labels: Ints, ids: Ints) -> Ints:
    """Labels as cluster ids. Noise, being -1, finds itself at the end."""
    return np.append(ids, np.int32(NOISE))[labels]
