"""Choosing k from the data."""

from kmeans_pg.compute.selection.k_sweep import Sweep, sweep

__all__ = ["Sweep", "sweep"]
