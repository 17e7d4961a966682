"""A project: a group of layers for each algorithm, a view of the data, and an animation."""

from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element
from zipfile import ZIP_DEFLATED, ZipFile

from pyproj import CRS

from kmeans_pg.algorithms import Capability, title_of
from kmeans_pg.options import SECONDS
from kmeans_pg.outputs.qgis.markup import document, fields, tag
from kmeans_pg.outputs.qgis.styles import OLDEST_QGIS, look, style
from kmeans_pg.outputs.qgis.view import View
from kmeans_pg.records import Layer

FIRST_FRAME = datetime(2000, 1, 1)  # Where the history layer's start_time begins.

# Layers of other kinds lie at 0, between the centroids and the points.
_DEPTHS = {"history": -2, "centroids": -1, "points": 1, "outlines": 2, "territories": 3}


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


def write(
    path: Path,
    title: str,
    layers: list[Layer],
    address: dict[str, str],
    view: View,
    animation: Animation,
) -> None:
    """Write a .qgz, or a plain .qgs. The first algorithm among the layers is the one shown."""
    project = tag(
        "qgis",
        tag("title", title),
        tag("projectCrs", _crs(view.crs)),
        tag("layer-tree-group", _tree(title, layers)),
        *_windows(view),
        tag("projectlayers", *(_layer(layer, address) for layer in layers)),
        *_settings(view, animation),
        projectname=title,
        version=OLDEST_QGIS,
    )
    if path.suffix.lower() == ".qgs":
        path.write_text(document(project), encoding="utf-8")
        return
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("project.qgs", document(project))


def _data_source(layer: Layer, address: dict[str, str]) -> str:
    """What QGIS connects to, and which rows it reads there."""
    connection = " ".join(f"{key}={_quoted(value)}" for key, value in address.items())
    return (
        f"{connection} key='fid' checkPrimaryKeyUnicity='0' srid={layer.srid} "
        f"type={layer.geometry_type} table={layer.relation} (geom) sql={layer.filter}"
    )


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _tree(title: str, layers: list[Layer]) -> Element:
    """The analysis in the panel of layers. Ticking one algorithm's group unticks the other."""
    exclusive = {"mutually-exclusive": 1, "mutually-exclusive-child": 0}
    root = tag("layer-tree-group", name=title, checked=_ticked(True), expanded=True, **exclusive)
    for algorithm, members in groupby(layers, lambda layer: layer.algorithm):
        first = not len(root)
        name = title_of(algorithm)
        group = tag("layer-tree-group", name=name, checked=_ticked(first), expanded=first)
        ordered = sorted(members, key=lambda layer: _DEPTHS.get(layer.kind, 0))
        tiled = any(layer.kind == "territories" and not layer.is_empty for layer in ordered)
        shown = {"points", "rainfall", "territories" if tiled else "outlines"}
        if Capability.CENTROIDS in ordered[0].capabilities:
            shown.add("centroids")
        for layer in ordered:
            state = {"checked": _ticked(layer.kind in shown), "expanded": layer.kind == "points"}
            group.append(tag("layer-tree-layer", id=_id(layer), name=look(layer).title, **state))
        root.append(group)
    return root


def _ticked(on: bool) -> str:
    return "Qt::Checked" if on else "Qt::Unchecked"


def _id(layer: Layer) -> str:
    return f"kmeans_pg_{layer.name}"  # QGIS replaces an id of ten characters or fewer.


def _layer(layer: Layer, address: dict[str, str]) -> Element:
    return tag(
        "maplayer",
        *fields(
            id=_id(layer),
            layername=look(layer).title,
            datasource=_data_source(layer, address),
            provider="postgres",
        ),
        tag("srs", _crs(CRS(layer.crs) if layer.crs else None)),
        *style(layer),
        type="vector",
        labelsEnabled=True,
        readOnly=True,
        refreshOnNotifyEnabled=not layer.filter,
    )


def _crs(crs: CRS | None) -> Element:
    if crs is None:
        return tag("spatialrefsys")
    known_as = crs.to_json_dict().get("id")  # Searching PROJ's database for one is slow.
    authority = "{authority}:{code}".format(**known_as) if known_as else ""
    return tag("spatialrefsys", *fields(wkt=crs.to_wkt(), authid=authority, description=crs.name))


def _windows(view: View) -> list[Element]:
    """The opening window, which Zoom Full shows too: layers' extents fail at the antimeridian."""
    corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), view.extent, strict=True))
    presets = (tag(n, _crs(view.crs), **corners) for n in ("DefaultViewExtent", "PresetFullExtent"))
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
