"""What to tell a user whose geometries have heights."""

import numpy as np

from kmeans_pg.compute.frame import Frame
from kmeans_pg.records import Snapshot
from kmeans_pg.spec import Spec


def advice(rows: Snapshot, spec: Spec) -> str | None:
    """How to cluster by Z as well, if it varies."""
    if rows.height is None:
        return None
    variance, query, column = rows.height
    options = f"--id {spec.id} --features {','.join([*spec.features, column])}"
    spread = Frame(spec.space == "geodesic").embed(rows.locations).var(axis=0).sum()
    share = spread / (spread + variance)
    if not spec.features and 0 < share < 1:
        decimals = 2 - int(np.floor(np.log10(min(share, 1 - share))))
        options += (
            f" --location-share {share:.{decimals}f} "
            "(this share counts height like distance; a lower one counts it more)"
        )
    return (
        f"The geometries have Z values, which are ignored. To use them, make a view of "
        f"`{query}`, and run --from it with {options}."
    )
