"""What `kmeans_pg` offers for plain arrays, with no database."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from kmeans_pg import algorithms, progress
from kmeans_pg.compute import dbscan as density
from kmeans_pg.compute.constraints import ConstrainedKMeans, Constraints
from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.coordinates.validation import check_points, check_weights
from kmeans_pg.compute.dbscan import DensityFit
from kmeans_pg.compute.density.hdbscan import HdbscanFit
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import Fit, FitOptions, KMeans
from kmeans_pg.compute.scores.members import group_members
from kmeans_pg.compute.scores.silhouette_exact import Neighbours
from kmeans_pg.compute.scores.silhouette_sampling import silhouettes
from kmeans_pg.errors import DataError
from kmeans_pg.input_limits import MAX_POINTS
from kmeans_pg.options import positive, read_argument, read_arguments, share, whole
from kmeans_pg.records import NOISE, Ints
from kmeans_pg.spec import Spec


def kmeans(
    points: ArrayLike,
    k: int | None = None,
    *,
    space: str,
    init: str | ArrayLike = algorithms.KMeans.init,
    weights: ArrayLike | None = None,
    seed: int = Spec.seed,
    restarts: int = algorithms.KMeans.restarts,
    tol: float | None = None,
    max_iter: int = algorithms.KMeans.max_iter,
    metric: str = algorithms.KMeans.metric,
    min_size: int | None = None,
    max_size: int | None = None,
    min_weight: float | None = None,
    max_weight: float | None = None,
    balance: float | str | None = None,
    max_radius: float | None = None,
) -> Fit:
    """Cluster points into k. Neither their order nor the number of threads changes the result.

    Args:
        points: (longitude, latitude) rows if `space` is "geodesic"; any width if it is "planar".
        init: "search" for the tightest clusters. Else plain Lloyd, from "k-means++", "random",
            "farthest" or k given centroids.
        weights: One for each point. A weight of 3 acts as three copies.
        restarts: How many random starts to try. The best is returned.
        tol: Stop when the centroids' shifts sum to less than this (metres, on the globe).
            By default, stop when no point changes cluster.
        max_iter: Stop after this many steps of Lloyd's, as not converged.
        metric: "euclidean", or on the plane "manhattan", whose centres are medians.
        min_size, max_size, min_weight, max_weight, max_radius: Hard limits on each cluster's count
            of points, their summed weight, and their distance from its centroid (metres, on the
            globe). With an upper limit, leave k out to get as few clusters as can be found.
        balance: Such as "5%" or 0.05: how far a cluster's weight, or without weights its count of
            points, may be from the mean.

    Returns:
        A fit whose centroids are in the points' coordinates. On the globe, its WCSS is in
        square metres.
    """
    transform, index = _indexed(points, space, weights)
    k = k if k is None else read_argument("k", k, whole(1, MAX_POINTS))
    if isinstance(init, str):
        start = read_arguments(algorithms.KMeans, init=init)["init"]
    else:
        start = transform.embed(check_points(init, space, "starting centroids"))
    options = FitOptions(
        start,
        **read_arguments(Spec, seed=seed),
        **read_arguments(
            algorithms.KMeans, restarts=restarts, tol=tol, max_iter=max_iter, metric=metric
        ),
    )
    limits = read_arguments(algorithms.KMeans, min_size=min_size, max_size=max_size)
    limits |= read_arguments(algorithms.KMeans, min_weight=min_weight, max_weight=max_weight)
    algorithms.KMeans(**limits).check_limits(weighted=weights is not None)
    radius = max_radius if max_radius is None else read_argument("max_radius", max_radius, positive)
    within = balance if balance is None else read_argument("balance", balance, share).value
    constraints = Constraints(**limits, balance=within, max_radius=radius)
    if constraints != Constraints():
        result = ConstrainedKMeans(index, options, constraints, surface=transform.surface).fit(k)
    else:
        result = KMeans(index, options, surface=transform.surface).fit(k)
    if not result.converged:
        progress.warn(f"k-means stopped at max_iter = {max_iter:,}, before it had converged.")
    history = replace(result.history, centroids=transform.locations(result.history.centroids))
    return replace(result, history=history)


def dbscan(
    points: ArrayLike,
    eps: float,
    min_points: float,
    *,
    space: str,
    weights: ArrayLike | None = None,
) -> DensityFit:
    """Cluster points by density.

    In "geodesic" space, points are (longitude, latitude) rows and eps is in metres. In "planar"
    space they have any width. A point is core if `min_points` points, or that much weight, lie
    within eps of it, itself included.
    """
    transform, index = _indexed(points, space, weights)
    eps = read_argument("eps", eps, partial(positive, most=math.inf))
    min_points = read_argument("min_points", min_points, positive)
    return density.fit(index, transform.to_straight(eps), min_points)


def hdbscan(
    points: ArrayLike,
    min_points: float | None = None,
    *,
    min_cluster_size: float | None = None,
    space: str,
    weights: ArrayLike | None = None,
) -> HdbscanFit:
    """Cluster points by density, where that varies too much for one eps.

    Points are as for `dbscan`. Density is measured over `min_points` points, by default 5. The
    smallest cluster is by default `min_points` if that is given, and else the square root of the
    number of points. With weights, both are weights.

    Returns:
        A fit with `labels` and `strengths` for the points, and `persistence` for the clusters.
    """
    index = _indexed(points, space, weights)[1]
    options = {"min_points": min_points, "min_cluster_size": min_cluster_size}
    algorithm = algorithms.HDBSCAN(**read_arguments(algorithms.HDBSCAN, **options))
    mean_weight = 1.0 if index.weights is None else float(index.weights.mean())
    return algorithm.fit_index(index, algorithm.core_weight(mean_weight))


def silhouette(points: ArrayLike, labels: ArrayLike, *, space: str) -> float:
    """The exact mean silhouette, at a cost of about 2 n² / k distances.

    In "geodesic" space, points are (longitude, latitude) rows. In "planar" space they have any
    width. Labels are texts, or numbers of which -1 is noise and is left out.
    """
    index = _indexed(points, space)[1]
    clusters = _number(labels, len(index.points))
    m = int(clusters.max()) + 1
    if m < 2:
        raise DataError(f"A silhouette needs 2 clusters or more, and the labels name {m}.")
    members = group_members(index, clusters, m)[0]
    return silhouettes(members, Neighbours.among(members), manhattan=False, seed=None).overall


def _number(labels: ArrayLike, n: int) -> Ints:
    """A caller's labels as NOISE and 0 to m - 1."""
    names = np.asarray(labels)
    if names.shape != (n,):
        raise DataError(f"There are {n:,} points, but the labels have shape {names.shape}.")
    if names.dtype == object:
        names = np.array(names.tolist())
    if names.dtype.kind not in "biufSU" or (names.dtype.kind == "f" and np.isnan(names).any()):
        raise DataError("The labels must be numbers or texts, with none missing.", "Noise is -1.")
    clusters, kept = np.full(n, NOISE, np.int32), names != NOISE
    clusters[kept] = np.unique(names[kept], return_inverse=True)[1]
    return clusters


def _indexed(
    points: ArrayLike, space: str, weights: ArrayLike | None = None
) -> tuple[FeatureTransform, Index]:
    rows, transform = check_points(points, space), FeatureTransform(geodesic=space == "geodesic")
    return transform, Index(transform.embed(rows), check_weights(weights, len(rows)))
