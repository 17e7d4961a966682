"""A coreset: a few thousand weighted points that approximate a large dataset."""

import numpy as np

from kmeans_pg.compute.index import Index
from kmeans_pg.compute.index.tree import END, ERROR, SKIP, START, SUM, WEIGHT, Tree


def coreset(tree: Tree, size: int) -> Tree:
    """Open the nodes of largest error until there are about `size` pieces, each at its mean.

    For centroids that split no piece, the coreset's WCSS is the dataset's minus a constant.
    """
    if len(tree.points) <= size:
        return tree
    links, moments = tree.links.astype(np.intp), tree.moments
    counts = links[:, END] - links[:, START]
    leaf = links[:, SKIP] == np.arange(1, len(links) + 1)
    # No child has more error than its parent, so all above a threshold form the top of the tree.
    ranks = -moments[:, ERROR]
    largest = np.argpartition(ranks, min(size, len(ranks)) - 1)[:size]
    largest = largest[np.argsort(ranks[largest])]
    pieces = np.cumsum(np.where(leaf, counts - 1, 1)[largest])
    last = largest[np.searchsorted(pieces[:-1], size)]
    opened = moments[:, ERROR] >= moments[last, ERROR]

    forks = np.flatnonzero(opened & ~leaf)
    children = np.concatenate([forks + 1, links[forks + 1, SKIP]])
    whole = moments[children[~opened[children]]]
    loose = np.repeat(opened[leaf], counts[leaf])
    points = np.concatenate([whole[:, SUM:] / whole[:, [WEIGHT]], tree.points[loose]])
    return Index(points, np.concatenate([whole[:, WEIGHT], tree.weights[loose]])).tree
