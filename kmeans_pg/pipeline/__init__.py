"""From rows to results, with no database: `prepare`, `fit`, `score` and `judge`."""

from kmeans_pg.pipeline.fitting import Fit, fit
from kmeans_pg.pipeline.header import describe
from kmeans_pg.pipeline.inputs import Inputs, prepare, warm_up
from kmeans_pg.pipeline.scoring import score
from kmeans_pg.pipeline.verdict import Verdict, judge

__all__ = ["Fit", "Inputs", "Verdict", "describe", "fit", "judge", "prepare", "score", "warm_up"]
