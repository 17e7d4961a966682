"""Any number of lines and polygons as one image. They are drawn once, and coloured for each map."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from kmeans_pg.compute.shapes.cleaning import single_parts, transformed
from kmeans_pg.outputs.projection import wrap
from kmeans_pg.outputs.report.dots import Canvas
from kmeans_pg.outputs.report.projection import Projection
from kmeans_pg.records import Flags, Floats, Shapes

OPACITY = 230  # Of 255.
TINY = 3  # Pixels across. A smaller shape also has a dot under it.
OUTLINED = 7  # Pixels across. Shapes that are mostly smaller are not outlined one by one.
MOST_BORDERS = 0.2  # Of the pixels of polygons. More would hide the colours.


def projected(shapes: Shapes, projection: Projection | None) -> Shapes:
    """The shapes on the map, cut at its edge. None for one that cannot be shown."""
    if projection is None:
        return shapes
    shapes, (west, south, east, north) = shapes.copy(), shapely.bounds(shapes).T
    large = np.maximum(east - west, north - south) > 1
    shapes[large] = shapely.segmentize(shapes[large], 1)
    if not projection.is_regional and projection.meridian:
        edge = float(wrap(np.array(projection.meridian + 180.0)))
        cut = (west <= edge) & (east >= edge)
        shapes[cut] = shapely.difference(
            shapes[cut], shapely.box(edge - 1e-6, -91, edge + 1e-6, 91)
        )
    return transformed(shapes, projection)


class ShapeCanvas(Canvas):
    """Shapes in the window between two corners. `shares` are those of their centroids."""

    def __init__(
        self, shares: Floats, aspect: float, pixels: int, shapes: Shapes, low: Floats, high: Floats
    ) -> None:
        super().__init__(shares, aspect, pixels)
        self._shapes, self._corner = shapes, np.array([low[0], high[1]])
        self._scale = (self.width, -self.height) / (high - low)
        west, south, east, north = shapely.bounds(shapes).T
        self._across = np.nan_to_num(np.maximum(east - west, north - south) * self._scale[0])
        self._tiny = self._across < TINY
        self._pixel, self._coarse_pixel = self._pixel[self._tiny], self._coarse_pixel[self._tiny]

    def paint(
        self,
        colors: Sequence[str],
        shades: NDArray[Any],
        raised: Flags | None = None,
        swell: float = 0,
        wash: bool = False,
    ) -> NDArray[np.uint8]:
        """As for points. The borders between polygons are dark where the shade changes."""
        tiny, (owners, is_area) = self._tiny, self._drawn
        image = super().paint(colors, shades[tiny], None if raised is None else raised[tiny], swell)
        shown, shade = owners >= 0, np.append(shades % len(colors), -1)[owners]
        rgb = to_rgba_array(colors)[:, :3][shade] * 255
        borders = _changes(shade)
        if np.median(self._across) >= OUTLINED:
            borders |= np.flip(_changes(np.flip(shade)))  # Twice as wide.
            rgb += (255 - rgb) * 0.45 * (_changes(owners) & is_area)[..., None]
        if (borders := borders & is_area).sum() < MOST_BORDERS * is_area.sum():
            rgb[borders] *= 0.5
        image[shown, :3], image[shown, 3] = rgb[shown].round(), OPACITY
        return image

    @cached_property
    def _drawn(self) -> tuple[NDArray[np.int32], Flags]:
        """The row that each pixel shows, or -1; and whether it is the inside of a polygon."""
        image = Image.new("I", (self.width, self.height), -1)
        pen, (parts, owners) = ImageDraw.Draw(image), single_parts(self._shapes)
        dimensions = shapely.get_dimensions(parts)
        rings, whose = shapely.get_rings(parts[dimensions == 2], return_index=True)
        fills = np.where(np.diff(whose, prepend=-1), owners[dimensions == 2][whose], -1)
        # The largest first, so that a hole comes after its polygon and before what lies in it.
        order = np.lexsort((fills, -shapely.area(shapely.polygons(rings)).astype(np.float32)))
        for xy, fill in zip(self._paths(rings[order]), fills[order].tolist(), strict=True):
            pen.polygon(xy, fill)
        areas, lines = np.array(image), parts[dimensions == 1]
        length = shapely.length(lines).sum() * self._scale[0]
        width = int(np.clip(0.1 * self.pixels / max(length, 1), 1, 4))
        for xy, fill in zip(self._paths(lines), owners[dimensions == 1].tolist(), strict=True):
            pen.line(xy, fill, width)
        points = self._paths(parts[dimensions == 0])
        for xy, fill in zip(points, owners[dimensions == 0].tolist(), strict=True):
            pen.circle(xy, min(self.radius, 3), fill)
        return np.array(image), (np.array(image) == areas) & (areas >= 0)

    def _paths(self, parts: Shapes) -> list[list[float]]:
        """Each part's pixels, as x, y, x, y and so on, with no pixel twice in a row."""
        xy, owners = shapely.get_coordinates(parts, return_index=True)
        xy = np.floor((xy - self._corner) * self._scale).clip(-1e6, 1e6)
        is_end = np.diff(owners, prepend=-1, append=-1) != 0
        kept = is_end[1:] | is_end[:-1] | np.diff(xy, axis=0, prepend=np.nan).any(axis=1)
        flat, ends = xy[kept].ravel().tolist(), (2 * np.bincount(owners[kept]).cumsum()).tolist()
        return [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _changes(values: NDArray[Any]) -> Flags:
    """The pixels that differ from the one to their left, or above them."""
    found = np.zeros(values.shape, bool)
    found[:, 1:] = values[:, 1:] != values[:, :-1]
    found[1:] |= values[1:] != values[:-1]
    return found
