"""Contiguous zones: clusters with a low WCSS that are each connected among the neighbours."""

from kmeans_pg.compute.zones.choice import ZoneChoice
from kmeans_pg.compute.zones.estimator import Areas, Zoning
from kmeans_pg.compute.zones.prediction import nearest_areas

__all__ = ["Areas", "ZoneChoice", "Zoning", "nearest_areas"]
