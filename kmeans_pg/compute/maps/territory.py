"""Territories: the part of the data's surroundings that belongs to each centroid.

They form a Voronoi diagram, or with prices a power diagram.
"""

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


def territories(
    locations: Floats, labels: Ints, centres: Floats, geodesic: bool, prices: Floats | None = None
) -> Shapes:
    """A MultiPolygon for each of the centres (m, 2). Together they tile the locations' outline.

    The outline is cut along the borders, so neighbours share their edges exactly. Each piece goes
    to the centre whose squared distance plus price is least. Of centres that coincide and have one
    price, that with most points has the cell.
    """
    land = surroundings(locations, geodesic)
    embed = globe.to_xyz if geodesic else np.asarray
    prices = np.zeros(len(centres)) if prices is None else prices
    ranked = np.lexsort((-np.bincount(labels - NOISE, minlength=len(centres) + 1)[1:], prices))
    distinct = ranked[np.unique(embed(centres[ranked]), axis=0, return_index=True)[1]]
    edges, sites, prices = [land.boundary], centres[distinct], prices[distinct]
    if len(sites) > 1:
        edges.extend(borders(sites, prices) if geodesic else _planar_borders(sites, prices, land))
    return tiles(
        land,
        edges,
        lambda xy: distinct[nearest(embed(xy), embed(sites), prices)[:, 0]],
        len(centres),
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


def _planar_borders(centres: Floats, prices: Floats, land: shapely.MultiPolygon) -> Shapes:
    """The diagram's edges, found near the origin, where doubles are finest."""
    origin = centres.mean(axis=0)
    if prices.any():
        reach = np.abs(np.vstack([centres, np.reshape(land.bounds, (2, 2))]) - origin).max()
        edges = _power_edges((centres - origin) / reach, (prices - prices.min()) / reach**2)
        return np.asarray(shapely.linestrings(edges * reach + origin))
    frame = translate(land.envelope.buffer(land.length / 8), *-origin)
    # GEOS can lose edges where many centres lie on one circle, so they are moved slightly off it.
    jitter = geometries.jitter(*centres.shape) * np.ptp(centres, axis=0).max() * 1e-9
    sites = shapely.multipoints(centres - origin + jitter)
    edges = shapely.voronoi_polygons(sites, extend_to=frame, only_edges=True)
    return shapely.get_parts(translate(edges, *origin))


def _power_edges(sites: Floats, prices: Floats) -> Floats:
    """The power diagram's edges (e, 2, 2), for sites and a map within 1 of the origin.

    Its vertices are the lower facets of the sites' hull, once each is lifted by its squared length
    plus its price (Aurenhammer, doi:10.1137/0216006).
    """
    from scipy.spatial import ConvexHull

    # Three sites that are too far away to own any of the map close every cell.
    sites = np.vstack([sites, [(0, 15), (-13, -8), (13, -8)]])
    heights = (sites**2).sum(axis=1) + np.append(prices, np.zeros(3))
    # A last point, above the others, keeps the hull from being flat.
    hull = ConvexHull(np.vstack([np.column_stack([sites, heights]), (0, 0, 500)]))
    is_lower = hull.equations[:, 2] < 0
    facets, sides = np.nonzero(is_lower[:, None] & is_lower[hull.neighbors])
    pairs = np.column_stack([facets, hull.neighbors[facets, sides]])
    planes = hull.equations[pairs[pairs[:, 0] < pairs[:, 1]]]
    return -planes[..., :2] / (2 * planes[..., 2:3])
