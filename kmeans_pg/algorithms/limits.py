"""The options that limit each cluster's size, weight and radius."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from kmeans_pg import compute, messages
from kmeans_pg.algorithms.interface import Algorithm
from kmeans_pg.errors import OptionError
from kmeans_pg.input_limits import MAX_POINTS
from kmeans_pg.options import (
    Length,
    Options,
    Share,
    length,
    option,
    positive,
    share,
    to_json,
    whole,
)

if TYPE_CHECKING:
    from kmeans_pg.compute.constraints import Constraints
    from kmeans_pg.pipeline.inputs import Inputs


@dataclass(frozen=True)
class Limits(Algorithm):
    """A base for algorithms that can keep to limits."""

    NAMES: ClassVar = "min_size", "max_size", "min_weight", "max_weight", "balance", "max_radius"

    min_size: int | None = option(
        None, whole(1, MAX_POINTS), "N", "At least this many points in a cluster."
    )
    max_size: int | None = option(
        None, whole(1, MAX_POINTS), "N", "At most this many points in a cluster."
    )
    min_weight: float | None = option(
        None, positive, "X", "At least this much --weight in a cluster.", of_source=True
    )
    max_weight: float | None = option(
        None, positive, "X", "At most this much --weight in a cluster.", of_source=True
    )
    balance: Share | None = option(
        None, share, "SHARE", "Each cluster's --weight, or else size, this near the mean, as in 5%."
    )
    max_radius: Length | None = option(
        None,
        length,
        "DISTANCE",
        "k-means: no point farther from its centroid, such as 100km.",
        is_length=True,
    )

    @property
    def limits(self) -> Options:
        """Those that are set, as JSON values."""
        return {name: to_json(value) for name in self.NAMES if (value := getattr(self, name))}

    @property
    def has_upper_limit(self) -> bool:
        return bool(self.max_size or self.max_weight or self.max_radius)

    def check_limits(self, *, weighted: bool) -> None:
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise OptionError(
                f"No cluster has at least {self.min_size:,} points and at most {self.max_size:,}.",
                "Lower the minimum size, or raise the maximum.",
            )
        if self.min_weight and self.max_weight and self.min_weight > self.max_weight:
            raise OptionError(
                f"No cluster weighs at least {self.min_weight:,.10g} "
                f"and at most {self.max_weight:,.10g}.",
                "Lower the minimum weight, or raise the maximum.",
            )
        if (self.min_weight or self.max_weight) and not weighted:
            side = "minimum" if self.min_weight else "maximum"
            raise OptionError(
                f"A {side} weight needs weights: --weight COLUMN, or for arrays `weights`.",
                f"To limit the number of points, give a {side} size.",
            )

    def constraints(self, inputs: Inputs) -> Constraints:
        """The limits as numbers. Ask them for the `feasible_k`, and for the `bounds` of a k."""
        return compute.constraints.Constraints(**self.measured_limits(inputs))

    def measured_limits(self, inputs: Inputs) -> dict[str, Any]:
        """The limits, with the balance as a fraction and the radius in the unit of the space."""
        limits = self.limits | ({"balance": self.balance.value} if self.balance else {})
        if not self.max_radius:
            return limits
        if not inputs.transform.locates:
            raise OptionError(
                "--max-radius is a distance on the map, but location has no part here.",
                "Raise --location-share, or leave --max-radius out.",
            )
        return limits | {"max_radius": inputs.measure(self.max_radius)}

    def may_lack_unit(self, inputs: Inputs) -> bool:
        return bool(self.max_radius and not self.max_radius.unit and inputs.metres_per_unit)

    @contextmanager
    def asking_for_the_unit(self, inputs: Inputs) -> Iterator[None]:
        """If no clusters are found, a radius of 100 may have been meant as 100km."""
        try:
            yield
        except compute.kmeans.NoSolutionError as error:
            if not self.may_lack_unit(inputs):
                raise
            raise type(error)(error.message, f"{messages.RADIUS_UNIT} {error.hint}") from None
