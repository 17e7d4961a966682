"""How much a version differs from the one before it, as a whole."""

import numpy as np

from kmeans_pg.pipeline.edits import Edits
from kmeans_pg.pipeline.previous import Previous
from kmeans_pg.records import ABSENT, Changes, ClusterChanges, Header, Result


def measure(
    results: dict[str, Result], recommended: str | None, previous: Previous, before: Header
) -> Changes:
    n_rows = len(next(iter(results.values())).assignments.cluster_id)
    relabelled, clusters = np.zeros(n_rows, bool), {}
    moved, edited, least_move = previous.edits or Edits.none(n_rows)
    for name, result in results.items():
        drift = result.metrics.get("max_drift")
        ids, earlier = result.clusters.cluster_id, previous.results.get(name)
        survivors = len(np.intersect1d(ids, earlier.cluster_id)) if earlier else 0
        if earlier:
            stayed = earlier.assigned != ABSENT
            relabelled |= stayed & (earlier.assigned != result.assignments.cluster_id)
        clusters[name] = ClusterChanges(
            born=len(ids) - survivors,
            gone=len(earlier.cluster_id) - survivors if earlier else 0,
            max_drift=0.0 if drift and drift <= least_move else drift,
        )
    added, removed = (int(previous.drift[f"points_{way}"] or 0) for way in ("added", "removed"))
    return Changes(
        previous=before.number,
        added=added,
        removed=removed,
        moved=int(moved.sum()),
        edited=int(edited.sum()),
        changed=int(relabelled.sum()),
        share=(added + removed + int((moved | edited | relabelled).sum())) / before.n_points,
        clusters=clusters,
        recommended=recommended,
        recommended_before=before.recommended,
        verdict_changed=before.verdict is not None and recommended != before.recommended,
    )
