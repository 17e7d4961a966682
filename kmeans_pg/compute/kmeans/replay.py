"""Showing a search's first Lloyd iterations, which its history holds as one step."""

from dataclasses import replace

import numpy as np

from kmeans_pg.compute.index.tree import ERROR
from kmeans_pg.compute.kmeans.cluster_sums import ROWS
from kmeans_pg.compute.kmeans.dataset import Dataset
from kmeans_pg.compute.kmeans.local_search import first_iterations
from kmeans_pg.compute.kmeans.nearest_centroid import nearest_assigner
from kmeans_pg.compute.kmeans.result import Fit, History, room_for_steps

MOST_STEPS = 100
MOST_NUMBERS = 20_000_000  # Each step is measured on all points. This limits what that reads.
FEWEST_STEPS = 4


def with_first_iterations(dataset: Dataset, fit: Fit) -> Fit:
    """The same fit, with those iterations repeated and added to its history.

    They do most of the moving. A search does not record them, as it drops most of its starts.
    """
    history, k = fit.history, len(fit.centroids)
    room = min(MOST_STEPS, room_for_steps(k) - len(history))
    if history.steps[:2] != ("start", "lloyd") or room < 1 or k > dataset.n_unique:
        return fit
    steps = first_iterations(dataset, history.centroids[0], room)
    if len(steps) < 2 or not np.array_equal(steps[-1], history.centroids[1]):
        return fit  # It came from elsewhere, such as a warm start.
    steps = steps[:-1][: max(FEWEST_STEPS, MOST_NUMBERS // dataset.tree.points.size)]
    weighted, *others = (
        np.array([assigner.assign(step).sums for step in steps])
        for part in filter(None, (dataset, dataset.zero_weight))
        for assigner in [nearest_assigner(part, k, "euclidean")]
    )
    wcss, sizes = weighted[..., ERROR], sum((o[..., ROWS] for o in others), weighted[..., ROWS])
    # Momentum may overshoot, and the coreset is not quite the data. Keep the steps that gain.
    totals = np.r_[history.wcss[0].sum(), wcss.sum(axis=1)]
    gains = (totals[1:] < np.minimum.accumulate(totals)[:-1]) & (totals[1:] > history.wcss[1].sum())
    longer = History(
        ("start", *["lloyd"] * int(gains.sum()), *history.steps[1:]),
        np.insert(history.centroids, 1, steps[gains], axis=0),
        np.insert(history.sizes, 1, sizes[gains], axis=0),
        np.insert(history.wcss, 1, wcss[gains], axis=0),
    )
    return replace(fit, history=longer)
