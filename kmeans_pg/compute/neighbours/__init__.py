"""Which rows are neighbours on the map: shapes that touch, or points in a triangulation."""

from functools import cached_property

import numpy as np
import shapely

from kmeans_pg.compute.coordinates.feature_transform import FeatureTransform
from kmeans_pg.compute.neighbours.contiguity import TooManyNeighboursError, touching
from kmeans_pg.compute.neighbours.islands import island_links
from kmeans_pg.compute.neighbours.pairs import Pairs, components
from kmeans_pg.compute.neighbours.triangulation import triangulate
from kmeans_pg.records import NOISE, Floats, Ints, Shapes

__all__ = ["Neighbours", "Pairs", "TooManyNeighboursError", "components"]


class Neighbours:
    """Rows with the same geometry are one area. Areas are numbered in the order of the rows."""

    def __init__(
        self, locations: Floats, shapes: Shapes | None, *, geodesic: bool, rook: bool = False
    ) -> None:
        self._geodesic, self._rook = geodesic, rook
        keys = places = FeatureTransform(geodesic).embed(locations)
        if shapes is not None:
            keys = np.column_stack([places, shapely.bounds(shapes), shapely.length(shapes)])
        order = np.lexsort(keys.T)
        is_new = np.append(True, np.diff(keys[order], axis=0).any(axis=1))
        self.first_rows = np.sort(order[is_new])
        self.area_of: Ints = np.empty(len(keys), np.int32)
        self.area_of[order] = self.first_rows.searchsorted(order[is_new])[is_new.cumsum() - 1]
        self._places = places[self.first_rows]
        self._shapes = None if shapes is None else shapes[self.first_rows]

    def __len__(self) -> int:
        return len(self.first_rows)

    @cached_property
    def touching(self) -> Pairs:
        """The areas whose shapes are neighbours."""
        if self._shapes is None:
            return np.empty((0, 2), np.int32)
        return touching(self._shapes, geodesic=self._geodesic, rook=self._rook)

    @cached_property
    def is_triangulated(self) -> bool:
        """True for points, and for shapes of which most touch no other, such as buildings."""
        return 2 * int(np.count_nonzero(np.bincount(self.touching.ravel()))) < len(self)

    @cached_property
    def links(self) -> Pairs:
        """The pairs that do not touch, and are neighbours so that all areas are connected."""
        if self._shapes is None or self.is_triangulated:
            return triangulate(self._places)
        return island_links(self._shapes, self._places, self.touching)

    @property
    def pairs(self) -> Pairs:
        return np.vstack([self.touching, self.links])

    def n_pieces(self, labels: Ints) -> int:
        """How many sets of touching shapes the clusters form. Noise forms none."""
        from scipy.sparse import csr_array

        held, k = labels != NOISE, int(labels.max()) + 1
        # Duplicates may be in several clusters, so a node is an area in a cluster.
        keys = np.unique(self.area_of[held].astype(np.int64) * k + labels[held])
        if not len(keys):
            return 0
        areas, clusters = np.divmod(keys, k)
        inside = csr_array((np.ones(len(keys), bool), (areas, clusters)), (len(self), k))
        shared = inside[self.touching[:, 0]].multiply(inside[self.touching[:, 1]]).tocoo()
        pairs = keys.searchsorted(self.touching[shared.row] * np.int64(k) + shared.col[:, None])
        return int(components(pairs, len(keys)).max()) + 1
