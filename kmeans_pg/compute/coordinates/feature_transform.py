"""How locations and attributes become the coordinates that one Euclidean engine clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.validation import LARGEST
from kmeans_pg.errors import DataError
from kmeans_pg.records import Floats

# A column that must not count is scaled by this. Its square vanishes in any sum of squares, yet
# the engine still averages it, so every centroid has a place and a value for each attribute.
PASSIVE = 2.0**-80


@dataclass(frozen=True)
class FeatureTransform:
    """Location comes first, in its own unit and undistorted; scaled attributes follow.

    An attribute's coordinate is `(value - mean) * scale`.
    """

    geodesic: bool
    locates: bool = True  # False when only the attributes count.
    means: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()

    @classmethod
    def balance(
        cls,
        geodesic: bool,
        locations: Floats,
        features: Floats,
        weights: Floats | None,
        location_share: float,
    ) -> "FeatureTransform":
        """Scale the attributes to equal variances that leave location its share of the total."""
        if not features.size:
            return cls(geodesic)
        means = np.average(features, axis=0, weights=weights)
        deviations = np.sqrt(_variances(features, weights))
        varies = np.ptp(features if weights is None else features[weights > 0], axis=0) > 0
        varies &= deviations > 1 / LARGEST  # Less would overflow when scaled up.
        places = cls(geodesic).embed(locations)
        spread = _variances(places - places[0], weights).sum()
        locates = bool(location_share > PASSIVE and spread > 0) or not varies.any()
        each = 1.0
        if locates and varies.any():
            each = np.sqrt(spread * (1 - location_share) / location_share / varies.sum())
        scales = np.divide(each, deviations, out=np.zeros_like(means), where=varies)
        scales[scales == 0] = PASSIVE
        if not (np.abs(features - means).max(axis=0) < 1e140 / scales).all():
            raise DataError(
                "A feature of a row with no weight is too far from the others to scale.",
                "Leave the rows of weight 0 out with --where.",
            )
        return cls(geodesic, locates, tuple(means.tolist()), tuple(scales.tolist()))

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> "FeatureTransform":
        """The transform that a version stored as JSON."""
        return cls(
            stored["geodesic"], stored["locates"], *map(tuple, (stored["means"], stored["scales"]))
        )

    @staticmethod
    def counts(scale: float) -> bool:
        """Whether an attribute with this scale has any say."""
        return scale != PASSIVE

    @property
    def surface(self) -> bool:
        """Whether the first three coordinates lie on the ellipsoid, as centroids then must."""
        return self.geodesic and self.locates

    def embed(self, locations: Floats, features: Floats | None = None) -> Floats:
        """Coordinates (n, d) for locations (n, 2) and attributes (n, f)."""
        places = globe.to_xyz(locations) if self.geodesic else locations
        return places if features is None or not self.scales else self.join(places, features)

    def join(self, places: Floats, features: Floats) -> Floats:
        """Coordinates (n, d) for locations that are already embedded, and attributes (n, f)."""
        scaled = (features - self.means) * self.scales
        return np.hstack([places if self.locates else places * PASSIVE, scaled])

    def locations(self, points: Floats) -> Floats:
        """Where coordinates (..., d) lie on the map."""
        places = points[..., : self.located(points)]
        if self.geodesic:
            return globe.to_degrees(places)
        return places if self.locates else places / PASSIVE

    def features(self, points: Floats) -> Floats:
        """The attributes of coordinates (..., d), in their own units."""
        values: Floats = points[..., self.located(points) :] / self.scales + self.means
        return values

    def active(self, points: Floats) -> Floats:
        """Only those of the coordinates (n, d) that count."""
        counting = [self.locates] * self.located(points) + list(map(self.counts, self.scales))
        return points if all(counting) else points[:, counting]

    def distance(self, a: Floats, b: Floats) -> Floats:
        """How far apart coordinates lie on the map: metres of ground, or the plane's unit."""
        if self.geodesic:
            return globe.ground_distance(self._on_surface(a), self._on_surface(b))
        apart = self.locations(a) - self.locations(b)
        return np.sqrt(np.einsum("...i,...i", apart, apart))

    def to_straight(self, length: float) -> float:
        """A length that a user gave, as a distance between coordinates."""
        return globe.chord(length) if self.geodesic and not self.scales else length

    def from_straight(self, length: float) -> float:
        """The inverse of `to_straight`."""
        return globe.arc(length) if self.geodesic and not self.scales else length

    def located(self, points: Floats) -> int:
        """How many of the coordinates (..., d) are those of the location."""
        return int(points.shape[-1]) - len(self.scales)

    def _on_surface(self, points: Floats) -> Floats:
        if self.locates:
            return points[..., :3]
        return globe.to_xyz(self.locations(points).reshape(-1, 2)).reshape(*points.shape[:-1], 3)


def _variances(columns: Floats, weights: Floats | None) -> Floats:
    centred = columns - np.average(columns, axis=0, weights=weights)
    return np.average(centred**2, axis=0, weights=weights)
