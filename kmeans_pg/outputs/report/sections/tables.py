"""The sections that are tables: metrics, clusters, and how the version was made."""

from datetime import UTC

from kmeans_pg.algorithms import title_of
from kmeans_pg.options import spell
from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.parts import Row, Section, Table
from kmeans_pg.outputs.text import cluster_table, subject
from kmeans_pg.records import Header
from kmeans_pg.words import count

MOST_ROWS = 20


def side_by_side(found: ReportData, terms: dict[str, glossary.Term]) -> Table:
    """These metrics for each algorithm, with how to read each."""
    rows = glossary.side_by_side(found.version, found.metrics, terms)
    return Table(
        ["", *map(title_of, found.results)],
        [Row(term.title, cells, term.reading) for term, cells in rows],
    )


def metrics(found: ReportData) -> Section:
    pairs = [
        Row(
            f"{title_of(pair['algorithm'])} and {title_of(pair['other_algorithm'])}",
            [glossary.score(pair[n]) for n in ("adjusted_rand", "mutual_information")],
            "1 means the same clusters, and 0 no more in common than chance." * (i == 0),
        )
        for i, pair in enumerate(found.agreement)
    ]
    spec = found.version.spec
    manhattan, weighted = spec["metric"] == "manhattan", bool(spec["weight"])
    agreement = Table(["", "Adjusted Rand", "Mutual information"], pairs, "How far they agree")
    return Section(
        "Metrics",
        [
            "The same code scores every algorithm. Silhouette, Calinski-Harabasz and "
            "Davies-Bouldin favour round clusters, which k-means makes, over long ones that follow "
            "a coast or a road. A dash marks what is undefined."
            + " The silhouette of k-means alone uses Manhattan distances." * manhattan
            + " Scores count each point by its weight." * weighted
            + f" {glossary.ACROSS_GROUPS}" * bool(found.groups)
        ],
        tables=[side_by_side(found, glossary.terms_of(found.version)), *[agreement] * bool(pairs)],
    )


def clusters(found: ReportData) -> list[Section]:
    return [_clusters(found.version, result) for result in found.listed]


def _clusters(version: Header, result: ResultData) -> Section:
    shown = sorted(result.foremost(MOST_ROWS), key=lambda cluster: -cluster["size"])
    head, cells = cluster_table(version, shown, result.metrics)
    rows = [
        Row(id_, rest, color=cluster["color"])
        for cluster, (id_, *rest) in zip(shown, cells, strict=True)
    ]
    m = len(result.clusters)
    which = f"The {MOST_ROWS} largest of {m:,}" if m > MOST_ROWS else "The largest come first"
    if shown != result.clusters[:MOST_ROWS]:
        which = f"The named and the largest, {MOST_ROWS} of {m:,}"
    return Section(
        f"Each cluster of {result.title}",
        [f"{which}. In the database, all are rows of kmeans.clusters."],
        tables=[Table(head, rows)],
    )


def provenance(found: ReportData) -> Section:
    version = found.version
    skipped = f"{count(version.n_skipped, 'row')} could not be used" if version.n_skipped else ""
    facts = {
        "Version": f"{version.ref}, made {version.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
        "Rows": subject(version),
        "Skipped": skipped and f"{skipped}; kmeans.skipped gives the reasons.",
        "Options": spell(
            {n: value for n, value in version.spec.items() if value not in (None, [])}
        ),
        "Notes": " ".join(version.notes),
        "Software": ", ".join(f"{name} {release}" for name, release in version.software.items()),
    }
    rows = [Row(name, [value]) for name, value in facts.items() if value]
    summary = [f"{skipped}, and no figure counts them."] if skipped else []
    return Section("How this was made", tables=[Table([], rows)], summary=summary)
