"""The options of a fit, and why some cannot be met."""

import math
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from kmeans_pg.compute.arrays import Floats
from kmeans_pg.compute.kmeans.assigners import METRICS
from kmeans_pg.compute.kmeans.cloud import Cloud
from kmeans_pg.compute.kmeans.seeding import SEEDINGS
from kmeans_pg.errors import DataError, OptionError, suggest

INITS = ("search", *SEEDINGS)


class Options(NamedTuple):
    k: int
    init: str | Floats
    parent: Floats | None
    seed: int
    restarts: int
    tol: float | None
    max_iter: int
    metric: str

    def check(self, cloud: Cloud) -> None:
        for name, least in {"k": 1, "seed": 0, "restarts": 1, "max_iter": 1}.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
                raise OptionError(f"{name} is {value!r}.", f"Give a whole number from {least} up.")
        if not (self.tol is None or (isinstance(self.tol, Real) and 0 <= self.tol < math.inf)):
            raise OptionError(f"tol is {self.tol!r}.", "Give a distance of 0 or more.")
        self._check_metric(cloud)
        self._check_start(cloud)
        if self.k > cloud.n_places:
            places = "is 1 distinct place"
            if cloud.n_places > 1:
                places = f"are {cloud.n_places:,} distinct places"
            weighty = " with weight" if cloud.weightless else ""
            raise DataError(
                f"k is {self.k:,}, but there {places}{weighty}.",
                f"Ask for at most {cloud.n_places:,}.",
            )

    def _check_metric(self, cloud: Cloud) -> None:
        if self.metric not in METRICS:
            hint = suggest(str(self.metric), METRICS)
            raise OptionError(f'There is no metric "{self.metric}".', hint)
        if self.metric == "manhattan" and cloud.surface:
            raise OptionError(
                "Manhattan distance runs along the axes of a plane, and the globe has none.",
                "Use planar space, best with projected coordinates.",
            )

    def _check_start(self, cloud: Cloud) -> None:
        named = isinstance(self.init, str)
        if named and self.init not in INITS:
            raise OptionError(f'There is no init "{self.init}".', suggest(str(self.init), INITS))
        if self.parent is not None and not (named and self.init == "search"):
            raise OptionError("Only a search starts from a parent.", "Pass the centroids as init.")
        given = self.parent if named else self.init
        if given is not None and np.shape(given) != (self.k, cloud.width):
            raise OptionError(
                f"The starting centroids have shape {np.shape(given)}.",
                f"Give k = {self.k:,} rows, each as wide as a point.",
            )
