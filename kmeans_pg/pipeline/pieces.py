"""The metric `n_pieces`: how many connected pieces the clusters of polygons form."""

import shapely

from kmeans_pg import compute
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.pipeline.validity import Metrics
from kmeans_pg.records import Ints


def measure(group: Inputs, labels: Ints) -> Metrics:
    """Nothing if there are no polygons, and None if too many overlap to tell."""
    if group.rows.shapes is None or shapely.get_dimensions(group.rows.shapes).max() < 2:
        return {}
    try:
        return {"n_pieces": group.neighbours.n_pieces(labels)}
    except compute.neighbours.TooManyNeighboursError:
        return {"n_pieces": None}


def join(parts: list[Metrics]) -> Metrics:
    """Of all groups."""
    counts = [part["n_pieces"] for part in parts if "n_pieces" in part]
    return {"n_pieces": None if None in counts else sum(filter(None, counts))} if counts else {}
