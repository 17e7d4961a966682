"""The print layout: an A4 page for each algorithm, with its map, legend, scale bar and verdict.

Lengths are in millimetres.
"""

import re
from collections.abc import Iterator
from math import ceil
from uuid import NAMESPACE_OID, uuid5
from xml.etree.ElementTree import Element

from kmeans_pg.algorithms import title_of
from kmeans_pg.outputs.qgis import symbols
from kmeans_pg.outputs.qgis.groups import Group, layer_id
from kmeans_pg.outputs.qgis.markup import document, literal, option, tag, tree_node
from kmeans_pg.outputs.qgis.styles import categories, lettering, look
from kmeans_pg.outputs.qgis.symbols import INK, PAPER
from kmeans_pg.outputs.qgis.view import View
from kmeans_pg.outputs.text import subject
from kmeans_pg.records import NOISE, Header, Layer
from kmeans_pg.words import count, printable

WIDTH, HEIGHT, MARGIN = 297, 210, 12
MAP_TOP, MAP_WIDTH = 29, 208

_BETWEEN_PAGES = 10
_FAINT = "#666666"
_TYPES = {"page": 65638, "map": 65639, "label": 65641, "legend": 65642, "scale bar": 65646}
_LINE_LENGTH, _LINE_HEIGHT = 150, 4.2  # Of the verdict, in letters of a wide font and in mm.

Box = tuple[float, float, float, float]  # Left, top, width and height.


def layout(version: Header, groups: list[Group], base_maps: list[str], view: View) -> Element:
    """Contiguous zones or the recommended result come first. `base_maps` are the ids of layers."""
    first = next(iter(version.having("contiguous")), version.recommended)
    groups = sorted(groups, key=lambda group: group.algorithm != first)
    pages = tag("PageCollection", symbols.area(1).draw("", PAPER))
    root = tag("Layout", pages, name=version.analysis, units="mm", printResolution=300)
    for number, group in enumerate(groups):
        page = _Page(number)
        pages.append(page.item("page", "Page", (0, 0, WIDTH, HEIGHT)))
        root.extend(page.contents(version, group, base_maps, view))
    return root


class _Page:
    def __init__(self, number: int) -> None:
        self.number = number

    def contents(
        self, version: Header, group: Group, base_maps: list[str], view: View
    ) -> Iterator[Element]:
        layer, wide = group.key, WIDTH - 2 * MARGIN
        # Its last sentence may advise a command, which is of no use to a reader of the page.
        verdict = re.sub(r" Next, (?!.* Next, ).*", "", printable(version.verdict or "", 1500))
        lines = ceil(len(verdict) / _LINE_LENGTH)
        footer = HEIGHT - MARGIN - 2
        bottom = footer - 5 - lines * _LINE_HEIGHT
        frame = MARGIN, MAP_TOP, MAP_WIDTH, bottom - MAP_TOP
        title = printable(f"{version.analysis}: {title_of(group.algorithm)}", 60)
        yield self.map(frame, [*map(layer_id, group.shown), *base_maps], view)
        yield self.label("Title", literal(title), (MARGIN, 10, wide, 10), 18, bold=True)
        summary = _while_current(_summary(version, layer), version, group, _OUTDATED)
        yield self.label("Summary", summary, (MARGIN, 20.5, wide, 8), 9.5, _FAINT)
        left = MARGIN + MAP_WIDTH + 4
        yield self.legend(version, group, (left, MAP_TOP, WIDTH - MARGIN - left, frame[3]))
        yield self.scale_bar(_units(view, layer), (MARGIN + 1, bottom - 8.5, 60, 7.5))
        box = MARGIN, bottom + 3, wide, footer - bottom - 3
        yield self.label("Verdict", _while_current(verdict, version, group), box, 9)
        credits = literal(_credits(view, bool(base_maps)))
        yield self.label("Credits", credits, (MARGIN, footer, wide, 5), 7, _FAINT)

    def item(
        self, kind: str, name: str, box: Box, *content: Element, **attributes: object
    ) -> Element:
        left, top, width, height = box
        top += self.number * (HEIGHT + _BETWEEN_PAGES)
        return tag(
            "LayoutItem",
            *content,
            type=_TYPES[kind],
            id=f"{name} {self.number + 1}",
            uuid=self.uuid(name),
            position=f"{left},{top},mm",
            size=f"{width},{height},mm",
            zValue={"page": 0, "map": 1}.get(kind, 2),
            visibility=True,
            **{"background": "false"} | attributes,
        )

    def uuid(self, name: str) -> str:
        return f"{{{uuid5(NAMESPACE_OID, f'{name} {self.number}')}}}"

    def map(self, box: Box, layer_ids: list[str], view: View) -> Element:
        extent = view.filling(box[2] / box[3])
        return self.item(
            "map",
            "Map",
            box,
            tag("Extent", **dict(zip(("xmin", "ymin", "xmax", "ymax"), extent, strict=True))),
            tag("LayerSet", *(tag("Layer", id_) for id_ in layer_ids)),
            _color("FrameColor", "#b4b4b4"),
            keepLayerSet="true",
            frame="true",
            outlineWidthM="0.2,mm",
        )

    def label(
        self, name: str, text: str, box: Box, size: float, color: str = INK, bold: bool = False
    ) -> Element:
        font, ink = _font("LabelFont", size, bold), _color("FontColor", color)
        return self.item("label", name, box, font, ink, labelText=text, halign=1, valign=32)

    def legend(self, version: Header, group: Group, box: Box) -> Element:
        entries = list(_legend_entries(version, group.key))
        # They share the map's height. Text sets the height of a line, about 0.42 mm for a point.
        line = min(6.0, (box[3] - 12) / (len(entries) + 1))
        size = min(9.0, line / 0.53)
        chosen = {"legend/node-order": ",".join(str(index) for index, _, _ in entries)}
        for index, label, color in entries:
            swatch = document(symbols.area(1).draw("", color))
            chosen |= {f"legend/label-{index}": label, f"legend/custom-symbol-{index}": swatch}
        chosen |= {"legend/title-style": "group", "legend/title-label": "Clusters (rows in each)"}
        properties = tag("customproperties", option(chosen))
        node = tree_node("layer", properties, id=layer_id(group.key), name=look(group.key).title)
        styles = tag(
            "styles",
            tag("style", _font("styleFont", 10, bold=True), name="group", marginBottom=1.5),
            tag("style", _font("styleFont", size), name="symbol", marginTop=line * 0.25),
            tag("style", _font("styleFont", size), name="symbolLabel", marginLeft=2),
        )
        return self.item(
            "legend",
            "Legend",
            box,
            styles,
            tag("layer-tree-group", node),
            map_uuid=self.uuid("Map"),
            fontColor=INK,
            boxSpace=0,
            symbolWidth=line * 0.7,
            symbolHeight=line * 0.7,
            resizeToContents=True,
        )

    def scale_bar(self, units: dict[str, object], box: Box) -> Element:
        return self.item(
            "scale bar",
            "Scale bar",
            box,
            tag("text-style", **lettering(7.5)),
            _color("BackgroundColor", PAPER, alpha=200),
            background="true",
            mapUuid=self.uuid("Map"),
            style="Line Ticks Up",
            segmentSizeMode=1,  # A round length that fits between these widths.
            minBarWidth=22,
            maxBarWidth=55,
            numSegments=2,
            height=1.5,
            labelBarSpace=1,
            boxContentSpace=1,
            outlineWidth=0.25,
            **units,
        )


