"""A project: a group of layers for each algorithm, base maps, a print layout and an animation."""

from datetime import datetime, timedelta
from io import BytesIO
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element
from zipfile import ZIP_DEFLATED, ZipFile

from pyproj import CRS

from kmeans_pg.algorithms import title_of
from kmeans_pg.options import SECONDS
from kmeans_pg.outputs.qgis import base_maps
from kmeans_pg.outputs.qgis.groups import Group, grouped, layer_id
from kmeans_pg.outputs.qgis.layout import layout
from kmeans_pg.outputs.qgis.markup import document, fields, reference_system, tag, tree_node
from kmeans_pg.outputs.qgis.sources import Source
from kmeans_pg.outputs.qgis.styles import OLDEST_QGIS, look, style
from kmeans_pg.outputs.qgis.symbols import edge_variable
from kmeans_pg.outputs.qgis.view import View
from kmeans_pg.records import Header, Layer

FIRST_FRAME = datetime(2000, 1, 1)  # Where the history layer's start_time begins.


class Animation(NamedTuple):
    """What the Temporal Controller plays."""

    start: datetime
    end: datetime
    step: int
    unit: str
    is_on: bool  # Whether the project opens on the first frame.


def through_iterations(count: int) -> Animation:
    return Animation(FIRST_FRAME, FIRST_FRAME + timedelta(seconds=count), 1, "s", count > 0)


def through_time(first: datetime, last: datetime) -> Animation:
    """About a hundred frames. The project opens on all times together."""
    frame = max(1.0, (last - first).total_seconds() / 100)
    unit = next(unit for unit in ("d", "h", "min", "s") if frame >= SECONDS[unit])
    step = round(frame / SECONDS[unit])
    end = last + min(timedelta(seconds=step * SECONDS[unit]), datetime.max - last)
    return Animation(first, end, step, unit, is_on=False)


class Project(NamedTuple):
    title: str
    version: Header
    layers: list[Layer]  # The first algorithm among them is the one shown.
    view: View
    animation: Animation


def qgs(project: Project, source: Source) -> str:
    """The project as XML, with its layers read from this source."""
    title, version, layers, view, animation = project
    groups, beneath = grouped(layers), base_maps.under(view)
    edge = view.edge if view.is_world else None  # A region's own shapes are far from its edge.
    root = tag(
        "qgis",
        tag("title", title),
        tag("projectCrs", reference_system(view.crs)),
        tag("layer-tree-group", _tree(title, groups), *base_maps.tree(beneath)),
        *_windows(view),
        tag(
            "projectlayers",
            *(_layer(layer, source, edge) for group in groups for layer in group.layers),
            *(base.element for base in beneath),
        ),
        *_settings(view, animation),
        tag("Layouts", layout(version, groups, [b.id for b in beneath if b.is_ticked], view)),
        projectname=title,
        version=OLDEST_QGIS,
    )
    return document(root)


def qgz(project: Project, source: Source) -> bytes:
    with ZipFile(packed := BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("project.qgs", qgs(project, source))
    return packed.getvalue()


def _tree(title: str, groups: list[Group]) -> Element:
    """The analysis in the panel of layers. Ticking one algorithm's group unticks the other."""
    exclusive: dict[str, Any] = {"mutually-exclusive": 1, "mutually-exclusive-child": 0}
    root = tree_node("group", name=title, expanded=True, **exclusive)
    for group in groups:
        first = group is groups[0]
        members = (
            tree_node(
                "layer",
                ticked=layer in group.shown,
                id=layer_id(layer),
                name=look(layer).title,
                expanded=layer is group.expanded,
            )
            for layer in group.layers
        )
        name = title_of(group.algorithm)
        root.append(tree_node("group", *members, ticked=first, name=name, expanded=first))
    return root


def _layer(layer: Layer, source: Source, edge: str | None) -> Element:
    return tag(
        "maplayer",
        *fields(id=layer_id(layer), layername=look(layer).title, **source(layer)),
        tag("srs", reference_system(CRS(layer.crs) if layer.crs else None)),
        *style(layer, cut=edge is not None),
        edge_variable(edge),
        type="vector",
        labelsEnabled=True,
        readOnly=True,
        refreshOnNotifyEnabled=not layer.filter,
    )


def _windows(view: View) -> list[Element]:
    """The opening window, which Zoom Full shows too: layers' extents fail at the antimeridian."""
    corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), view.extent, strict=True))
    names = "DefaultViewExtent", "PresetFullExtent"
    presets = (tag(name, reference_system(view.crs), **corners) for name in names)
    return [
        tag("mapcanvas", tag("extent", *fields(**corners)), name="theMapCanvas"),
        tag("ProjectViewSettings", *presets),
    ]


def _settings(view: View, animation: Animation) -> list[Element]:
    """Project the layers, measure on the ground, and set up the animation."""
    start, end = animation.start.isoformat(), animation.end.isoformat()
    controller = tag(
        "TemporalControllerWidget",
        tag("NavigationMode", "1" if animation.is_on else "0", type="int"),
        tag("StartDateTime", start, type="QString"),
        tag("EndDateTime", end, type="QString"),
    )
    projected = tag("SpatialRefSys", tag("ProjectionsEnabled", "1", type="int"))
    ellipsoid = tag("Ellipsoid", "EPSG:7030" if view.crs else "NONE", type="QString")
    span = tag("TemporalRange", *fields(start=start, end=end))
    return [
        tag("properties", projected, tag("Measure", ellipsoid), controller),
        tag(
            "ProjectTimeSettings",
            span,
            timeStep=animation.step,
            timeStepUnit=animation.unit,
            frameRate=4,
        ),
    ]
