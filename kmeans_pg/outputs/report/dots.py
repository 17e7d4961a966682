"""Any number of points as one image, whose size and cost hardly depend on that number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray

from kmeans_pg.records import Flags, Floats

PIXELS = 1_000_000
INK_SHARE = 0.3  # About how much of the ground among the points their dots should cover.
RADII = (1.0, 7.0)  # In pixels.
_CELL = 32  # Pixels a side, of the cells by which that ground is measured.


class Canvas:
    """Points at shares (n, 2) of a window's width and height."""

    def __init__(self, shares: Floats, aspect: float) -> None:
        self.width = round((PIXELS / aspect) ** 0.5)
        self.height = round(self.width * aspect)
        columns = (shares[:, 0] * self.width).astype(int)
        rows = ((1 - shares[:, 1]) * self.height).astype(int)
        self._pixel = rows * self.width + columns
        cells = np.count_nonzero(np.bincount(rows // _CELL * self.width + columns // _CELL))
        spots = np.count_nonzero(np.bincount(self._pixel))
        self.radius = float(np.clip(_CELL * (INK_SHARE * cells / spots / np.pi) ** 0.5, *RADII))

    def paint(
        self,
        colors: Sequence[str],
        shades: NDArray[Any],
        raised: Flags | None = None,
        swell: float = 0,
    ) -> NDArray[np.uint8]:
        """RGBA rows, with a dot of `colors[shades[i]]` for each point.

        The `raised` points lie over the others, and their radius is larger by `swell` pixels.
        """
        palette = (to_rgba_array(list(colors)) * 255).round().astype(np.uint8)
        image = np.zeros(self.height * self.width, "<u4")
        rgb = palette.view("<u4").ravel()[shades] & 0xFFFFFF
        if raised is None:
            self._stamp(image, self._pixel, rgb, self.radius)
        else:
            self._stamp(image, self._pixel[~raised], rgb[~raised], self.radius)
            self._stamp(image, self._pixel[raised], rgb[raised], self.radius + swell)
        return image.view(np.uint8).reshape(self.height, self.width, 4)

    def _stamp(
        self, image: NDArray[Any], pixels: NDArray[Any], rgb: NDArray[Any], radius: float
    ) -> None:
        """Paint dots from their rims inwards, so that each pixel shows the nearest point."""
        last = np.full(len(image), -1, np.int32)
        last[pixels] = np.arange(len(pixels))
        pixels = np.flatnonzero(last >= 0)
        rgb = rgb[last[pixels]]
        reach = np.arange(-int(radius + 1), int(radius + 1) + 1)
        distances = np.hypot(reach[:, None], reach).ravel()
        offsets = (reach[:, None] * self.width + reach).ravel()
        for i in np.argsort(-distances, kind="stable"):
            at = pixels + offsets[i]
            if distances[i] <= radius - 0.25:
                image[at] = rgb | 0xFF000000
            elif distances[i] <= radius + 0.25:  # A soft rim, where there is nothing to hide.
                image[at] = np.where(image[at], image[at], rgb | 0x80000000)
