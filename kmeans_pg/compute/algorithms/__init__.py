"""The algorithms that a spec can name. Each turns a Problem into a Clustering."""

from kmeans_pg.compute.algorithms import column, dbscan, hdbscan, kmeans
from kmeans_pg.compute.problem import Clustering, Problem

ALGORITHMS = {
    "kmeans": kmeans.cluster,
    "dbscan": dbscan.cluster,
    "hdbscan": hdbscan.cluster,
    "column": column.cluster,
}


def cluster(algorithm: str, problem: Problem) -> Clustering:
    """Run "kmeans", or with an argument "column:state"."""
    if algorithm == "kmeans" and problem.spec.limits:
        from kmeans_pg.compute.algorithms import limited  # Other runs never load its kernels.

        return limited.cluster(problem)
    name, *argument = algorithm.split(":", 1)
    return ALGORITHMS[name](problem, *argument)  # type: ignore[operator]
