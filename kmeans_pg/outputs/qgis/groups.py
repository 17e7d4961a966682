"""Each algorithm's layers: their order, and which of them a map shows at first."""

from itertools import chain, groupby
from typing import NamedTuple

from kmeans_pg.algorithms import Capability
from kmeans_pg.outputs.qgis import shapes
from kmeans_pg.records import Layer

# Layers of other kinds lie at 0, between the centroids and the points.
_DEPTHS = {
    "history": -2,
    "centroids": -1,
    "points": 1,
    "outlines": 2,
    "zones": 3,
    "shapes": 4,
    "territories": 5,
}


class Group(NamedTuple):
    algorithm: str
    layers: list[Layer]  # From the top down.
    shown: list[Layer]

    @property
    def key(self) -> Layer:
        """The layer whose legend stands for all: the lowest that shows the source's rows."""
        return max(reversed(self.shown), key=lambda layer: "source_id" in layer.columns)

    @property
    def expanded(self) -> Layer:
        """The layer whose legend the panel lists. It would draw a point's dot 100 pixels wide."""
        others = (layer for layer in self.shown if layer.kind not in ("points", "shapes"))
        return next(others, self.key) if self.key.geometry_type.endswith("Point") else self.key


def grouped(layers: list[Layer]) -> list[Group]:
    groups = []
    for algorithm, members in groupby(layers, lambda layer: layer.algorithm):
        ordered = sorted(
            chain(*map(shapes.by_type, members)), key=lambda layer: _DEPTHS.get(layer.kind, 0)
        )
        kinds = _shown_kinds(ordered)
        shown = [layer for layer in ordered if layer.kind in kinds]
        groups.append(Group(algorithm, ordered, shown or ordered))
    return groups


def _shown_kinds(layers: list[Layer]) -> set[str]:
    filled = {layer.kind for layer in layers if not layer.is_empty}
    can = layers[0].capabilities
    area = next((kind for kind in ("zones", "territories") if kind in filled), "outlines")
    kinds = {"points", "rainfall", area}
    if Capability.SHAPES in can:
        kinds = {"shapes", "rainfall", "zones" if Capability.POLYGONS in can else "centroids"}
    if Capability.CENTROIDS in can:
        kinds.add("centroids")
    return kinds


def layer_id(layer: Layer) -> str:
    """QGIS replaces an id of ten characters or fewer."""
    return "_".join(filter(None, ["kmeans_pg", layer.name, shapes.part_of(layer)]))
