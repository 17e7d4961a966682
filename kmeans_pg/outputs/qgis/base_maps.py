"""The maps beneath the data: the world map that ships with QGIS, and OpenStreetMap."""

from typing import NamedTuple
from urllib.parse import quote
from xml.etree.ElementTree import Element

from pyproj import CRS

from kmeans_pg.outputs.qgis.markup import fields, reference_system, tag, tree_node
from kmeans_pg.outputs.qgis.symbols import Symbol, edge_variable, rgba
from kmeans_pg.outputs.qgis.view import View

LAND, BORDER = "#f2f1ec", "#b4b4ae"

_WORLD = "inbuilt:/data/world_map.gpkg|layername={}"  # In QGIS's own folder, wherever that is.
_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
_CLOSEST = 250_000  # The world map's coasts are kilometres off, which shows at larger scales.


class BaseMap(NamedTuple):
    id: str
    title: str
    is_ticked: bool
    element: Element


def under(view: View) -> list[BaseMap]:
    """From the top down. Points with no SRID are nowhere on Earth, and get none."""
    if view.crs is None:
        return []
    edge = view.edge
    return [
        _open_street_map(),
        _world("countries", "Countries", edge, {"outline_width": 0.15, "style": "no"}, 0),
        _world("states_provinces", "States", edge, {"outline_width": 0.07, "style": "no"}, 40e6),
        _world("countries", "Land", edge, {"outline_style": "no"}, 0),
    ]


def tree(maps: list[BaseMap]) -> list[Element]:
    """Their group in the panel of layers, if there are any."""
    nodes = [tree_node("layer", ticked=m.is_ticked, id=m.id, name=m.title) for m in maps]
    return [tree_node("group", *nodes, name="Base maps", expanded=True)] if maps else []


def _world(
    table: str, title: str, edge: str | None, paint: dict[str, object], widest: float
) -> BaseMap:
    symbol = Symbol("SimpleFill", {"outline_color": rgba(BORDER), "joinstyle": "round"} | paint)
    id_ = f"base_map_{title.lower()}"
    element = tag(
        "maplayer",
        *fields(id=id_, layername=title, provider="ogr", datasource=_WORLD.format(table)),
        tag("srs", reference_system(CRS(4326))),
        tag(
            "renderer-v2",
            tag("symbols", symbol.draw("0", LAND, cut=edge is not None)),
            type="singleSymbol",
            forceraster=True,  # Or a PDF would hold megabytes of coasts.
        ),
        edge_variable(edge),
        type="vector",
        readOnly=True,
        hasScaleBasedVisibilityFlag=True,
        minScale=widest,
        maxScale=_CLOSEST,
    )
    return BaseMap(id_, title, True, element)


def _open_street_map() -> BaseMap:
    """Unticked, since each tile that is drawn tells a server where the user looks."""
    id_, title = "base_map_openstreetmap", "OpenStreetMap"
    tiles = f"type=xyz&url={quote(_TILES, safe=':/')}&zmin=0&zmax=19"
    credit = "© OpenStreetMap contributors"
    element = tag(
        "maplayer",
        *fields(id=id_, layername=title, provider="wms", datasource=tiles),
        tag("srs", reference_system(CRS(3857))),
        tag("attribution", credit, href="https://www.openstreetmap.org/copyright"),
        tag("resourceMetadata", tag("rights", credit)),
        tag(  # Pale, so that the clusters' colours stand out.
            "pipe",
            tag("rasterrenderer", type="singlebandcolordata", band=1, opacity=0.7),
            tag("huesaturation", saturation=-70),
        ),
        type="raster",
    )
    return BaseMap(id_, title, False, element)
