"""Versions and comparisons as plain text."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from kmeans_pg import algorithms
from kmeans_pg.algorithms import title_of
from kmeans_pg.outputs import glossary, profiles
from kmeans_pg.outputs.glossary import Groups, Metrics, degrees
from kmeans_pg.records import Header
from kmeans_pg.words import count, group_title, printable

MOST_GROUPS = 20
MOST_CLUSTERS = 12
MOST_TOTALS = 60
WIDTH = 88

Names = dict[str, dict[int, str]]  # Of the clusters in "from_cluster", and in "to_cluster".


def table(head: Sequence[str], rows: Iterable[Sequence[Any]], align: str = "") -> str:
    """Columns lined up. `align` has < or > for each; those that it leaves out go to the right."""
    cells = [[_cell(value) for value in row] for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = align.ljust(len(head), ">")
    lines = ("  ".join(map("{:{}{}}".format, row, sides, widths)) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def most_clusters(version: Header) -> int:
    """How many clusters are listed. Under a limit on totals, those are what was asked for."""
    return MOST_TOTALS if version.limits_totals else MOST_CLUSTERS


def subject(version: Header) -> str:
    """Which rows a version clustered."""
    where = version.spec["where"]
    return version.spec["source"] + (f" where {where}" if where else "")


def version(
    header: Header,
    metrics: Metrics,
    agreement: list[dict[str, Any]],
    groups: Groups,
    clusters: list[dict[str, Any]],
    described: list[dict[str, Any]],
) -> str:
    """A version: its verdict, its largest clusters, and its algorithms side by side."""
    marks = _marks(header)
    title = f"{header.ref} ({', '.join(marks)})" if marks else header.ref
    skipped = f", {header.n_skipped:,} skipped" if header.n_skipped else ""
    features = f" with {', '.join(header.spec['features'])}" if header.spec["features"] else ""
    by = f"; by {header.spec['by']}" if header.spec["by"] else ""
    parts = [
        printable(
            f"{title}: {glossary.rows(header)} of {subject(header)}{skipped}; "
            f"{header.spec['space']}{features}{by}"
        )
    ]
    for algorithm, values in metrics.items():
        if glossary.limits(header, values):
            parts[0] += "\n" + glossary.each_has(header, algorithm, values)
    if header.verdict:
        parts.append(_wrapped(header.verdict))
    if groups:
        head, shown = group_table(header, groups, MOST_GROUPS)
        more = f"\n... and {len(groups) - len(shown):,} smaller groups; --json shows them."
        parts.append(table(head, shown, "<") + more * (len(groups) > len(shown)))
    elif clusters:
        left_out = int(metrics[header.featured]["n_clusters"] or 0) - len(clusters)
        more = f"\n... and {left_out:,} smaller clusters; see kmeans.clusters." * (left_out > 0)
        caption = printable(f"The clusters of {title_of(header.featured)}:")
        head, shown = cluster_table(header, clusters, metrics[header.featured])
        parts.append(f"{caption}\n{table(head, shown, '<<' if 'Name' in head else '<')}{more}")
    if clusters and described and not groups:
        entries = profiles.entries(
            header, described, [cluster["cluster_id"] for cluster in clusters]
        )
        sentences = (_wrapped(profiles.sentence(cluster, entries), "  ") for cluster in clusters)
        parts.append("\n".join(["Compared with all rows:", *sentences]))
    metrics, terms = glossary.with_group_scores(metrics, groups), glossary.terms_of(header)
    rows = [(t.title, *cells) for t, cells in glossary.side_by_side(header, metrics, terms)]
    if drift := glossary.side_by_side(header, metrics, glossary.DRIFT_TERMS):
        blank = [""] * len(metrics)
        rows += [("", *blank), (f"Since version {header.previous}", *blank)]
        rows += [(f"  {term.title}", *cells) for term, cells in drift]
    parts.append(table(["", *metrics], rows, "<"))
    if groups:
        parts.append(glossary.ACROSS_GROUPS)
    if agreement:
        lines = (f"{p['algorithm']} and {p['other_algorithm']}: {_agreement(p)}" for p in agreement)
        parts.append("\n".join(map(printable, lines)))
    return "\n\n".join(parts)


def _marks(header: Header) -> list[str]:
    return ["current"] * header.is_current + ["held"] * header.held + ["pinned"] * header.pinned


def other_names(header: Header, names: dict[str, dict[int, str]]) -> list[str]:
    """A paragraph for each algorithm that has named clusters, and whose clusters are not listed."""
    listed = None if header.spec["by"] else header.featured
    return [
        _wrapped(
            f"Named in {title_of(algorithm)}: {'; '.join(f'{i} {n}' for i, n in own.items())}.",
            "  ",
        )
        for algorithm in header.algorithms
        if algorithm != listed and (own := names.get(algorithm))
    ]


def _wrapped(sentences: str, indent: str = "") -> str:
    """A command, which stands in backquotes, is never broken."""
    whole = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), printable(sentences))
    lines = textwrap.fill(
        whole, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("\0", " ")


def cluster_table(
    header: Header, clusters: list[dict[str, Any]], metrics: dict[str, float | None]
) -> tuple[list[str], list[list[str]]]:
    """The head and the rows of a table of one or more clusters of the result with these metrics."""
    spec, has_names = header.spec, any(cluster["name"] for cluster in clusters)
    locates = header.frame["locates"]

    def describe(cluster: dict[str, Any]) -> list[tuple[str, str]]:
        x, y = cluster["x"], cluster["y"]
        cells = [("Cluster", str(cluster["cluster_id"]))]
        cells += [("Name", printable(cluster["name"] or "", 40))] * has_names
        cells.append((glossary.worded("{Point}s", header), f"{cluster['size']:,}"))
        if spec["weight"]:
            cells.append(("Weight", glossary.number(cluster["weight"])))
        if (mean := metrics.get("balance_mean")) and not spec["by"]:
            total = cluster[glossary.balanced_column(header)]
            cells.append(("From the mean", f"{total / mean - 1:+z.1%}"))
        if locates and header.frame["geodesic"]:
            cells += [("Latitude", degrees(y, "NS", 4)), ("Longitude", degrees(x, "EW", 4))]
        elif locates:
            cells += [("x", f"{x:,.7g}"), ("y", f"{y:,.7g}")]
        cells += zip(spec["features"], map(glossary.number, cluster["features"] or []), strict=True)
        cells += [("Radius", glossary.length(cluster["radius"], header))] * locates
        if spec["time"]:
            cells.append(("First", f"{cluster['first_time']:%Y-%m-%d %H:%M}"))
            cells.append(("Last", f"{cluster['last_time']:%Y-%m-%d %H:%M}"))
        return cells + [(title, glossary.score(cluster[name])) for name, title in scores.items()]

    scores = {"silhouette": glossary.terms_of(header)["silhouette"].title} | {
        name: name.capitalize()
        for name in ("persistence", "jaccard")
        if any(cluster[name] is not None for cluster in clusters)
    }
    rows = list(map(describe, clusters))
    return [title for title, _ in rows[0]], [[cell for _, cell in row] for row in rows]


def group_table(header: Header, groups: Groups, most: int) -> tuple[list[str], list[list[str]]]:
    """The head and the rows of a table of the largest groups."""
    main = header.main_algorithm
    names = sorted(groups, key=lambda name: -(groups[name][main]["n_points"] or 0))[:most]
    columns = [(main, "n_points", glossary.worded("{Point}s", header))] + [
        (algorithm, metric, title.format(algorithm))
        for algorithm in header.algorithms
        for metric, title in (
            ("n_clusters", "{} clusters"),
            ("silhouette", "Silhouette"),
            ("eps", "eps"),
        )
        if metric in groups[names[0]][algorithm]
    ]

    def cell(name: str, algorithm: str, metric: str) -> str:
        value, term = groups[name][algorithm][metric], glossary.TERMS.get(metric)
        return "-" if value is None else (term.write if term else glossary.number)(value, header)

    rows = [[group_title(name), *(cell(name, a, m) for a, m, _ in columns)] for name in names]
    return [header.spec["by"], *(title for *_, title in columns)], rows


def versions(headers: Sequence[Header]) -> str:
    def value(header: Header, option: str) -> Any:
        is_used = set(algorithms.users_of(option)) & set(header.algorithms)
        return (header.spec[option] or "by group") if is_used else None

    rows = [
        (
            h.ref,
            " ".join(_marks(h)),
            h.created_at,
            h.n_points,
            value(h, "k"),
            value(h, "eps"),
            subject(h),
        )
        for h in headers
    ]
    size = "Shapes" if headers and all(h.has_shapes for h in headers) else "Points"
    return table(["Version", "", "Made", size, "k", "eps", "Rows"], rows, "<<<>>><")


def comparison(header: Header, found: dict[str, Any], names: Names, most: int) -> str:
    first, second = found["from"], found["to"]
    if not found["n_points"]:
        return f"{first} and {second} have no source id in common."
    cells = sorted(found["cross_table"], key=lambda cell: -cell["n_points"])
    rows = [
        (*(_id(cell, side, names) for side in names), cell["n_points"]) for cell in cells[:most]
    ]
    shared = count(found["n_points"], glossary.noun(header))
    head = [first, second, glossary.worded("{Point}s", header)]
    return "\n\n".join(
        [
            f"{first} and {second} share {shared}: {_agreement(found)}",
            table(head, rows) + _more(len(cells), most),
        ]
    )


def difference(second: Header, found: dict[str, Any], names: Names, most: int) -> str:
    def side(point: dict[str, Any], name: str, absent: str) -> str:
        return "" if point["change"] == absent else _id(point, name, names)

    parts = [
        f"From {found['from']} to {found['to']}: {found['added']:,} added, "
        f"{found['removed']:,} removed, {found['changed']:,} changed cluster."
    ]
    if points := found["points"]:
        rows = [
            (
                p["source_id"],
                p["change"],
                side(p, "from_cluster", "added"),
                side(p, "to_cluster", "removed"),
            )
            for p in points
        ]
        total = found["added"] + found["removed"] + found["changed"]
        head = [glossary.worded("{Point}", second), "Change", "From", "To"]
        parts.append(table(head, rows, "<<") + _more(total, most))
    if shifts := sorted(found["centroids"], key=lambda c: -(c["shift"] or 0)):
        moves = [
            (
                *(None if c[name] is None else _id(c, name, names) for name in names),
                c["from_size"],
                c["to_size"],
                c["shift"] and glossary.length(c["shift"], second),
            )
            for c in shifts[:most]
        ]
        head = ["Cluster", "Now", "Size", "Now", "Centroid moved"]
        parts.append(table(head, moves) + _more(len(shifts), most))
    return "\n\n".join(parts)


def k_candidates(header: Header, candidates: list[dict[str, Any]]) -> str:
    rows = [
        (
            c["k"],
            glossary.squares(c["wcss"], header),
            glossary.score(c["silhouette"]),
            glossary.score(c["gap"]) + (f" ± {glossary.score(c['gap_se'])}" if c["gap_se"] else ""),
            ", ".join(c["picked_by"]) + " (chosen)" * c["chosen"],
        )
        for c in candidates
    ]
    return table(["k", "WCSS", "Silhouette", "Gap", "Picked by"], rows, ">>>><")


def eps_candidates(header: Header, candidates: list[dict[str, Any]]) -> str:
    rows = [
        (
            glossary.radius(c["eps"], header),
            c["n_clusters"],
            *(glossary.share(c[name]) for name in ("noise_share", "largest_share")),
            c["score"],
            "chosen" * c["chosen"],
        )
        for c in candidates
    ]
    return table(["eps", "Clusters", "Noise", "Largest cluster", "Score", ""], rows, ">>>>><")


def _agreement(pair: dict[str, Any]) -> str:
    rand, information = (_cell(pair[name]) for name in ("adjusted_rand", "mutual_information"))
    return f"adjusted Rand index {rand}, normalised mutual information {information}"


def _id(row: dict[str, Any], side: str, names: Names) -> str:
    if (cluster := row[side]) is None:
        return "noise"
    return printable(f"{cluster} {names[side].get(cluster, '')}".rstrip(), 40)


def _more(total: int, shown: int) -> str:
    return (
        f"\n... and {total - shown:,} more; --limit or --json shows them." if total > shown else ""
    )


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
    return "" if value is None else printable(str(value))
