"""k-means under constraints on each cluster's size, weight and radius."""

from kmeans_pg.compute.constraints.estimator import ConstrainedKMeans
from kmeans_pg.compute.constraints.feasibility import Bounds, Constraints
from kmeans_pg.compute.constraints.prediction import Prices, predict

__all__ = ["Bounds", "ConstrainedKMeans", "Constraints", "Prices", "predict"]
