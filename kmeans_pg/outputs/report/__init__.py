"""A version's report: one HTML page that needs no network, and its figures."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from html import escape
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from kmeans_pg import __version__, progress
from kmeans_pg.algorithms import title_of
from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.data import ReportData
from kmeans_pg.outputs.report.parts import NARROW, Chart, Section
from kmeans_pg.outputs.report.sections import (
    alternatives,
    change,
    choice,
    convergence,
    eps,
    features,
    limits_and_groups,
    maps,
    profiles,
    quality,
    stability,
    tables,
    timeline,
)
from kmeans_pg.rainfall import report_section

MOST_BYTES = 5_000_000

# In the order of the page. A section that returns None is left out.
SECTIONS: list[Callable[[ReportData], Section | list[Section] | None]] = [
    maps.clusters,
    profiles.differences,
    features.scatter,
    timeline.timeline,
    limits_and_groups.limits,
    limits_and_groups.groups,
    report_section.regions,
    tables.metrics,
    choice.of_k,
    eps.of_eps,
    alternatives.small_maps,
    quality.silhouettes,
    stability.stability,
    convergence.convergence,
    change.change,
    tables.clusters,
    tables.provenance,
]


class Report:
    """In a notebook it shows itself."""

    def __init__(self, data: ReportData) -> None:
        self._data = data
        made = (make(data) or [] for make in SECTIONS)
        self.sections = [s for one in made for s in (one if isinstance(one, list) else [one])]

    @property
    def summary(self) -> list[str]:
        """The sentences with which the page opens."""
        verdict = self._data.version.verdict
        own = (sentence for section in self.sections for sentence in section.summary)
        return [verdict, *own] if verdict else list(own)

    @cached_property
    def figures(self) -> dict[str, Chart]:
        """Each figure, by a name that is safe for a file."""
        found: dict[str, Chart] = {}
        warning = " (synthetic data)" * self._data.is_synthetic  # A figure may be shared alone.
        for section in self.sections:
            for chart in section.charts:
                name = re.sub("[^a-z0-9]+", "-", chart.name.lower()).strip("-")[:60]
                name = f"{name}-{len(found)}" if name in found else name
                found[name] = replace(chart, title=chart.title + warning)
        return found

    @cached_property
    def html(self) -> str:
        """The page. Its maps are as fine as its limit of size allows."""
        page = self._render()
        while len(page.encode()) > MOST_BYTES and self._data.window.coarsen():
            page = self._render()
        return page

    def _headline(self) -> str:
        zones, best = self._data.having("contiguous"), self._data.version.recommended
        if zones and len(zones.clusters) > 1:
            return f"{len(zones.clusters):,} contiguous zones"
        return f"Recommended: {title_of(best)}" if best else "No clusters beyond chance"

    def _render(self) -> str:
        version = self._data.version
        loader = FunctionLoader(lambda name: files(__name__).joinpath(name).read_text("utf-8"))
        environment = Environment(
            loader=loader,
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["address"] = _address
        environment.tests["narrow"] = lambda chart: chart.size[0] == NARROW
        return environment.get_template("report.html").render(
            version=version,
            headline=self._headline(),
            # The reader has followed the advice to open this page.
            verdict=re.sub(r" Next, [^`]*`kmeans-pg report [^`]*`$", "", version.verdict or ""),
            points=glossary.rows(version),
            is_synthetic=self._data.is_synthetic,
            summary=self.summary[bool(version.verdict) :],
            sections=self.sections,
            has_base_map=bool(self._data.window.base),
            release=__version__,
        )

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 48rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<Report on {self._data.version.ref}>"


def _address(chart: Chart) -> str:
    """A chart as a data URL. As an image, no SVG can run a script or clash with another's ids."""
    progress.step(f"Drawing {chart.title}")
    svg = " ".join(chart.image("svg", titled=False).decode().split())
    # A hundredth of a point cannot be seen, and further digits would double the size of a map.
    svg = re.sub(r'<path d="[^"]*', lambda path: re.sub(r"(\.\d\d)\d+", r"\1", path[0]), svg)
    return "data:image/svg+xml," + svg.replace("%", "%25").replace("#", "%23")
