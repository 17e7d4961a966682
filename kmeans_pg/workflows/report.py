"""Reading a version for its report, and writing the report's files."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.outputs.files import suffix_of, writing
from kmeans_pg.outputs.glossary import Groups, with_group_scores
from kmeans_pg.outputs.report import Report
from kmeans_pg.outputs.report.data import MOST_PATHS, Paths, ReportData, ResultData
from kmeans_pg.paths import Place, path_of
from kmeans_pg.rainfall import region_store
from kmeans_pg.records import Header, Snapshot
from kmeans_pg.store import catalog, layers, reporting, stored, tables, units
from kmeans_pg.workflows import alternatives
from kmeans_pg.workflows.version import Version

FORMATS = ("png", "svg")


def compose(version: Version) -> Report:
    """Read all that the report shows. Its figures are drawn when they are asked for."""
    progress.step(f"Reading {version.ref}")
    tables, metrics = (version.candidates, version.agreement, version.groups), version.metrics
    with version.reading() as connection:
        siblings = {h.number: h for h in catalog.headers(connection, version.analysis)}
        data = assemble(
            version,
            stored.snapshot(connection, version, "weights", "features", "times", "shapes"),
            units.metres_per_unit(connection, *version.space),
            lambda name, group: _result(connection, version, name, metrics[name], group),
            *tables,
        )
        regions = region_store.read(connection, version)
        crs = None
        with suppress(DataError):  # Without it, the maps only lack their coasts.
            crs = None if version.frame["geodesic"] else layers.crs_of(connection, version.srid)
    previous = siblings.get(version.previous or 0)
    return Report(replace(data, previous=previous, regions=regions, crs=crs))


def assemble(
    version: Header,
    rows: Snapshot,
    metres_per_unit: float | None,
    result_of: Callable[[str, str], ResultData],
    candidates: list[dict[str, Any]],
    agreement: list[dict[str, Any]],
    groups: Groups,
) -> ReportData:
    """`result_of` gives an algorithm's result, with the curves of one group."""
    main = version.main_algorithm
    largest = max(groups, key=lambda name: groups[name][main]["n_points"] or 0, default="")
    results = {name: result_of(name, largest) for name in version.algorithms}
    metrics = with_group_scores({name: result.metrics for name, result in results.items()}, groups)
    wanted = alternatives.choose(version, results, candidates)
    return ReportData(
        version=version,
        previous=None,
        locations=rows.locations,
        shapes=rows.shapes,
        times=rows.times,
        features=rows.features,
        results={name: replace(result, metrics=metrics[name]) for name, result in results.items()},
        alternatives=alternatives.fit(version, rows, metres_per_unit, results, wanted)
        if wanted
        else [],
        largest_group=largest,
        candidates=[c for c in candidates if c["group_name"] == largest],
        agreement=agreement,
        groups=groups,
        regions=[],
        crs=None,
    )


def write(
    version: Version, path: Place, figures: Place | None, format: str, overwrite: bool
) -> list[Path]:
    """Write the page, and the figures into a folder. If one file fails, none is written."""
    if format not in FORMATS:
        raise OptionError(f'A figure cannot be saved as "{format}".', "Choose png or svg.")
    suffix_of(path, (".html", ".htm"))
    figures = None if figures is None else path_of(figures)
    if figures is not None and figures.exists() and not figures.is_dir():
        raise DataError(f"{figures} is not a folder.", "Name a folder for the figures.")
    with ExitStack() as files:
        page = files.enter_context(writing(path, overwrite))
        report, charts = compose(version), {}
        if figures is not None:
            figures.mkdir(parents=True, exist_ok=True)
            charts = {figures / f"{name}.{format}": c for name, c in report.figures.items()}
        drafts = [files.enter_context(writing(target, overwrite)) for target in charts]
        page.write_text(report.html, "utf-8")
        for draft, chart in zip(drafts, charts.values(), strict=True):
            draft.write_bytes(chart.image(format))
    return [path_of(path), *charts]


def _result(
    connection: Connection,
    version: Version,
    algorithm: str,
    metrics: dict[str, float | None],
    group: str,
) -> ResultData:
    per_point: dict[str, Any] = {
        name: stored.assigned(connection, version, algorithm, name) for name in ResultData.PER_POINT
    }
    history = reporting.history(connection, version, algorithm, MOST_PATHS)
    own = {"algorithm": algorithm, "group_name": group}
    return ResultData(
        algorithm=algorithm,
        capabilities=version.capabilities[algorithm],
        metrics=metrics,
        clusters=reporting.clusters(connection, version, algorithm),
        paths=Paths(*history) if history else None,
        k_distances=stored.rows(connection, version, tables.k_distances, **own),
        eps_candidates=stored.rows(connection, version, tables.eps_candidates, **own),
        profiles=reporting.profiles(connection, version, algorithm),
        **per_point,
    )
