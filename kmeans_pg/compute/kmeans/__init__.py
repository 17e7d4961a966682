"""k-means. Make one `KMeans` for the points, then fit it for one k or sweep over many."""

from kmeans_pg.compute.kmeans.cluster_sums import to_surface
from kmeans_pg.compute.kmeans.dataset import Dataset
from kmeans_pg.compute.kmeans.estimator import KMeans, NoSolutionError, Trial, WarmStart
from kmeans_pg.compute.kmeans.local_search import approximate_fit
from kmeans_pg.compute.kmeans.nearest_centroid import nearest
from kmeans_pg.compute.kmeans.options import FitOptions
from kmeans_pg.compute.kmeans.replay import with_first_iterations
from kmeans_pg.compute.kmeans.result import Fit, History, kept_steps

__all__ = [
    "Dataset",
    "Fit",
    "FitOptions",
    "History",
    "KMeans",
    "NoSolutionError",
    "Trial",
    "WarmStart",
    "approximate_fit",
    "kept_steps",
    "nearest",
    "to_surface",
    "with_first_iterations",
]
