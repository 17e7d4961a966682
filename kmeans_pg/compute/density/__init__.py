"""Density at every eps, from one spanning tree: the sweep of eps, its choice, and HDBSCAN."""

from kmeans_pg.compute.density import hdbscan
from kmeans_pg.compute.density.eps_choice import Choice, choose, choose_eps, default_min_points
from kmeans_pg.compute.density.eps_sweep import Sweep, cut, log_scale, sweep
from kmeans_pg.compute.density.hierarchy import default_min_cluster_size
from kmeans_pg.compute.density.tree import SpanningTree, spanning_tree

__all__ = [
    "Choice",
    "SpanningTree",
    "Sweep",
    "choose",
    "choose_eps",
    "cut",
    "default_min_cluster_size",
    "default_min_points",
    "hdbscan",
    "log_scale",
    "spanning_tree",
    "sweep",
]
