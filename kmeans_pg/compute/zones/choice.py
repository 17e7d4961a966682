"""`--choose auto` for contiguous zones of attributes."""

import numpy as np

from kmeans_pg.compute.kmeans import Dataset
from kmeans_pg.compute.selection import HIGHEST_K, NATURAL, AutomaticChoice
from kmeans_pg.compute.selection.natural_k import AHEAD
from kmeans_pg.compute.zones.graph import MASS, Graph
from kmeans_pg.compute.zones.merging import merge
from kmeans_pg.records import Floats

# A k needs no support from k-means if it has this evidence, and explains this much of the
# variation. That is more than any two halves of a normal distribution do.
STRONG, EXPLAINED = 2 * NATURAL, 2 / 3


class ZoneChoice(AutomaticChoice):
    """A k is natural only if the last zone gains much, as Ward's merging of neighbours shows.

    Two kinds of area on a chequerboard of four fields are two clusters, but four zones.
    """

    def __init__(self, dataset: Dataset, seed: int, graph: Graph) -> None:
        super().__init__(dataset, seed)
        left = _unexplained(graph)
        ratios = _ratios(left, graph.means.shape[1])
        natural = {k: r for k, r in ratios.items() if r >= STRONG and left[k - 1] <= 1 - EXPLAINED}
        natural |= {k: r for k, r in self.natural.items() if ratios.get(k, 0) >= NATURAL}
        self.natural = dict(sorted(natural.items(), key=lambda item: -ratios[item[0]]))


def _unexplained(graph: Graph) -> Floats:
    """The share of the variation that is left within 1, 2, 3 and more zones."""

    def between(graph: Graph) -> float:
        return float((graph.loads[:, MASS] * np.square(graph.means).sum(axis=1)).sum())

    total, top, shares = between(graph), min(HIGHEST_K, graph.n // 3) + AHEAD, []
    for k in range(top if total and top <= graph.n else 0, 0, -1):
        graph = merge(graph, k)[0]
        shares.append(max(1 - between(graph) / total, 1e-9))
    return np.array(shares[::-1])


def _ratios(left: Floats, width: int) -> dict[int, float]:
    """Each k's gain over the largest of the next ones. See `natural_k`."""
    gains = -np.diff(np.log(left)) / np.diff(np.log(np.arange(1, len(left) + 1)))
    return {
        k: float(gains[k - 2] / max(*gains[k - 1 : k - 1 + AHEAD], 0.25 / width))
        for k in range(2, len(left) - AHEAD + 1)
    }
