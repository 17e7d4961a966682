"""A graph as a list of pairs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.records import Ints

Pairs = NDArray[np.integer[Any]]  # (m, 2)


def pair_keys(pairs: Pairs) -> NDArray[np.int64]:
    """One number for each pair, whichever way round it is."""
    a, b = pairs.T.astype(np.int64)
    return np.minimum(a, b) << 32 | np.maximum(a, b)


def distinct(pairs: Pairs) -> Pairs:
    """Each pair of two different nodes once, in order."""
    keys = np.sort(pair_keys(pairs[pairs[:, 0] != pairs[:, 1]]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.column_stack([keys >> 32, keys & 2**32 - 1]).astype(np.int32)


def components(pairs: Pairs, n: int) -> Ints:
    """The connected component of each of n nodes, numbered from 0."""
    from scipy.sparse import csgraph, csr_array

    matrix = csr_array((np.ones(len(pairs)), tuple(pairs.T.astype(np.int32))), (n, n))
    return csgraph.connected_components(matrix, directed=False)[1]
