"""`--choose auto` for contiguous zones."""

import numpy as np

from kmeans_pg.compute.kmeans import Dataset
from kmeans_pg.compute.selection import HIGHEST_K, NATURAL, AutomaticChoice
from kmeans_pg.compute.selection.natural_k import AHEAD
from kmeans_pg.compute.zones.graph import MASS, Graph
from kmeans_pg.compute.zones.merging import merge

ALONE = 2 * NATURAL  # The evidence that needs no support from k-means.


class ZoneChoice(AutomaticChoice):
    """A k is natural only if the last zone gains much, as Ward's merging of neighbours shows.

    Two kinds of area on a chequerboard of four fields are two clusters, but four zones.
    """

    def __init__(self, dataset: Dataset, seed: int, graph: Graph) -> None:
        super().__init__(dataset, seed)
        ratios = _ratios(graph)
        natural = {k: ratio for k, ratio in self.natural.items() if ratios.get(k, 0) >= NATURAL}
        natural |= {k: ratio for k, ratio in ratios.items() if ratio >= ALONE and k not in natural}
        self.natural = dict(sorted(natural.items(), key=lambda item: -ratios[item[0]]))


def _ratios(graph: Graph) -> dict[int, float]:
    """Each k's gain over the largest of the next ones. See `natural_k`."""

    def explained(graph: Graph) -> float:
        return float((graph.loads[:, MASS] * np.square(graph.means).sum(axis=1)).sum())

    total, top, wcss = explained(graph), min(HIGHEST_K, graph.n // 3) + AHEAD, []
    if not total or top > graph.n:
        return {}
    for k in range(top, 0, -1):
        graph = merge(graph, k)[0]
        wcss.append(max(total - explained(graph), 1e-9 * total))
    gains = -np.diff(np.log(wcss[::-1])) / np.diff(np.log(np.arange(1, top + 1)))
    least = 0.25 / graph.means.shape[1]
    return {
        k: float(gains[k - 2] / max(*gains[k - 1 : k - 1 + AHEAD], least))
        for k in range(2, top - AHEAD + 1)
    }
