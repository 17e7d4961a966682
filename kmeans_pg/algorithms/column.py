"""A labelling that the source already has, scored like any other. NULL is noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from kmeans_pg.algorithms.interface import Algorithm, Capability, Clustering, WarmStart

if TYPE_CHECKING:
    from kmeans_pg.pipeline.inputs import Inputs


@dataclass(frozen=True)
class Column(Algorithm):
    title = "column “{column}”"
    capabilities = (Capability.NOISE,)
    takes_column = True

    def fit(self, inputs: Inputs, start: WarmStart) -> Clustering:
        import numpy as np

        values, labels = np.unique(inputs.rows.columns[self.column or ""], return_inverse=True)
        blank = int(values[0] == b"")  # It sorts first, so its rows become -1.
        names = np.strings.decode(values[blank:], "utf-8")
        return Clustering((labels - blank).astype(np.int32), per_cluster={"name": names})