def _font(name: str, size: float, bold: bool = False) -> Element:
    """In Qt 5's ten fields, whose weight Qt 6 converts. They need a family; Linux maps this one."""
    return tag(name, description=f"Arial,{size:.1f},-1,5,{75 if bold else 50},0,0,0,0,0")


def _color(name: str, color: str, alpha: int = 255) -> Element:
    red, green, blue = bytes.fromhex(color[1:])
    return tag(name, red=red, green=green, blue=blue, alpha=alpha)


def _units(view: View, layer: Layer) -> dict[str, object]:
    """A scale bar's units. QGIS measures named units on the ground, along the map's lower side."""
    if view.crs is None:
        return {"unitType": "<unknown>"}
    metres = (view.extent[2] - view.extent[0]) * view.crs.axis_info[0].unit_conversion_factor
    metres *= 6.4e6 if view.crs.is_geographic else 1  # From radians.
    label, size = ("km", 1000) if metres > 8000 else ("m", 1)
    # That side of a world map is off the globe, and our own projections are in true metres.
    measured = "<unknown>" if layer.geodesic else "meters"
    return {"unitType": measured, "unitLabel": label, "numMapUnitsPerScaleBarUnit": size}


def _legend_entries(version: Header, layer: Layer) -> Iterator[tuple[int, str, str]]:
    """The index, label and colour of each of the layer's categories that has any rows."""
    sizes: dict[int | str, int] = {cluster.cluster_id: cluster.size for cluster in layer.clusters}
    sizes[NOISE] = version.n_points - sum(sizes.values())
    for index, (value, label, color) in enumerate(categories(layer)):
        if value == "":
            sizes.pop(NOISE, None)
            label, sizes[value] = count(len(sizes), "smaller cluster"), sum(sizes.values())
        if size := sizes.pop(value):
            yield index, f"{printable(label, 26)} ({size:,})", color


def _summary(version: Header, layer: Layer) -> str:
    features = f", by {', '.join(version.spec['features'])}" if version.spec["features"] else ""
    rows = printable(f"{count(version.n_points, 'row')} of {subject(version)}{features}", 100)
    made = f"Version {version.number}, {version.created_at:%Y-%m-%d}"
    return f"{count(len(layer.clusters), 'cluster')} in {rows}. {made}."


def _credits(view: View, has_base_map: bool) -> str:
    if view.crs is None:
        return "The points have no coordinate system. The scale bar is in their own units."
    varies = " The scale varies across the map." if view.is_world else ""
    base_map = " Coasts and borders: Natural Earth." if has_base_map else ""
    return f"{view.crs.name}.{varies}{base_map}"


_OUTDATED = "The map shows another version than the legend. Write this project again."


def _while_current(text: str, version: Header, group: Group, otherwise: str = "") -> str:
    """A label's text. If the layers follow the current version, it shows only beside its own."""
    if group.key.filter:
        return literal(text)
    smallest = min(group.layers, key=lambda layer: layer.kind != "centroids")
    shown = f"aggregate('{layer_id(smallest)}', 'max', \"version\")"
    quoted = text.replace("\\", "\\\\").replace("'", "''").replace("%]", "%' || ']")
    return f"[% if({shown} <> {version.number}, '{otherwise}', '{quoted}') %]"
