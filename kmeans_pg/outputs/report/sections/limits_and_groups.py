"""The limits on the clusters, and the groups of --by."""

import numpy as np

from kmeans_pg.outputs import glossary, text
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.parts import Row, Section, Table
from kmeans_pg.words import count, printable

MOST_ROWS = 60


def limits(found: ReportData) -> Section | None:
    version, results = found.version, found.results.values()
    limited = [result for result in results if glossary.limits(version, result.metrics)]
    if not limited:
        return None
    said = [
        "To meet the limits, a point may belong to a centroid that is not its nearest."
        + " A centroid moves from its points' mean if the radius requires it."
        * bool(version.spec["max_radius"])
        + " The other algorithms ran without limits." * (len(results) > len(limited))
    ]
    summary = [glossary.each_has(version, r.algorithm, r.metrics) for r in limited]
    return Section("Limits", said, tables=[_limits(found, r) for r in limited], summary=summary)


def _limits(found: ReportData, result: ResultData) -> Table:
    version = found.version
    sizes, weights, radii = map(result.column, ("size", "weight", "radius"))
    measures = {
        "min_size": ("Fewest points", sizes, sizes.min(), glossary.number),
        "max_size": ("Most points", sizes, sizes.max(), glossary.number),
        "min_weight": ("Least weight", weights, weights.min(), glossary.number),
        "max_weight": ("Most weight", weights, weights.max(), glossary.number),
        "max_radius": ("Largest radius", radii, radii.max(), glossary.length),
    }
    rows = []
    for name, (title, values, extreme, write) in measures.items():
        if limit := result.metrics.get(name):
            close = f"{(abs(values - limit) <= limit / 100).sum():,} of {len(values):,}"
            rows.append(Row(title, [write(limit, version), write(extreme, version), close]))
    if (balance := result.metrics.get("balance")) is not None:
        rows.append(_balance(found, result, balance))
    return Table(["", "Limit", "Found", "Clusters within 1% of it"], rows, result.title)


def _balance(found: ReportData, result: ResultData, balance: float) -> Row:
    totals = result.column(glossary.balanced_column(found.version))
    groups = np.unique([c["group_name"] or "" for c in result.clusters], return_inverse=True)[1]
    apart = np.abs(totals / (np.bincount(groups, totals) / np.bincount(groups))[groups] - 1)
    close = f"{(apart >= balance - 0.01).sum():,} of {len(apart):,}"
    return Row("Farthest from the mean", [f"{balance:.1%}", f"{apart.max():.1%}", close])


def groups(found: ReportData) -> Section | None:
    if not found.groups:
        return None
    head, rows = text.group_table(found.version, found.groups, MOST_ROWS)
    m, by = len(found.groups), printable(head[0], 40)
    which = f"The {MOST_ROWS} largest of {m:,}" if m > MOST_ROWS else "The largest come first"
    return Section(
        "The groups",
        [f"{which}. Each is scored on its own here, and in kmeans.group_metrics."],
        tables=[Table([by, *head[1:]], [Row(printable(name, 40), cells) for name, *cells in rows])],
        summary=[f"Each value of “{by}” was clustered apart: {count(m, 'group')}."],
    )
