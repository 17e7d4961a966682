"""The inner loop of the scores that compare every pair of points."""

from kmeans_pg.compute.runtime.compiling import inline
from kmeans_pg.records import Floats


@inline
def squares_from(point: Floats, columns: Floats, first: int, last: int, squares: Floats) -> None:
    """Put the squared distances to columns[:, first:last] at the start of `squares`."""
    for j in range(last - first):
        squares[j] = 0.0
    for axis in range(len(columns)):
        column, at = columns[axis, first:last], point[axis]
        for j in range(last - first):
            squares[j] += (column[j] - at) ** 2
