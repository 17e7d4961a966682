"""What each kind of layer looks like: its symbols, legend, labels and map tip."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import NamedTuple
from xml.etree.ElementTree import Element

from kmeans_pg.algorithms import Capability
from kmeans_pg.outputs.qgis import shapes, symbols
from kmeans_pg.outputs.qgis.markup import document, literal, option, tag
from kmeans_pg.outputs.qgis.symbols import INK, PAPER, Symbol, rgba
from kmeans_pg.records import NOISE, Layer, LegendEntry

OLDEST_QGIS = "3.22.0"
GREY = "#9e9e9e"
LEGEND_SIZE = 30  # The largest clusters are listed. The rest are drawn all the same.
MOST_VECTORS = 20_000  # A PDF holds a layer of more points as an image.

_TIP = {
    "cluster_id": "Cluster",
    "cluster_name": "Name",
    "name": "Name",
    "previous_cluster_id": "Before",
    "role": "Role",
    "iteration": "Iteration",
    "step": "Step",
    "size": "Points",
    "distance": "To the centroid",
    "radius": "Radius",
    "shift": "Moved",
    "silhouette": "Silhouette",
    "strength": "Strength",
    "persistence": "Persistence",
    "time": "Time",
    "first_time": "First",
    "last_time": "Last",
    "verdict": "Region",
}
_LENGTHS = {"distance", "radius", "shift"}


@dataclass(frozen=True)
class Look:
    title: str
    symbol: Symbol
    label: str | None = None  # An expression.
    label_within: float = 0  # The widest scale at which labels show, or 0 for any.


class Category(NamedTuple):
    value: int | str  # A cluster's id, NOISE, or empty for all others.
    label: str
    color: str


def look(layer: Layer) -> Look:
    """A kind that is not listed here is drawn as its geometry suggests."""
    clusters = layer.clusters
    n = max(sum(cluster.size for cluster in clusters), 1)
    # About how far apart the points lie, which sets the scales at which dots grow and names show.
    spacing = sqrt(sum(cluster.radius**2 for cluster in clusters) / n) or 1000
    dot = symbols.dot(smallest=min(max(8 * n**-0.23, 0.45), 2.4), metres=spacing / 8)
    few = len(clusters) <= LEGEND_SIZE
    centroid = symbols.marker("diamond", 3.4 if few else 2)
    cluster_name = "coalesce(name, cluster_id)" if "name" in layer.columns else "cluster_id"
    if not few:  # Those that the legend leaves out are named when the map is zoomed in.
        listed = ", ".join(str(cluster.cluster_id) for cluster in _largest(layer))
        is_named = f"cluster_id IN ({listed}) OR @map_scale < {spacing * 300:.0f}"
        cluster_name = f"if({is_named}, {cluster_name}, NULL)"
    looks = {
        "points": Look("Points", dot, "label", spacing * 30),
        "centroids": Look("Centroids", centroid, cluster_name),
        "changes": Look("Changed cluster", symbols.marker("circle", 2), "label", spacing * 30),
        "history": Look("Centroids by iteration", symbols.marker("circle", 3, PAPER)),
        "rainfall": Look(
            "100-year rainfall (? in a heterogeneous region)",
            symbols.marker("circle", 2.6),
            "round(rain_100) || ' mm' || if(verdict = 'acceptably homogeneous', '', '?')",
        ),
        "paths": Look("Centroid paths", symbols.line(0.6)),
        "territories": Look(
            "Territories", symbols.area(0.2, symbols.line(0.35, color=rgba(PAPER)))
        ),
    }
    plain = {
        "Point": symbols.marker("circle", 2),
        "MultiLineString": symbols.line(0.4),
        "MultiPolygon": symbols.area(0.15, symbols.line(0.25)),
    }
    title = layer.kind.replace("_", " ").capitalize()
    if layer.kind in shapes.KINDS:
        title, symbol = shapes.title(layer), shapes.symbol(layer, dot, spacing)
        looks["shapes"] = Look(title, symbol, "label", spacing * 30)
    else:
        symbol = plain[layer.geometry_type]
    # A cluster's own shape has its name, unless its centroid is shown with that.
    is_cluster = "size" in layer.columns and Capability.CENTROIDS not in layer.capabilities
    return looks.get(layer.kind, Look(title, symbol, cluster_name if is_cluster else None))


def style(layer: Layer, cut: bool = False) -> list[Element]:
    """The elements that a project's layer and a QML document have in common.

    `cut` is for a project that has an edge, as in `Symbol.draw`.
    """
    appearance = look(layer)
    parts = [
        _renderer(layer, appearance.symbol, cut),
        tag("mapTip", _tip(layer)),
        tag("previewExpression", "label" if "label" in layer.columns else "cluster_id"),
    ]
    if appearance.label:
        parts.append(_labels(appearance))
    for start, end in (("start_time", "end_time"), ("first_time", "last_time")):
        if start in layer.columns:  # Mode 2 is from one field to another.
            parts.append(tag("temporal", enabled=True, mode=2, startField=start, endField=end))
    if "time" in layer.columns:  # Mode 1 is from a field, for a fixed duration.
        shown = {"fixedDuration": layer.within or 0, "durationUnit": "s"}
        parts.append(tag("temporal", enabled=True, mode=1, startField="time", **shown))
    return parts


def qml(layer: Layer) -> str:
    """The style by itself, as a table `layer_styles` holds it."""
    return document(tag("qgis", *style(layer), version=OLDEST_QGIS, labelsEnabled=True))


def public_qml(layer: Layer) -> str:
    """The style without the clusters' names, which are the user's data."""
    return qml(replace(layer, clusters=[cluster._replace(name=None) for cluster in layer.clusters]))


def categories(layer: Layer) -> list[Category]:
    """A legend entry for each cluster, and a last that draws those which are not listed."""
    entries = [
        Category(c.cluster_id, literal(c.name or f"Cluster {c.cluster_id}"), c.color)
        for c in _largest(layer)
    ]
    if "label" in layer.columns and Capability.NOISE in layer.capabilities:
        entries.append(Category(NOISE, "Noise", GREY))
    return [*entries, Category("", "Other clusters", PAPER)]


def _largest(layer: Layer) -> list[LegendEntry]:
    return sorted(sorted(layer.clusters, key=lambda cluster: -cluster.size)[:LEGEND_SIZE])


def _renderer(layer: Layer, symbol: Symbol, cut: bool) -> Element:
    listed, drawn = tag("categories"), tag("symbols")
    for i, (value, label, color) in enumerate(categories(layer)):
        listed.append(tag("category", value=value, label=label, symbol=i, render="true"))
        drawn.append(symbol.draw(str(i), color, from_data=value == "", cut=cut))
    many = "label" in layer.columns and sum(c.size for c in layer.clusters) > MOST_VECTORS
    key = f"coalesce(cluster_id, {NOISE})"
    return tag("renderer-v2", listed, drawn, type="categorizedSymbol", attr=key, forceraster=many)


def lettering(size: float) -> dict[str, object]:
    """The attributes of a `text-style`. With no family named, QGIS takes the system's own font."""
    # Qt 5 and 6 number weights differently, but both take -1 for normal. The default is thin.
    return {"fontSize": size, "fontWeight": -1, "textColor": rgba(INK)}


