"""Arrays in, arrays out. A folder is imported when it is first used, as `compute.kmeans`."""

from typing import TYPE_CHECKING

from kmeans_pg import lazy

if TYPE_CHECKING:
    from kmeans_pg.compute import (
        constraints,
        dbscan,
        density,
        kmeans,
        neighbours,
        scores,
        selection,
        shapes,
        zones,
    )
else:
    __getattr__ = lazy.submodules(__name__)
