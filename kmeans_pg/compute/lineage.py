"""What a version takes over from the one before it: ids, colours, and a measure of drift."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.frame import Frame
from kmeans_pg.compute.kmeans import nearest
from kmeans_pg.compute.rows import positions
from kmeans_pg.compute.scores import agreement
from kmeans_pg.records import ABSENT, NOISE, Floats, Ints, Snapshot
from kmeans_pg.spec import Options


@dataclass(frozen=True)
class Earlier:
    """One algorithm's result in the previous version."""

    assigned: Ints  # The cluster id of each of today's rows, or NOISE, or ABSENT.
    cluster_id: Ints
    colors: list[str]
    locations: Floats | None  # None if they lie in another space.
    groups: NDArray[np.str_] | None = None  # With --by: each cluster's,
    resolved: dict[str, Options] = field(default_factory=dict)  # and each one's k or eps.

    def labels(self) -> Ints:
        """The position of each of today's rows' clusters, or -1."""
        positions = np.full(self.cluster_id.max(initial=0) + 3, -1, np.int32)  # And NOISE, ABSENT.
        positions[self.cluster_id] = np.arange(len(self.cluster_id))
        return positions[self.assigned]


def trace(rows: Snapshot, earlier: Snapshot) -> tuple[NDArray[np.intp], dict[str, float | None]]:
    """Where each row stood in the earlier snapshot (or -1), and how many came, left and moved."""
    stood = positions(rows.ids, earlier.ids)
    stayed = stood >= 0
    moved = (rows.locations[stayed] != earlier.locations[stood[stayed]]).any(axis=1)
    return stood, {
        "points_added": int((~stayed).sum()),
        "points_removed": len(earlier) - int(stayed.sum()),
        "points_moved": int(moved.sum()) if rows.srid == earlier.srid else None,
    }


def cluster_ids(
    labels: Ints,
    places: Floats,
    radii: Floats,
    ground: Frame,
    earlier: Earlier | None,
    next_id: int,
) -> Ints:
    """An id for each label: that of the earlier cluster that it continues, else one never used.

    `places` are the clusters' centroids on the map, and `radii` how far they reach.
    """
    ids = np.full(len(places), -1, np.int32)
    if earlier:
        stayed = earlier.assigned != ABSENT
        matches = agreement.match(agreement.cross_table(labels[stayed], earlier.assigned[stayed]))
        ids[list(matches)] = list(matches.values())
        _match_by_place(ids, places, radii, ground, earlier)
    unmatched = ids < 0
    ids[unmatched] = next_id + np.arange(unmatched.sum())
    return ids


def _match_by_place(
    ids: Ints, places: Floats, radii: Floats, ground: Frame, earlier: Earlier
) -> None:
    """Pair the clusters that are left if they stand on the same spot, as when all keys are new."""
    now, before = np.flatnonzero(ids < 0), np.flatnonzero(~np.isin(earlier.cluster_id, ids))
    if earlier.locations is None or not len(now) or not len(before):
        return
    here, there = ground.embed(places[now]), ground.embed(earlier.locations[before])
    partner = nearest(here, there)
    paired = nearest(there, here)[partner] == np.arange(len(now))
    paired &= ground.distance(here, there[partner]) <= radii[now] + 1e-6
    ids[now[paired]] = earlier.cluster_id[before[partner[paired]]]


def _forerunners(ids: Ints, earlier: Earlier | None) -> dict[int, int]:
    """{position in `ids`: position in the earlier clusters}, for the clusters that live on."""
    if earlier is None:
        return {}
    _, now, before = np.intersect1d(ids, earlier.cluster_id, return_indices=True)
    return dict(zip(now.tolist(), before.tolist(), strict=True))


def colors(ids: Ints, earlier: Earlier | None) -> dict[int, str]:
    """{position in `ids`: colour}, for the clusters that live on."""
    return {
        now: earlier.colors[then] for now, then in _forerunners(ids, earlier).items() if earlier
    }


def centroid_drift(ground: Frame, ids: Ints, locations: Floats, earlier: Earlier | None) -> Floats:
    """How far each centroid lies from its forerunner, or NaN."""
    drift = np.full(len(ids), np.nan)
    pairs = _forerunners(ids, earlier)
    if pairs and earlier and earlier.locations is not None:
        now, before = locations[list(pairs)], earlier.locations[list(pairs.values())]
        drift[list(pairs)] = ground.distance(ground.embed(now), ground.embed(before))
    return drift


def drift_metrics(assigned: Ints, drift: Floats, earlier: Earlier) -> dict[str, float | None]:
    """How much the result differs from the earlier one, on the rows that both have."""
    stayed = earlier.assigned != ABSENT
    now, before = assigned[stayed], earlier.assigned[stayed]
    known = drift[~np.isnan(drift)]
    table = agreement.cross_table(now, before) if stayed.any() else None
    return {
        "points_changed": int((now != before).sum()),
        "previous_adjusted_rand": None if table is None else agreement.adjusted_rand(table),
        "mean_drift": float(known.mean()) if known.size else None,
        "max_drift": float(known.max()) if known.size else None,
    }


def relabel(labels: Ints, ids: Ints) -> Ints:
    """Labels as cluster ids. Noise, being -1, finds itself at the end."""
    return np.append(ids, np.int32(NOISE))[labels]
