"""The layers `shapes` and `zones`, whose type is that of the source's geometries."""

from dataclasses import replace

from kmeans_pg.algorithms import Capability
from kmeans_pg.outputs.qgis import symbols
from kmeans_pg.outputs.qgis.symbols import INK, PAPER, Symbol, rgba
from kmeans_pg.records import Layer

KINDS = "shapes", "zones"
_TYPES = {
    Capability.MULTIPOINTS: "MultiPoint",
    Capability.LINES: "MultiLineString",
    Capability.POLYGONS: "MultiPolygon",
}


def by_type(layer: Layer) -> list[Layer]:
    """A layer of QGIS has one type of geometry, so mixed shapes take several, from the top."""
    if layer.geometry_type != "Geometry":
        return [layer]
    types = [name for capability, name in _TYPES.items() if capability in layer.capabilities]
    return [replace(layer, geometry_type=name) for name in types or ["MultiPolygon"]]


def part_of(layer: Layer) -> str:
    """Which of several types a layer of `by_type` has, such as lines. Empty if there is one."""
    present = {name: str(each) for each, name in _TYPES.items() if each in layer.capabilities}
    return present.get(layer.geometry_type, "") if layer.kind in KINDS and len(present) > 1 else ""


def title(layer: Layer) -> str:
    return layer.kind.capitalize() + (f" ({part_of(layer)})" if part_of(layer) else "")


def symbol(layer: Layer, dot: Symbol, spacing: float) -> Symbol:
    """`spacing` is about how far apart the rows lie."""
    if layer.geometry_type == "MultiPoint":
        return dot
    if layer.geometry_type == "MultiLineString":
        return symbols.line(0.45)
    if layer.kind == "shapes":  # The outline keeps a shape visible when it is smaller than a pixel.
        return Symbol("SimpleFill", {"outline_width": 0.15, "joinstyle": "round"}, 0.7)
    if Capability.SHAPES not in layer.capabilities:  # Zones of points, which lie under those.
        return symbols.area(0.2, symbols.line(0.35, color=rgba(PAPER)))
    # The border thins as the map is zoomed out, or it would hide small shapes.
    width = {
        "line_width_unit": "RenderMetersInMapUnits",
        "width_map_unit_scale": "3x:0,0,0,0,1,0.35",
    }
    return symbols.area(0.1, symbols.line(spacing / 10, color=rgba(INK), **width))
