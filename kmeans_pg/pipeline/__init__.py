"""From rows to results, with no database: `prepare`, `fit` and `score`."""

from kmeans_pg.pipeline.fitting import Fit, fit
from kmeans_pg.pipeline.header import describe
from kmeans_pg.pipeline.inputs import Inputs, prepare, warm_up
from kmeans_pg.pipeline.scoring import score

__all__ = ["Fit", "Inputs", "describe", "fit", "prepare", "score", "warm_up"]
