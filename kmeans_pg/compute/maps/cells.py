"""Zones of points: the part of the data's surroundings that is nearest to each cluster's points."""

import numpy as np
import shapely
from scipy.spatial import Delaunay, KDTree

from kmeans_pg.compute.maps import geometries
from kmeans_pg.compute.maps.territory import surroundings, tiles
from kmeans_pg.records import NOISE, Floats, Ints, Shapes

_CORNERS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
_LONGEST_STEP, _MOST_STEPS = np.radians(1), 1000


def dissolved_cells(locations: Floats, labels: Ints, m: int, geodesic: bool) -> Shapes:
    """A MultiPolygon for each of m clusters: its points' Voronoi cells, on the plane or a sphere.

    Only the edges between clusters are drawn. Each joins the centres of two Delaunay triangles.
    """
    land, origin = surroundings(locations, geodesic), locations.mean(axis=0)
    embed = _unit_vectors if geodesic else lambda xy: xy - origin
    firsts = np.unique(locations @ (1, 1j), return_index=True)[1]
    sites, labels = embed(locations[firsts]), labels[firsts]
    edges = [land.boundary]
    if len(sites) > 1:
        borders = _on_sphere(sites, labels) if geodesic else _in_plane(sites, labels, origin)
        edges.extend(borders)
    tree = KDTree(sites)
    return tiles(land, edges, lambda inner: labels[tree.query(embed(inner))[1]], m)


def _unit_vectors(degrees: Floats) -> Floats:
    x, y = np.radians(degrees).T
    return np.column_stack([np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)])


def _triangulate(flat: Floats, labels: Ints) -> tuple[Floats, Ints, Ints]:
    """The sites and four far ones; and each border's two triangles (b, 2, 3) and two sites.

    A jitter leaves no four sites on one circle.
    """
    radius = np.abs(flat).max() or 1e-9
    flat = flat + geometries.jitter(*flat.shape) * 1e-9 * min(radius, np.ptp(flat, axis=0).max())
    flat, labels = np.vstack([flat, 20 * radius * _CORNERS]), np.append(labels, [NOISE] * 4)
    mesh = Delaunay(flat)
    own, corner = np.nonzero(mesh.neighbors > np.arange(len(mesh.neighbors))[:, None])
    sides = mesh.simplices[own[:, None], (corner[:, None] + [1, 2]) % 3]
    is_border = labels[sides[:, 0]] != labels[sides[:, 1]]
    triangles = np.column_stack([own, mesh.neighbors[own, corner]])[is_border]
    return flat, mesh.simplices[triangles], sides[is_border]


def _in_plane(sites: Floats, labels: Ints, origin: Floats) -> Shapes:
    flat, triangles, _ = _triangulate(sites, labels)
    a, b, c = np.moveaxis((flat @ (1, 1j))[triangles], -1, 0)
    b, c = b - a, c - a
    centres = a + (abs(b) ** 2 * c - abs(c) ** 2 * b) / (b.conj() * c - b * c.conj())
    return shapely.linestrings(np.stack([centres.real, centres.imag], axis=-1) + origin)


def _on_sphere(sites: Floats, labels: Ints) -> Shapes:
    """The stereographic projection keeps circles, and so the triangulation."""
    middle = sites.mean(axis=0) + np.array([1, 2, 3]) * 1e-12
    axes = np.linalg.svd(middle[None])[2]
    axes[0] *= np.sign(axes[0] @ middle)
    axes[2] = np.cross(axes[0], axes[1])
    turned = sites @ axes.T
    flat, triangles, sides = _triangulate(
        turned[:, 1:] / np.maximum(1 + turned[:, :1], 1e-9), labels
    )
    squares = np.square(flat).sum(axis=1, keepdims=True)
    sites = np.hstack([1 - squares, 2 * flat]) / (1 + squares) @ axes
    a, b, c = np.moveaxis(sites[triangles], -2, 0)
    ends = np.cross(b - a, c - a)
    ends /= np.linalg.norm(ends, axis=-1, keepdims=True)
    # A line that is straight in degrees must not stray across either of its sites.
    apart = np.linalg.norm(sites[sides[:, 0]] - sites[sides[:, 1]], axis=1)
    step = np.sqrt(apart * np.hypot(*ends[..., :2].T).min(axis=0) / 10).clip(1e-9, _LONGEST_STEP)
    lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
    steps = np.ceil(lengths / step).clip(1, _MOST_STEPS).astype(np.intp)
    owners = np.arange(len(ends)).repeat(steps + 1)
    along = ((np.arange(len(owners)) - owners.searchsorted(owners)) / steps[owners])[:, None]
    x, y, z = (ends[owners, 0] * (1 - along) + ends[owners, 1] * along).T
    degrees = np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))
    return geometries.lines(degrees, owners, geodesic=True)[0]
