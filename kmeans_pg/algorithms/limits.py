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
from kmeans_pg.options import Length, Options, length, option, positive, to_json, whole

if TYPE_CHECKING:
    from kmeans_pg.pipeline.inputs import Inputs


@dataclass(frozen=True)
class Limits(Algorithm):
    """A base for algorithms that can keep to limits."""

    NAMES: ClassVar = "min_size", "max_size", "max_weight", "max_radius"

    min_size: int | None = option(
        None, whole(1, MAX_POINTS), "N", "k-means: at least this many points in a cluster."
    )
    max_size: int | None = option(
        None, whole(1, MAX_POINTS), "N", "k-means: at most this many points in a cluster."
    )
    max_weight: float | None = option(
        None, positive, "X", "k-means: at most this much --weight in a cluster.", of_source=True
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
        if self.max_weight and not weighted:
            raise OptionError(
                "A maximum weight needs weights: --weight COLUMN, or for arrays `weights`.",
                "To limit the number of points, give a maximum size.",
            )

    def measured_limits(self, inputs: Inputs) -> dict[str, Any]:
        """The limits, with the radius in the unit of the space."""
        if not self.max_radius:
            return self.limits
        if not inputs.transform.locates:
            raise OptionError(
                "--max-radius is a distance on the map, but location has no part here.",
                "Raise --location-share, or leave --max-radius out.",
            )
        return self.limits | {"max_radius": inputs.measure(self.max_radius)}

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
