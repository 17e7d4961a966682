"""What DBSCAN and HDBSCAN have in common."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kmeans_pg import messages
from kmeans_pg.algorithms.interface import Algorithm
from kmeans_pg.messages import Finding
from kmeans_pg.options import option, positive

if TYPE_CHECKING:
    from kmeans_pg.pipeline.inputs import Inputs


@dataclass(frozen=True)
class DensityAlgorithm(Algorithm):
    min_points: float | None = option(
        None,
        positive,
        "N",
        "DBSCAN: points within eps of a core point, itself included. By default 5. "
        "With --weight it is a weight, by default that of 5 average rows.",
    )

    def core_weight(self, inputs: Inputs) -> float:
        """The weight that a core point has around it."""
        return self.min_points or 5 * inputs.mean_weight

    def check_weights(self, inputs: Inputs) -> Iterator[Finding]:
        """--min-points may be meant as a number of rows, if most rows outweigh it alone."""
        weights, given = inputs.rows.weights, self.core_weight(inputs)
        if weights is not None and inputs.mean_weight > 1 and (weights >= given).mean() > 0.5:
            meant = float(f"{given * inputs.mean_weight:.3g}")
            yield messages.MIN_POINTS_IS_WEIGHT(given=given, meant=meant)
