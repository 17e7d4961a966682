"""Any number of points as one image, whose size and cost hardly depend on that number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray

from kmeans_pg.records import Flags, Floats

INK_SHARE = 0.36  # About how much of the ground among the points their dots should cover.
RADII = (1.0, 7.0)  # In pixels.
WASH_RADII = (3.0, 9.0)  # In the wash's own pixels, which are twice as wide.
_CELL = 32  # Pixels a side, of the cells by which the ground among the points is measured.
_RGB = 0xFFFFFF  # A pixel is one number, with its opacity in the top byte.


class Canvas:
    """Points at shares (n, 2) of a window's width and height."""

    def __init__(self, shares: Floats, aspect: float, pixels: int) -> None:
        self.pixels = pixels
        self.width = 2 * round((pixels / aspect) ** 0.5 / 2)
        self.height = 2 * round(self.width * aspect / 2)
        columns = (shares[:, 0] * self.width).astype(int)
        rows = ((1 - shares[:, 1]) * self.height).astype(int)
        self._pixel = rows * self.width + columns
        self._coarse_pixel = rows // 2 * (self.width // 2) + columns // 2
        cells = np.count_nonzero(np.bincount(rows // _CELL * self.width + columns // _CELL))
        spots = np.count_nonzero(np.bincount(self._pixel))
        self.radius = float(np.clip(_CELL * (INK_SHARE * cells / spots / np.pi) ** 0.5, *RADII))

    def paint(
        self,
        colors: Sequence[str],
        shades: NDArray[Any],
        raised: Flags | None = None,
        swell: float = 0,
        wash: bool = False,
    ) -> NDArray[np.uint8]:
        """RGBA rows, with a dot of `colors[shades[i]]` for each point.

        The `raised` points, by default all, lie over the others. Their radius is larger by `swell`
        pixels, and with `wash` a pale tint around them makes a sparse cluster read as one area.
        """
        raised = np.ones(len(shades), bool) if raised is None else raised
        distinct, positions = np.unique(colors, return_inverse=True)
        palette = (to_rgba_array(distinct) * 255).round().astype(np.uint8).view("<u4").ravel()
        rgb = (palette[positions] & _RGB)[shades]
        image = np.zeros((self.height // 2, self.width // 2), "<u4")
        if wash:
            radius = np.clip(3 * self.radius, *WASH_RADII)
            _stamp(image, self._coarse_pixel[raised], rgb[raised], radius)
            image &= _RGB | 0x24 << 24
        image = image.repeat(2, axis=0).repeat(2, axis=1)
        _stamp(image, self._pixel[~raised], rgb[~raised], self.radius)
        _stamp(image, self._pixel[raised], rgb[raised], self.radius + swell)
        return image.view(np.uint8).reshape(self.height, self.width, 4)


def _stamp(image: NDArray[Any], pixels: NDArray[Any], rgb: NDArray[Any], radius: float) -> None:
    """Paint dots from their rims inwards, so that each pixel shows the nearest point."""
    shown = np.zeros(image.size, "<u4")
    shown[pixels] = rgb | 0xFF << 24
    pixels = np.flatnonzero(shown)
    solid = shown[pixels]
    soft = solid & (_RGB | 0x80 << 24)
    steps = np.arange(-int(radius + 1), int(radius + 1) + 1)
    distances = np.hypot(steps[:, None], steps).ravel()
    offsets = (steps[:, None] * image.shape[1] + steps).ravel()
    for i in np.argsort(-distances, kind="stable"):
        if distances[i] <= radius + 0.25:
            image.put(pixels + offsets[i], solid if distances[i] <= radius - 0.25 else soft, "clip")
