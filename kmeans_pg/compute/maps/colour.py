"""Colours that tell neighbouring clusters apart, measured in Oklab (Ottosson, 2020)."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import shapely

from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.maps.geometries import jitter
from kmeans_pg.records import Floats, Ints

# The first dozen are picked by eye. Each later one is the farthest from all before it.
FAVOURITES = (
    *("#3b75c4", "#ee8a2b", "#3f9e58", "#d1434b", "#8f5fc2", "#25b0bd"),
    *("#d9b526", "#e579b4", "#96602f", "#9bc053", "#97357a", "#82a8f2"),
)
PALETTE_SIZE = 96
CONTRASTS = (0.11, 0.1, 0.09, 0.08, 0.06, 0.0)  # Differences from neighbours to try for, in turn.

RGB_TO_CONES = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
CONES_TO_OKLAB = np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)


def colours(
    centres: Floats,
    geodesic: bool,
    kept: Mapping[int, str] | None = None,
    sizes: Ints | None = None,
) -> list[str]:
    """A "#rrggbb" for each of the centres (m, 2); `kept` gives those that must stay as they are.

    Clusters in turn take the first colour not used yet that stands out from their neighbours'.
    With their `sizes`, giant clusters choose first and count as neighbours of all, since they
    extend far from their centres. Sets of palette colours are the bits of an int.
    """
    chosen = dict(kept or {})
    palette = _palette()
    everything = (1 << len(palette)) - 1
    unlike = _unlike(list({*palette, *chosen.values()}))
    unused = sum(1 << i for i, colour in enumerate(palette) if colour not in chosen.values())
    neighbours = _neighbours(centres, geodesic)
    giants = [] if sizes is None else _giants(sizes)
    # Those with most neighbours are the hardest to place (Welsh and Powell, 1967).
    for cluster in giants + sorted(range(len(centres)), key=lambda i: -len(neighbours[i])):
        if cluster in chosen:
            continue
        around = [
            unlike[chosen[other]] for other in neighbours[cluster] + giants if other in chosen
        ]
        for level in range(len(CONTRASTS)):
            allowed = everything
            for sets in around:
                allowed &= sets[level]
            if allowed:
                break
        if not allowed & unused:
            unused |= allowed
        first = allowed & unused & -(allowed & unused)
        unused ^= first
        chosen[cluster] = palette[first.bit_length() - 1]
    return [chosen[cluster] for cluster in range(len(centres))]


def _giants(sizes: Ints) -> list[int]:
    """The one or two largest clusters, if they are twenty times the usual size."""
    return [int(i) for i in np.argsort(-sizes, stable=True)[:2] if sizes[i] > 20 * np.median(sizes)]


def _neighbours(centres: Floats, geodesic: bool) -> list[list[int]]:
    """Each centre's Delaunay neighbours, and any others at the same point."""
    if geodesic:
        # Stereographic maps keep circles, and so Delaunay triangles but for those at their pole.
        xyz = globe.to_xyz(centres)
        xyz /= np.linalg.norm(xyz, axis=1, keepdims=True)
        views = [xyz[:, :2] / (1 + 1e-6 + side * xyz[:, 2:]) for side in (1, -1)]
    else:
        views = [centres]
    neighbours: list[list[int]] = [[] for _ in centres]
    ids = np.arange(len(centres))
    for view in views if len(centres) > 1 else []:
        # The jitter separates centres that coincide. Each one's id is its z.
        points = (view - view[0]) / (np.ptp(view) or 1) + jitter(*view.shape) * 1e-9
        edges = shapely.delaunay_triangles(shapely.linestrings(*points.T, ids), only_edges=True)
        ends = shapely.get_coordinates(edges, include_z=True)[:, 2].astype(np.intp)
        for a, b in ends.reshape(-1, 2).tolist():
            neighbours[a].append(b)
            neighbours[b].append(a)
    return neighbours


def _unlike(texts: list[str]) -> dict[str, list[int]]:
    """For each colour, the set of palette colours that differ from it by each of CONTRASTS."""
    apart = _difference(_oklab(_channels(texts))[:, None], _oklab(_channels(_palette())))
    bits = np.packbits(apart[:, None] >= np.array(CONTRASTS)[:, None], axis=2, bitorder="little")
    return {
        text: [int.from_bytes(row.tobytes(), "little") for row in rows]
        for text, rows in zip(texts, bits, strict=True)
    }


@cache
def _palette() -> list[str]:
    """Colours that are neither grey nor garish, dark enough for points on white."""
    rgb = np.indices((16, 16, 16)).reshape(3, -1).T * 15.0 + 15
    lightness, a, b = _oklab(rgb).T
    chroma = np.hypot(a, b)
    rgb = rgb[(lightness > 0.49) & (lightness < 0.76) & (chroma > 0.095) & (chroma < 0.17)]
    candidates = _oklab(rgb)
    palette = list(FAVOURITES)
    apart = _difference(candidates[:, None], _oklab(_channels(palette))).min(axis=1)
    while len(palette) < PALETTE_SIZE:
        farthest = apart.argmax()
        palette.append("#" + rgb[farthest].astype(np.uint8).tobytes().hex())
        apart = np.minimum(apart, _difference(candidates, candidates[farthest]))
    return palette


def _difference(a: Floats, b: Floats) -> Floats:
    """Distance in Oklab. Lightness counts half, since a pale fill hides most of it."""
    return np.sqrt((a - b) ** 2 @ (0.25, 1, 1))


def _channels(texts: list[str]) -> Floats:
    return np.array([list(bytes.fromhex(text[1:])) for text in texts], dtype=np.float64)


def _oklab(rgb: Floats) -> Floats:
    """Oklab for rows of sRGB channels from 0 to 255."""
    value = rgb / 255
    linear = np.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)
    return np.cbrt(linear @ RGB_TO_CONES.T) @ CONES_TO_OKLAB.T
