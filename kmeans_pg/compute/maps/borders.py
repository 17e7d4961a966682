"""The borders between the centroids' cells on the ellipsoid.

A centroid's price is added to its squared distance, and "near" means that this sum is low. Points
equally near to two centroids lie on a plane, which cuts the ellipsoid in an ellipse. Every other
centroid is nearer along one arc of it, and what those arcs leave is the pair's border. The
centroids that end a border name the next pairs to try, so only neighbours are ever paired.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.coordinates.globe import RADII
from kmeans_pg.compute.maps import geometries
from kmeans_pg.compute.maps.geometries import Positions
from kmeans_pg.records import Flags, Floats, Shapes

TURN = 2 * np.pi
LONGEST_STEP = np.radians(2)
TOLERANCE = 60.0  # Metres that a line drawn straight on the map may deviate from its border.
USUAL_NEIGHBOURS = 32  # Most borders are ended by this many of the nearest centroids.
SEEDS = 4  # With prices, the search starts from this many pairs for each centroid.


class Sites(NamedTuple):
    xyz: Floats  # (k, 3)
    prices: Floats  # (k,)


def borders(centres: Floats, prices: Floats) -> Shapes:
    """LineStrings between the cells of two or more distinct centres (k, 2)."""
    # A jitter of a tenth of a millimetre leaves no point where four cells meet.
    sites = Sites(globe.to_xyz(centres) + geometries.jitter(len(centres), 3) * 1e-4, prices)
    cells, angles = _walk(sites)
    if not len(cells):
        return np.empty(0, object)
    vertices, owners = _draw(sites, cells, angles)
    _join(vertices, owners, cells)
    return geometries.lines(vertices, owners, geodesic=True)[0]


def nearest(
    points: Floats, sites: Floats, prices: Floats | float = 0.0, count: int = 1
) -> Positions:
    """The `count` sites nearest to each point, nearest first, as (points, count).

    Importing SciPy for its KDTree would take longer than this does.
    """
    origin = sites.mean(axis=0)
    points, sites = points - origin, sites - origin
    terms = np.vstack([-2 * sites.T, (sites**2).sum(axis=1) + prices])
    found = []
    for block in _blocks(np.column_stack([points, np.ones(len(points))]), len(sites)):
        squares = block @ terms  # Less each point's own square, which changes no order.
        if count == 1:
            found.append(squares.argmin(axis=1)[:, None])
        else:
            least = squares.argpartition(count - 1, axis=1)[:, :count]
            order = np.take_along_axis(squares, least, axis=1).argsort(axis=1)
            found.append(np.take_along_axis(least, order, axis=1))
    return np.vstack(found)


def _blocks(rows: NDArray[Any], width: int) -> list[NDArray[Any]]:
    """Runs of rows, so few that `width` numbers for each of them stay in the cache."""
    return np.array_split(rows, 1 + len(rows) * width // 2**16)


def _walk(sites: Sites) -> tuple[Positions, Floats]:
    """Every border, as `_arcs` gives them, starting from each site and its nearest."""
    k = len(sites.xyz)
    near = nearest(sites.xyz, sites.xyz, count=min(k, USUAL_NEIGHBOURS))
    pairs = near[:, :2]
    if sites.prices.any():  # The nearest need not be a neighbour.
        others = near[:, 1 : k if k <= USUAL_NEIGHBOURS else SEEDS + 1]
        pairs = np.column_stack([near[:, 0].repeat(others.shape[1]), others.ravel()])
    tried: set[tuple[int, int]] = set()
    found = []
    while fresh := set(map(tuple, np.sort(pairs).tolist())) - tried:
        tried |= fresh
        pairs = np.array(sorted(fresh))
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        cells, angles = _arcs(sites, pairs, near[pairs[:, 0]])
        doubtful = np.unique(cells[_may_be_shorter(sites, cells, angles), :2], axis=0)
        sure = ~np.isin(cells[:, :2] @ (k, 1), doubtful @ (k, 1))
        batch = [(cells[sure], angles[sure])]
        batch += [_arcs(sites, block, np.arange(k)[None]) for block in _blocks(doubtful, k)]
        ends = np.vstack([cells for cells, _ in batch])
        pairs = ends[:, [0, 2, 0, 3, 1, 2, 1, 3]].reshape(-1, 2)
        found += batch
    return np.vstack([cells for cells, _ in found]), np.vstack([angles for _, angles in found])


def _may_be_shorter(sites: Sites, cells: Positions, angles: Floats) -> Flags:
    """Whether a site that was not tested may claim part of a border.

    A site's arc is about half the ellipse, so it cannot touch a short border and miss both ends.
    """
    ends = _terms(angles) @ _ellipses(sites, cells)
    holders = nearest(ends.reshape(-1, 3), *sites).reshape(-1, 2, 1)
    held = (holders == cells[:, None]).any(axis=2).all(axis=1)
    return ~held | (angles[:, 1] - angles[:, 0] > TURN / 3)


def _terms(angles: Floats) -> Floats:
    return np.stack([np.ones_like(angles), np.cos(angles), np.sin(angles)], axis=-1)


def _ellipses(sites: Sites, pairs: Positions) -> Floats:
    """Each pair's ellipse as three rows (p, 3, 3): its points are (1, cos, sin) times them."""
    a, b = sites.xyz[pairs[:, 0]], sites.xyz[pairs[:, 1]]
    # Divided by the radii, the ellipsoid is the unit sphere and the ellipse a circle.
    normal = (b - a) * RADII
    length = np.linalg.norm(normal, axis=1, keepdims=True)
    normal /= length
    height = ((b - a) * (a + b)).sum(axis=1, keepdims=True) + np.diff(sites.prices[pairs[:, :2]])
    height = (height / (2 * length)).clip(-1, 1)  # A plane that misses leaves a point.
    across = np.cross(normal, np.eye(3)[np.abs(normal).argmin(axis=1)])
    across *= np.sqrt(1 - height**2) / np.linalg.norm(across, axis=1, keepdims=True)
    return np.stack([normal * height, across, np.cross(normal, across)], axis=1) * RADII


