"""Is the verdict right? On sets with known clusters, on points with none, and what it costs.

Usage: verdicts.py [labelled] [generated] [chance] [cost]
"""

import sys
import time

import generated_sets
import numpy as np
import pandas as pd
from harness import clumped, data, header, row, stations
from sklearn.metrics import adjusted_rand_score

from kmeans_pg import pipeline
from kmeans_pg.pipeline import validity
from kmeans_pg.pipeline.previous import Previous
from kmeans_pg.records import Snapshot
from kmeans_pg.spec import Spec

ALL = "kmeans", "dbscan", "hdbscan"


def run(points, srid=0, columns=None, **options):
    rows = Snapshot(np.arange(len(points)).astype("S"), points, srid, columns=columns or {})
    inputs = pipeline.prepare(rows, Spec.parse(options).in_space_of(srid), 1.0 if srid else None)
    fits = pipeline.fit(inputs, Previous())
    return inputs, fits, pipeline.score(inputs, fits, Previous())


def _accuracy(sets):
    """The adjusted Rand index of each algorithm, and of the recommended one. None scores 0."""
    header("Set", *ALL, "Best", "Recommended", "Which")
    table = []
    for name, points, truth in sets:
        inputs, fits, results = run(points, algorithms=ALL)
        truth = truth[inputs.rows.ids.astype(int)]
        scores = {one: adjusted_rand_score(truth, fit.whole.labels) for one, fit in fits.items()}
        which = pipeline.judge(inputs, results).recommended
        table.append([*scores.values(), max(scores.values()), scores.get(which, 0.0)])
        row(name, *table[-1], which)
    row("Mean", *np.mean(table, axis=0).tolist(), "")


def labelled():
    tables = {path.name[:-7]: pd.read_csv(path) for path in sorted(data("labelled").iterdir())}
    _accuracy(
        (name, t[["x", "y"]].to_numpy(float), t["label"].to_numpy()) for name, t in tables.items()
    )


def generated():
    _accuracy(one for seed in range(100, 104) for one in generated_sets.clustered(seed))


def chance():
    sizes = {100: 40, 300: 20, 1000: 15, 3000: 10, 10_000: 4, 100_000: 2}
    header("Recommended, with no clusters", *(f"{n:,} points" for n in sizes))
    for kind in ("box", "box_on_the_globe", "state", "ring_road", "gaussian"):
        rng, make, srid = (
            np.random.default_rng(100),
            getattr(generated_sets, kind),
            4326 * ("globe" in kind),
        )

        def is_wrong(n, rng=rng, make=make, srid=srid):
            inputs, _, results = run(make(rng, n), srid, algorithms=ALL)
            return pipeline.judge(inputs, results).recommended is not None

        row(kind, *(f"{sum(is_wrong(n) for _ in range(c))} of {c}" for n, c in sizes.items()))


def cost():
    """In a warm process, with k and eps given."""
    header("Rows", "CPU seconds to fit and score", "Of those, to measure validity and judge")
    groups = {"g": (np.arange(60_000) % 2000).astype("S")}
    cases = {
        "Texas": (stations("TX"), 4326, None, {"k": 10, "eps": "15km"}),
        "The world": (stations(), 4326, None, {"k": 20, "eps": "50km"}),
        "A million": (clumped(10**6), 0, None, {"k": 20, "eps": 0.001}),
        "2,000 groups of 30": (clumped(60_000), 0, groups, {"k": 3, "eps": 0.15, "by": "g"}),
    }
    for name, (points, srid, columns, options) in cases.items():
        run(points[:500], srid, k=3)
        began = time.process_time()
        inputs, fits, results = run(points, srid, columns, **options)
        scored = time.process_time()
        for fit in fits.values():
            for group, found in zip(inputs.groups, fit.parts, strict=True):
                validity.measure(fit.algorithm, group, found, len(group.rows) / len(points))
        pipeline.judge(inputs, results)
        row(name, scored - began, time.process_time() - scored)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("labelled", "generated", "chance", "cost"):
        globals()[part]()
