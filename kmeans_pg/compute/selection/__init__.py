"""Choosing k from the data."""

from kmeans_pg.compute.selection.automatic import AutomaticChoice
from kmeans_pg.compute.selection.k_sweep import Sweep, sweep
from kmeans_pg.compute.selection.natural_k import HIGHEST_K, NATURAL, GainCurve, k_evidence

__all__ = ["HIGHEST_K", "NATURAL", "AutomaticChoice", "GainCurve", "Sweep", "k_evidence", "sweep"]
