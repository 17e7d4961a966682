"""Density at every eps, from one spanning tree: the sweep of eps, its choice, and HDBSCAN."""

from kmeans_pg.compute.density import hdbscan
from kmeans_pg.compute.density.eps_choice import Choice, choose, round_up
from kmeans_pg.compute.density.eps_sweep import cut, log_scale, sweep
from kmeans_pg.compute.density.minimum_spanning_tree import spanning_tree

__all__ = ["Choice", "choose", "cut", "hdbscan", "log_scale", "round_up", "spanning_tree", "sweep"]
