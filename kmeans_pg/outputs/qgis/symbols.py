"""How one feature is drawn, given its cluster's colour. Sizes are in millimetres."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from kmeans_pg.outputs.qgis.markup import option, tag

INK, PAPER = "#262626", "#ffffff"

_TYPES = {"SimpleMarker": "marker", "SimpleLine": "line", "SimpleFill": "fill"}
# QGIS draws a shape that crosses the edge of a projection right across the map. A layer has
# that edge in this variable, and its symbols cut shapes there.
_EDGE = "kmeans_pg_map_edge"
_CUT = f"""if(intersects({{0}}, geom_from_wkt(@{_EDGE})),
    difference({{0}}, geom_from_wkt(@{_EDGE})), {{0}})"""
# An area that spans the antimeridian is cut there, and the cut is no border.
_BORDER = """if(x_min($geometry) = -180 OR x_max($geometry) = 180, difference(boundary($geometry),
    geom_from_wkt('MultiLineString((180 -90, 180 90), (-180 -90, -180 90))')),
    boundary($geometry))"""


@dataclass(frozen=True)
class Symbol:
    """One of QGIS's simple symbols. It has its cluster's colour unless `properties` name one."""

    kind: str
    properties: dict[str, object]
    opacity: float = 1
    border: "Symbol | None" = None

    def draw(self, name: str, color: str, *, from_data: bool = False, cut: bool = False) -> Element:
        """The symbol in this colour, or if `from_data` in that of each feature's `color`.

        With `cut`, lines and areas are cut at the layer's `edge_variable`.
        """
        own: dict[str, object] = {"color": rgba(color, self.opacity)}
        is_outlined = self.kind == "SimpleFill" and "outline_width" in self.properties
        own |= {"outline_color": rgba(color)} if is_outlined else {}
        layer = _layer(self.kind, own | self.properties)
        if from_data and "color" not in self.properties:
            part = "outlineColor" if self.kind == "SimpleLine" else "fillColor"
            shade = f"set_color_part(color, 'alpha', {round(255 * self.opacity)})"
            expression = {"active": "true", "type": 3, "expression": shade}
            outline = {"outlineColor": expression | {"expression": "color"}} if is_outlined else {}
            varying = {"type": "collection", "properties": {part: expression} | outline}
            layer.append(tag("data_defined_properties", option(varying)))
        kind = _TYPES[self.kind]
        if cut and kind != "marker":
            whole = tag("symbol", layer, name=f"@{name}@0", type=kind)
            layer = _generated(_CUT.format("$geometry"), whole)
        symbol = tag("symbol", layer, name=name, type=kind)
        if self.border:
            border = self.border.draw(f"@{name}@1", color, from_data=from_data)
            line = f"with_variable('line', {_BORDER}, {_CUT.format('@line')})" if cut else _BORDER
            symbol.append(_generated(line, border))
        return symbol


def edge_variable(edge: str | None) -> Element | None:
    """The part of a layer that holds the edge of the map, which is an area in well-known text."""
    variables = {"variableNames": _EDGE, "variableValues": edge}
    return tag("customproperties", option(variables)) if edge else None


def _generated(expression: str, symbol: Element) -> Element:
    """A symbol layer that draws another shape than the feature's own."""
    kind = symbol.attrib["type"].capitalize()
    layer = _layer("GeometryGenerator", {"SymbolType": kind, "geometryModifier": expression})
    layer.append(symbol)
    return layer


def _layer(kind: str, properties: dict[str, object]) -> Element:
    return tag("layer", option(properties), **{"class": kind})


def rgba(color: str, opacity: float = 1) -> str:
    return ",".join(map(str, [*bytes.fromhex(color[1:]), round(255 * opacity)]))


def dot(smallest: float, metres: float) -> Symbol:
    """A dot that grows as the map is zoomed in, since it has a size on the ground."""
    size = {
        "size": metres,
        "size_unit": "RenderMetersInMapUnits",
        "size_map_unit_scale": f"3x:0,0,1,{smallest:.2f},1,2.4",
    }
    return Symbol("SimpleMarker", {"name": "circle", "outline_style": "no", **size})


def marker(shape: str, size: float, rim: str = INK) -> Symbol:
    outline = {"outline_color": rgba(rim), "outline_width": size / 7, "joinstyle": "miter"}
    return Symbol("SimpleMarker", {"name": shape, "size": size, **outline})


def line(width: float, **more: object) -> Symbol:
    return Symbol("SimpleLine", {"line_width": width, "joinstyle": "round", **more})


def area(opacity: float, border: Symbol | None = None) -> Symbol:
    return Symbol("SimpleFill", {"outline_style": "no"}, opacity, border)
