"""Where a curve bends."""

import numpy as np

from kmeans_pg.records import Floats


def knee_of(x: Floats, y: Floats) -> int:
    """The index at which a curve sags farthest below the chord between its ends.

    That is the last index if it sags nowhere. Satopää et al. (2011), doi:10.1109/ICDCSW.2011.20.
    """
    sag = np.interp(x, x[[0, -1]], y[[0, -1]]) - y
    return int(sag.argmax()) if sag.max() > 0 else len(x) - 1
