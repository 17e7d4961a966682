"""Territories: the part of the data's surroundings that is nearest to each centroid."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.maps import geometries
from kmeans_pg.compute.maps.borders import borders, nearest
from kmeans_pg.compute.maps.outline import enclose
from kmeans_pg.records import NOISE, Floats, Ints, Shapes


def territories(locations: Floats, labels: Ints, centres: Floats, geodesic: bool) -> Shapes:
    """A MultiPolygon for each of the centres (m, 2). Together they tile the locations' outline.

    The outline is cut along the borders and each piece goes to its nearest centre, so neighbours
    share their edges exactly. Of centres that coincide, the one with most points has the cell.
    """
    land = surroundings(locations, geodesic)
    embed = globe.to_xyz if geodesic else np.asarray
    by_size = np.argsort(-np.bincount(labels - NOISE, minlength=len(centres) + 1)[1:], stable=True)
    distinct = by_size[np.unique(embed(centres[by_size]), axis=0, return_index=True)[1]]
    edges, sites = [land.boundary], centres[distinct]
    if len(sites) > 1:
        edges.extend(borders(sites) if geodesic else _planar_borders(sites, land))
    return tiles(
        land, edges, lambda xy: distinct[nearest(embed(xy), embed(sites))[:, 0]], len(centres)
    )


def tiles(
    land: shapely.MultiPolygon,
    edges: list[shapely.Geometry],
    owner_at: Callable[[Floats], NDArray[Any]],
    m: int,
) -> Shapes:
    """The land cut along the edges, as a MultiPolygon for each of m owners."""
    pieces = shapely.get_parts(shapely.polygonize([shapely.union_all(edges)]))
    inner = shapely.get_coordinates(shapely.point_on_surface(pieces))
    on_land = shapely.intersects_xy(land, inner)
    pieces = pieces[on_land]
    owners = owner_at(inner[on_land])
    order = np.argsort(owners, stable=True)
    shapes = geometries.collect(shapely.multipolygons, pieces[order], owners[order], m)
    for i in np.flatnonzero(shapely.get_num_geometries(shapes) > 1):
        shapes[i] = shapely.union_all(shapes[i].geoms)
    return geometries.multipolygons(shapes)


def surroundings(locations: Floats, geodesic: bool) -> shapely.MultiPolygon:
    """The outline of all the locations, smoothed and with a wider margin."""
    shape = enclose(locations.copy(), np.array([len(locations)]), geodesic)
    margin = np.sqrt(shapely.area(shape)) / 50
    shape = shapely.buffer(shapely.buffer(shape, 5 * margin), -4 * margin)
    shape = shapely.simplify(shape, margin / 20)
    if geodesic:
        shape = geometries.wrap(shape)
        band = shapely.envelope(shape)
        # Data all round the world would otherwise show a crack wherever its outline starts.
        if band[0].bounds[::2] == (-180, 180) and shape[0].area > 0.75 * band[0].area:
            shape = band
    return geometries.multipolygons(shape)[0]


def _planar_borders(centres: Floats, land: shapely.MultiPolygon) -> Shapes:
    """The Voronoi diagram's edges, found near the origin, where doubles are finest."""
    origin = centres.mean(axis=0)
    frame = translate(land.envelope.buffer(land.length / 8), *-origin)
    # GEOS can lose edges where many centres lie on one circle, so they are moved slightly off it.
    jitter = geometries.jitter(*centres.shape) * np.ptp(centres, axis=0).max() * 1e-9
    sites = shapely.multipoints(centres - origin + jitter)
    edges = shapely.voronoi_polygons(sites, extend_to=frame, only_edges=True)
    return shapely.get_parts(translate(edges, *origin))