def _arcs(sites: Sites, pairs: Positions, others: Positions) -> tuple[Positions, Floats]:
    """What the other sites leave of each pair's ellipse.

    For each border: the cells at its two sides, start and end (b, 4), and its angles (b, 2).
    """
    ellipses = _ellipses(sites, pairs)
    meets = ellipses[:, 1].any(axis=1)
    others = np.broadcast_to(others, (len(pairs), others.shape[1]))[meets]
    pairs, ellipses = pairs[meets], ellipses[meets]
    own = sites.xyz[pairs[:, 0], None]
    apart = sites.xyz[others] - own
    # Another site is nearer where lead + cosine cos(angle) + sine sin(angle) is positive.
    ellipses[:, :1] -= own
    lead, cosine, sine = (ellipses @ apart.mT).transpose(1, 0, 2)
    lead = lead - np.einsum("...i,...i", apart, apart) / 2
    lead -= (sites.prices[others] - sites.prices[pairs[:, :1]]) / 2
    lead[(others == pairs[:, :1]) | (others == pairs[:, 1:])] = -np.inf  # The pair itself.
    with np.errstate(divide="ignore"):
        half = np.arccos(np.clip(-lead / np.sqrt(cosine**2 + sine**2), -1, 1))
    starts = np.arctan2(sine, cosine) - half
    starts[starts < 0] += TURN
    # A site that claims nothing is replaced by the one that claims most. If none claims anything,
    # the border is the whole ellipse, and its two ends get one name.
    widest = half.argmax(axis=1)[:, None]
    claimant = np.where(half > 0, np.arange(half.shape[1]), widest)
    half, starts, others = (np.take_along_axis(x, claimant, axis=1) for x in (half, starts, others))
    others = np.where(half > 0, others, pairs[:, 1:])
    order = np.argsort(starts, axis=1)
    starts, ends = (np.take_along_axis(x, order, axis=1) for x in (starts, starts + 2 * half))
    lapped = ends.max(axis=1, keepdims=True) - TURN
    reached = np.maximum.accumulate(np.hstack([lapped, ends[:, :-1]]), axis=1)
    pair, gap = np.nonzero(reached < starts)
    opens = reached[pair, gap, None]
    opener = ((ends[pair] == opens) | (ends[pair] - TURN == opens)).argmax(axis=1)
    enders = [others[pair, order[pair, at]] for at in (opener, gap)]
    return np.column_stack([pairs[pair], *enders]), np.column_stack([opens, starts[pair, gap]])


def _draw(sites: Sites, cells: Positions, angles: Floats) -> tuple[Floats, Positions]:
    """Vertices in degrees and the border of each: steps are halved until they are accurate."""
    ellipses = _ellipses(sites, cells)

    def on_border(owners: Positions, turned: Floats) -> Floats:
        return np.einsum("ni,nij->nj", _terms(turned), ellipses[owners])

    spans = angles[:, 1] - angles[:, 0]
    steps = np.ceil(spans / LONGEST_STEP).astype(np.intp)
    owners = np.repeat(np.arange(len(cells)), steps + 1)
    rank = np.arange(len(owners)) - np.searchsorted(owners, owners)
    turned = angles[owners, 0] + (spans / steps)[owners] * rank
    vertices = globe.to_degrees(on_border(owners, turned))
    doubtful = np.flatnonzero(rank > 0)
    while len(doubtful):
        halfway = (turned[doubtful - 1] + turned[doubtful]) / 2
        true = on_border(owners[doubtful], halfway)
        step = (vertices[doubtful] - vertices[doubtful - 1] + 180) % 360 - 180
        error = np.linalg.norm(globe.to_xyz(vertices[doubtful] - step / 2) - true, axis=1)
        # Small cells are looked at from close by, so a step is finer near its centroid.
        radius = np.linalg.norm(true - sites.xyz[cells[owners[doubtful], 0]], axis=1)
        radius -= (turned[doubtful] - halfway) * globe.MEAN_RADIUS
        too_far = error > np.clip(radius / 2000, 0.01, TOLERANCE)
        at = doubtful[too_far]
        vertices = np.insert(vertices, at, globe.to_degrees(true[too_far]), axis=0)
        turned, owners = np.insert(turned, at, halfway[too_far]), np.insert(owners, at, owners[at])
        doubtful = ((at + np.arange(len(at)))[:, None] + (0, 1)).ravel()
    return vertices, owners


def _join(vertices: Floats, owners: Positions, cells: Positions) -> None:
    """Give borders that meet the very same end. The three cells round it, in order, name it."""
    firsts = np.searchsorted(owners, np.arange(len(cells)))
    ends = np.concatenate([firsts, firsts[1:] - 1, [len(owners) - 1]])
    names = np.vstack([cells[:, [0, 1, 2]], cells[:, [1, 0, 3]]])
    names = np.take_along_axis(names, (names.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    _, first, same = np.unique(names, axis=0, return_index=True, return_inverse=True)
    vertices[ends] = vertices[ends[first[same.ravel()]]]
