"""Clustering a GeoDataFrame with no database, by the same steps as a run."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from kmeans_pg import messages, pipeline, progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.input_limits import MAX_POINTS
from kmeans_pg.outputs import profiles, text
from kmeans_pg.outputs.glossary import Groups, Metrics
from kmeans_pg.pipeline import Inputs, geodataframe
from kmeans_pg.pipeline.previous import Previous
from kmeans_pg.pipeline.rows import positions
from kmeans_pg.records import Header, Result
from kmeans_pg.spec import Spec, normalise

if TYPE_CHECKING:
    from kmeans_pg.outputs.report import Report

Rows = list[dict[str, Any]]

_CURVES = "k_distances", "eps_candidates"
_SKIPPED = messages.SKIPPED._replace(template="Skipped {rows}: {reason}. Their labels are <NA>.")
_FOR_TABLES = {
    "source": "The frame is the source.",
    "where": 'Filter the frame instead, such as with frame.query("...").',
}


def cluster(frame: GeoDataFrame, **options: Any) -> "FrameClustering":
    """Cluster a GeoDataFrame. The options are those of `Database.run`, but for source and where."""
    if not isinstance(frame, GeoDataFrame):
        raise DataError(
            f"cluster takes a GeoDataFrame, not this {type(frame).__name__}.",
            "Make one with geopandas.read_file, or with geopandas.points_from_xy and a crs.",
        )
    if not 0 < len(frame) <= MAX_POINTS:
        raise DataError(f"The frame has {len(frame):,} rows. It may have 1 to {MAX_POINTS:,}.")
    given = {name: value for name, value in normalise(options).items() if value is not None}
    for name in _FOR_TABLES.keys() & given:
        raise OptionError(f"cluster takes no {name}.", _FOR_TABLES[name])
    spec = Spec.parse(given | {"source": "the frame"})
    with progress.recording() as notes:
        rows, ids, metres_per_unit = geodataframe.read(frame, spec)
        messages.report([*spec.unused(given), *spec.assumed_space(rows.srid)])
        inputs = pipeline.prepare(rows, spec.in_space_of(rows.srid), metres_per_unit)
        messages.report(
            _SKIPPED(**found.facts) if found.message is messages.SKIPPED else found
            for found in inputs.findings
        )
        fits = pipeline.fit(inputs, Previous())
        messages.report(finding for fit in fits.values() for finding in fit.whole.findings)
        results = pipeline.score(inputs, fits, Previous())
    crs = frame[spec.geometry].crs if spec.geometry in frame else frame.crs
    where = positions(ids, inputs.rows.ids)
    labels = {
        name: pd.arrays.IntegerArray(result.assignments.cluster_id[where], mask=where < 0)
        for name, result in results.items()
    }
    return FrameClustering(
        **pipeline.describe(inputs, fits, results),
        previous=None,
        parent=None,
        analysis="frame",
        number=1,
        snapshot=1,
        created_at=datetime.now(UTC),
        is_current=True,
        pinned=False,
        held=False,
        n_points=len(inputs.rows),
        n_skipped=len(frame) - len(inputs.rows),
        srid=inputs.rows.srid,
        options=given,
        settings={},
        notes=notes,
        capabilities={name: result.capabilities for name, result in results.items()},
        labels=pd.DataFrame(labels, frame.index),
        inputs=inputs,
        results=results,
        crs=crs and crs.to_wkt(),
    )


@dataclass(frozen=True, repr=False, eq=False)
class FrameClustering(Header):
    """What `cluster` found. It has `recommended` and `verdict`, as a version has."""

    labels: pd.DataFrame  # A column for each algorithm: -1 is noise, and <NA> a skipped row.
    inputs: Inputs
    results: dict[str, Result]
    crs: str | None  # The frame's.

    @property
    def metrics(self) -> Metrics:
        """{algorithm: {name: value}}, with None for what is undefined."""
        return {name: result.metrics for name, result in self.results.items()}

    @property
    def groups(self) -> Groups:
        """With `by`: {group: {algorithm: {name: value}}}."""
        found: Groups = {}
        for row in self._table("groups"):
            found.setdefault(row["group_name"], {})[row["algorithm"]] = row["metrics"]
        return found

    @property
    def agreement(self) -> Rows:
        """The adjusted Rand index and the mutual information of each two algorithms."""
        return self.one_way(self._table("agreements"))

    @property
    def profiles(self) -> Rows:
        """Each cluster's features and described columns, as kmeans.profiles has them."""
        return profiles.entries(self, self._table("profiles"))

    def report(self) -> "Report":
        """Its report, with `.summary`, `.figures` and `.html`. In a notebook it shows itself."""
        from kmeans_pg.outputs.report import Report
        from kmeans_pg.outputs.report.data import MOST_PATHS, Paths, ResultData
        from kmeans_pg.workflows.report import assemble

        def result_data(name: str, group: str) -> ResultData:
            result, history = self.results[name], self.results[name].history
            parts: dict[str, Any] = {
                **{table: self._table(table, name, group) for table in _CURVES},
                **{column: getattr(result.assignments, column) for column in ResultData.PER_POINT},
                "profiles": self._table("profiles", name),
                "paths": history
                and Paths(
                    history.steps,
                    history.wcss.sum(axis=1),
                    result.clusters.cluster_id[:MOST_PATHS].tolist(),
                    history.locations[:, :MOST_PATHS],
                ),
            }
            return ResultData(
                name, result.capabilities, result.metrics, self._clusters(name), **parts
            )

        tables = self._table("candidates"), self.agreement, self.groups
        data = assemble(self, self.inputs.rows, self.inputs.metres_per_unit, result_data, *tables)
        return Report(replace(data, crs=self.crs))

    def _table(self, table: str, algorithm: str | None = None, group: str | None = None) -> Rows:
        """The rows that a run would store."""
        rows = (
            {"algorithm": name, "group_name": ""} | row
            for name, result in self.results.items()
            if algorithm in (None, name)
            for row in result.tables.get(table, [])
        )
        return [row for row in rows if group in (None, row["group_name"])]

    def _clusters(self, algorithm: str) -> Rows:
        """The largest first, as store/reporting.py gives them."""
        clusters = self.results[algorithm].clusters
        columns = vars(clusters) | dict(zip("xy", clusters.locations.T, strict=True))

        def plain(value: Any) -> Any:
            value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            return None if value != value else value

        return [
            {name: None if values is None else plain(values[i]) for name, values in columns.items()}
            for i in np.lexsort((clusters.cluster_id, -clusters.size))
        ]

    def __str__(self) -> str:
        clusters = self._clusters(self.featured)[: text.most_clusters(self)]
        described = self._table("profiles", self.featured)
        return text.version(self, self.metrics, self.agreement, self.groups, clusters, described)

    def __repr__(self) -> str:
        return f"<Clustering of {self.n_points:,} points: {', '.join(self.algorithms)}>"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"
