"""How good a labelling is, measured in one way for every algorithm."""

from dataclasses import dataclass

import numpy as np

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import to_surface
from kmeans_pg.compute.scores.members import Members, group_members
from kmeans_pg.compute.scores.separation import calinski_harabasz, davies_bouldin
from kmeans_pg.compute.scores.silhouette_exact import Neighbours
from kmeans_pg.compute.scores.silhouette_sampling import silhouettes
from kmeans_pg.compute.scores.stability import SHARE_HELD
from kmeans_pg.records import NOISE, Floats, Ints

__all__ = ["SHARE_HELD", "Scores", "choosing_silhouette", "score"]

NAMES = (
    "wcss",
    "explained_variation",
    "silhouette",
    "silhouette_error",
    "calinski_harabasz",
    "davies_bouldin",
    "n_clusters",
    "noise_share",
)


@dataclass(frozen=True)
class Scores:
    """The scores of n points in m clusters. What is undefined is None, or NaN in an array."""

    overall: dict[str, float | None]  # by the names in NAMES
    centroids: Floats  # (m, d)
    sizes: Ints  # (m,): rows
    weights: Floats  # (m,)
    wcss: Floats  # (m,)
    silhouette: Floats  # (m,)
    point_silhouette: Floats  # (n,): NaN for noise, and for points that were not sampled


def score(
    index: Index,
    labels: Ints,
    *,
    centroids: Floats | None = None,
    surface: bool = False,
    metric: str = "euclidean",
    seed: int = 0,
) -> Scores:
    """Score points whose labels are NOISE or from 0 to m - 1.

    Noise counts only in `noise_share`, and a weight of 3 counts as three copies. WCSS is taken
    about `centroids`, or else about the means, put on the ellipsoid if `surface`. The other
    scores depend on the labels alone. `metric` and `seed` concern only the silhouette.
    """
    points, weights = index.points, index.weights
    m = int(labels.max()) + 1 if centroids is None else len(centroids)
    sizes = np.bincount(labels + 1, minlength=m + 1)[1:].astype(np.int32)
    # A label with no weight is no cluster to compare with.
    scored = np.flatnonzero(sizes if weights is None else np.bincount(labels + 1, weights)[1:])
    numbers = np.full(m + 1, NOISE, np.int32)
    numbers[scored] = np.arange(len(scored))
    members, member_of, noise = group_members(index, numbers[labels], len(scored))
    if centroids is None:
        centroids = np.full((m, points.shape[1]), np.nan)
        centroids[scored] = members.means
        _centre_weightless(points, labels, sizes, centroids)
        if surface:
            to_surface(centroids)

    totals, wcss, of_clusters = np.zeros(m), np.zeros(m), np.full(m, np.nan)
    totals[scored] = members.totals
    wcss[scored] = members.scatters + _displacements(members, centroids[scored])
    overall: dict[str, float | None] = dict.fromkeys(NAMES)
    overall["n_clusters"] = float(np.count_nonzero(sizes))
    overall["noise_share"] = float(noise / (noise + totals.sum()))
    if len(scored):
        overall["wcss"] = within = float(wcss.sum())
        overall["explained_variation"] = _explained(members, within, surface)

    of_points = np.full(len(points), np.nan)
    copies = _copies(members)
    if 1 < len(scored) < copies:
        neighbours = Neighbours.among(members)
        found = silhouettes(members, neighbours, metric == "manhattan", seed)
        of_clusters[scored] = found.of_clusters
        of_points = np.append(found.of_members, np.nan)[member_of]
        overall["silhouette"], overall["silhouette_error"] = found.overall, found.error
        between = float(_displacements(members, _centre(members)).sum())
        overall["calinski_harabasz"] = calinski_harabasz(members, between, copies)
        overall["davies_bouldin"] = davies_bouldin(members, neighbours)
    return Scores(overall, centroids, sizes, totals, wcss, of_clusters, of_points)


def choosing_silhouette(
    index: Index, labels: Ints, rows: Ints, heaviest: float, metric: str, seed: int
) -> float | None:
    """The silhouette by which k is chosen, on which the unit of the weights has no bearing.

    Each unique point is measured against the others of its cluster, never against its duplicates.
    A cluster of one unique point scores 0 if it is one row, however heavy, and 1 if it is several.
    `rows` (n,) is how many rows with weight each point has. No point weighs more than `heaviest`:
    in a sample, a point's weight beyond that stands for its neighbours.
    """
    sizes = np.bincount(labels, rows)
    used = np.flatnonzero(sizes)
    if len(used) < 2:
        return None
    clusters = np.where(rows > 0, used.searchsorted(labels), NOISE).astype(np.int32)
    members = group_members(index, clusters, len(used))[0]
    # A point that weighs 1 or less has no copies.
    members = members._replace(
        weights=members.weights / heaviest,
        totals=members.totals / heaviest,
        scatters=members.scatters / heaviest,
    )
    neighbours = Neighbours.among(members)
    alone = np.diff(members.starts) == 1
    # Constraints can split duplicate points into clusters with the same mean.
    same_mean = np.diff(neighbours.starts)
    alone[neighbours.clusters] &= (same_mean == 1).repeat(same_mean)
    duplicates, with_copies = alone & (sizes[used] > 1), alone & (members.totals > 1)
    if len(used) == len(members.weights) and not duplicates.any():
        return None
    shares = members.totals / members.totals.sum()
    plain = silhouettes(members, neighbours, metric == "manhattan", seed).overall
    return plain + float(shares[duplicates].sum() - shares[with_copies].sum())


def _centre_weightless(points: Floats, labels: Ints, sizes: Ints, centroids: Floats) -> None:
    """Give the plain mean of its rows to each cluster that has no weighted one."""
    weightless = np.flatnonzero(np.isnan(centroids[:, 0]) & (sizes > 0))
    if len(weightless):
        rows = np.isin(labels, weightless)
        clusters = np.searchsorted(weightless, labels[rows]).astype(np.int32)
        members = group_members(Index(points[rows]), clusters, len(weightless))[0]
        centroids[weightless] = members.means


def _explained(members: Members, wcss: float, surface: bool) -> float | None:
    """1 - WCSS / WCSS at k=1. It is undefined where all the weight is at one point."""
    if not members.scatters.any() and (members.means == members.means[0]).all():
        return None
    centre = _centre(members)
    if surface:
        to_surface(centre)
    return float(1 - wcss / (members.scatters + _displacements(members, centre)).sum())


def _centre(members: Members) -> Floats:
    """The mean (1, d) of all clusters together."""
    first, totals = members.means[:1], members.totals
    return first + ((members.means - first) * totals[:, None]).sum(axis=0) / totals.sum()


def _displacements(members: Members, centres: Floats) -> Floats:
    """What each cluster's sum of squares gains by being taken about a centre, not its mean."""
    return members.totals * np.square(members.means - centres).sum(axis=1)


def _copies(members: Members) -> float:
    """How many observations the members are. A point with any weight is at least one."""
    return float(np.maximum(members.weights, members.weights > 0).sum())
