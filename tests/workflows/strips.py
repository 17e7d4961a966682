"""An algorithm for the test of the interface: strips of equal size, from west to east."""

from dataclasses import dataclass

import numpy as np

from kmeans_pg.algorithms import REGISTERED, Algorithm, Clustering
from kmeans_pg.options import option, whole


@dataclass(frozen=True)
class Strips(Algorithm):
    title = "Equal strips"

    strips: int = option(2, whole(1, 99), "N", "How many strips.")

    def fit(self, inputs, start):
        ranks = inputs.rows.locations[:, 0].argsort().argsort()
        return Clustering((ranks * self.strips // len(ranks)).astype(np.int32))


REGISTERED["strips"] = Strips
