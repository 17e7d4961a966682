"""k-means under constraints on each cluster's size, weight and radius."""

from kmeans_pg.compute.constraints.estimator import ConstrainedKMeans
from kmeans_pg.compute.constraints.feasibility import Constraints
from kmeans_pg.compute.constraints.prediction import nearest_within

__all__ = ["ConstrainedKMeans", "Constraints", "nearest_within"]
