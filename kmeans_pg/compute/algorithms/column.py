"""A labelling that the source already has, scored like any other. NULL is noise."""

import numpy as np

from kmeans_pg.compute.problem import Clustering, Problem


def cluster(problem: Problem, name: str) -> Clustering:
    values, labels = np.unique(problem.rows.columns[name], return_inverse=True)
    blank = int(values[0] == b"")  # It sorts first, so its rows become -1.
    return Clustering(
        (labels - blank).astype(np.int32), names=[value.decode() for value in values[blank:]]
    )
