"""HDBSCAN, by the optional `hdbscan` library. Campello, Moulavi and Sander (2013)."""

from typing import Any

import numpy as np

from kmeans_pg.compute.index import Index
from kmeans_pg.errors import OptionError
from kmeans_pg.records import NOISE, Floats, Ints


def library() -> Any:
    try:
        from hdbscan import HDBSCAN
    except ImportError:
        raise OptionError(
            "HDBSCAN needs the hdbscan library, which is not installed.",
            'Install it with: pip install "kmeans-pg[hdbscan]"',
        ) from None
    return HDBSCAN


def fit(points: Floats, smallest: int) -> Ints:
    """Labels for coordinates (n, d): NOISE, or from 0. Row order does not change them.

    The `smallest` cluster has 2 rows or more. That number also sets the scale of density, and as
    in DBSCAN it counts the point itself.
    """
    labels = np.full(len(points), NOISE, np.int32)
    if len(points) > smallest:
        # The library breaks ties by position, so it gets the rows in an order of their own.
        places = Index(points).unique
        copies = np.diff(places.starts)
        model = library()(
            min_cluster_size=smallest,
            min_samples=smallest - 1,
            approx_min_span_tree=False,
            core_dist_n_jobs=1,
        )
        found = model.fit_predict(places.points.repeat(copies, axis=0))
        # A tie can also part the copies of one place, which must share a label.
        of_unique = np.maximum.reduceat(found, places.starts[:-1])
        kept = of_unique != NOISE
        of_unique[kept] = np.unique(of_unique[kept], return_inverse=True)[1]
        labels[places.rows] = of_unique.repeat(copies)
    return labels
