"""k-means: `prepare` the points once, then `fit` them as often as needed."""

from dataclasses import replace

from numpy.typing import ArrayLike

from kmeans_pg import progress
from kmeans_pg.compute.arrays import check_points, check_weights
from kmeans_pg.compute.frame import Frame
from kmeans_pg.compute.kmeans.cloud import Cloud, prepare
from kmeans_pg.compute.kmeans.fitting import CLEARLY_BETTER, fit, nearest
from kmeans_pg.compute.kmeans.result import Fit, History

__all__ = ["CLEARLY_BETTER", "Cloud", "Fit", "History", "fit", "kmeans", "nearest", "prepare"]


def kmeans(
    points: ArrayLike,
    k: int,
    *,
    space: str,
    init: str | ArrayLike = "search",
    weights: ArrayLike | None = None,
    seed: int = 0,
    restarts: int = 1,
    tol: float | None = None,
    max_iter: int = 500,
    metric: str = "euclidean",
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

    Returns:
        A fit whose centroids are in the points' coordinates. On the globe, its WCSS is in
        square metres.
    """
    rows = check_points(points, space)
    frame = Frame(geodesic=space == "geodesic")
    if not isinstance(init, str):
        init = frame.embed(check_points(init, space, "starting centroids"))
    cloud = prepare(frame.embed(rows), check_weights(weights, len(rows)), surface=frame.surface)
    result = fit(
        cloud, k, init=init, seed=seed, restarts=restarts, tol=tol, max_iter=max_iter, metric=metric
    )
    if not result.converged:
        progress.warn(f"k-means stopped at max_iter = {max_iter:,}, before it had converged.")
    history = replace(result.history, centroids=frame.locations(result.history.centroids))
    return replace(result, history=history)
