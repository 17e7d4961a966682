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

USUAL_MIN_POINTS = 5  # Rows of average weight, where it is neither given nor chosen with eps.


@dataclass(frozen=True)
class DensityAlgorithm(Algorithm):
    min_points: float | None = option(
        None,
        positive,
        "N",
        "Points within eps of a core point, itself included; with --weight, their weight. "
        "By default chosen with eps, or else 5.",
        depends_on=("weight", "location_share", "within"),
        chosen_by=("eps",),
    )

    def core_weight(self, mean_weight: float) -> float:
        return self.min_points or USUAL_MIN_POINTS * mean_weight

    def check_weights(self, inputs: Inputs) -> Iterator[Finding]:
        """--min-points may be meant as a number of rows, if most rows outweigh it alone."""
        weights, given, mean = inputs.rows.weights, self.min_points, inputs.mean_weight
        if given and weights is not None and mean > 1 and (weights >= given).mean() > 0.5:
            yield messages.MIN_POINTS_IS_WEIGHT(given=given, meant=float(f"{given * mean:.3g}"))