def _labels(appearance: Look) -> Element:
    prominent = appearance.label != "label"
    text = tag(
        "text-style",
        tag("text-buffer", bufferDraw=True, bufferSize=0.7, bufferColor=rgba(PAPER)),
        fieldName=appearance.label,
        isExpression=True,
        **lettering(10 if prominent else 7.5),
    )
    # Measured from the point. QGIS takes a symbol on the antimeridian to be as wide as the world.
    around_point = {"placement": 6, "offsetType": 0, "dist": 2.2 if prominent else 1.5}
    placement = tag("placement", priority=9 if prominent else 3, **around_point)
    if appearance.symbol.kind != "SimpleMarker":
        placement.attrib |= {
            "geometryGenerator": "point_on_surface($geometry)",
            "geometryGeneratorType": "PointGeometry",
            "geometryGeneratorEnabled": "1",
        }
    scale = round(appearance.label_within)
    rendering = tag("rendering", drawLabels=True, scaleVisibility=scale > 0, scaleMax=scale)
    # No weight is bold in both Qt 5 and 6, and not every font has a style named Bold.
    bold = {"Bold": {"active": "true", "type": 3, "expression": "true"}} if prominent else {}
    overrides = tag("dd_properties", option({"type": "collection", "properties": bold}))
    return tag("labeling", tag("settings", text, placement, rendering, overrides), type="simple")


def _tip(layer: Layer) -> str:
    """HTML with a line for each value that is not NULL."""
    lines = [f"'<b>' || {_escaped('label')} || '</b><br>'"] if "label" in layer.columns else []
    for column, title in _TIP.items():
        if column in layer.columns:
            lines.append(f"'{title}: ' || {_shown(column, layer.geodesic)} || '<br>'")
    return f"[% concat({', '.join(lines)}) %]"


def _shown(column: str, geodesic: bool) -> str:
    if column.endswith("cluster_id"):
        return f"coalesce({column}, 'noise')"
    if column in _LENGTHS and geodesic:
        return f"round({column} / 1000, 2) || ' km'"
    if column.endswith("time"):
        return f"format_date({column}, 'yyyy-MM-dd HH:mm')"
    is_number = column in (*_LENGTHS, "silhouette", "strength", "persistence")
    return f"round({column}, 3)" if is_number else _escaped(column)


def _escaped(column: str) -> str:
    return f"replace(replace({column}, '&', '&amp;'), '<', '&lt;')"
