"""Regions in words and tables, for the terminal and the report."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from kmeans_pg.outputs import text
from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.words import count, printable

Row = dict[str, Any]

GOOD_FIT = 1.64  # Of Z, either way.
LEGEND = (
    "H1 below 1 is acceptably homogeneous, and from 2 definitely heterogeneous.",
    f"A distribution fits if Z is within ±{GOOD_FIT}. Brackets hold 90% error bounds.",
)
GROWTH = "return levels as multiples of a station's mean wettest day"
LEVELS = "each station's return levels, in mm a day"


class TextTable(NamedTuple):
    head: list[str]
    rows: list[list[str]]
    align: str  # As in `text.table`.


def describe(regions: Sequence[Row], with_stations: bool) -> str:
    parts = []
    for algorithm, group in groupby(regions, itemgetter("algorithm")):
        own, algorithm = list(group), printable(algorithm)
        parts.append(f"{algorithm}: {headline(own)}\n{text.table(*verdicts(own))}")
        if (table := growth(own)).rows:
            parts.append(f"{algorithm}: {GROWTH}\n{text.table(*table)}")
        if with_stations and (table := levels(own)).rows:
            parts.append(f"{algorithm}: {LEVELS}\n{text.table(*table)}")
        if lines := cautions(own):
            parts.append("\n".join(lines))
    return "\n\n".join([*parts, "\n".join(LEGEND)])


def headline(regions: Sequence[Row]) -> str:
    good = sum(region["verdict"] == "acceptably homogeneous" for region in regions)
    return f"{good:,} of {count(len(regions), 'region')} proved acceptably homogeneous."


def verdicts(regions: Sequence[Row]) -> TextTable:
    rows = [
        [
            name_of(region),
            region["verdict"],
            f"{region['n_stations']:,}",
            f"{region['n_years']:,}",
            *(_fixed(region[name], 2) for name in ("h1", "h2", "h3")),
            (region["distribution"] or "-").upper(),
            _fixed(_z(region), 2),
        ]
        for region in regions
    ]
    head = ["Region", "Verdict", "Stations", "Years", "H1", "H2", "H3", "Best fit", "Z"]
    return TextTable(head, rows, "><")


def growth(regions: Sequence[Row]) -> TextTable:
    tested = [region for region in regions if region["growth_curve"]]
    rows = [
        [name_of(r), *(_bounded(point, "growth", 2) for point in r["growth_curve"])] for r in tested
    ]
    return TextTable(["Region", *_periods(tested)], rows, "")


def levels(regions: Sequence[Row]) -> TextTable:
    tested = [region for region in regions if region["growth_curve"]]
    rows = [
        [
            name_of(region),
            station["source_id"],
            station["label"],
            str(station["n_years"]),
            _fixed(station["discordancy"], 2),
            *(_bounded(level, "rain", 0) for level in station["return_levels"]),
        ]
        for region in tested
        for station in region["stations"]
    ]
    return TextTable(["Region", "Station", "Name", "Years", "D", *_periods(tested)], rows, "><<")


def cautions(regions: Sequence[Row]) -> list[str]:
    """What a reader should know before using the numbers."""
    lines = []
    for region in regions:
        name = f"Region {name_of(region)!r}" if region["name"] else f"Region {name_of(region)}"
        if discordant := [station for station in region["stations"] if station["discordant"]]:
            discordant.sort(key=itemgetter("discordancy"), reverse=True)
            some = ", ".join(
                f"{s['source_id']} (D = {s['discordancy']:.2f})" for s in discordant[:5]
            )
            more = f" and {len(discordant) - 5:,} more" * (len(discordant) > 5)
            lines.append(
                f"{name} has {count(len(discordant), 'discordant station')}: {some}{more}."
            )
        if abs(_z(region) or 0) > GOOD_FIT:
            lines.append(f"{name} fits none of the five distributions, so the nearest is used.")
    given = {region["verdict"] for region in regions}
    if "definitely heterogeneous" in given:
        lines.append("Redraw a definitely heterogeneous region before using its return levels.")
    if "too few stations" in given:
        lines.append("A region needs 5 stations to be tested. Try fewer clusters.")
    if left_out := sum(region["n_left_out"] for region in regions):
        lines.append(f"Left out with fewer than 10 annual maxima: {count(left_out, 'point')}.")
    return lines


def _z(region: Row) -> float | None:
    return min((fit["z"] for fit in region["fits"]), key=abs, default=None)


def _periods(tested: Sequence[Row]) -> list[str]:
    return [f"{point['return_period']} years" for r in tested[:1] for point in r["growth_curve"]]


def _bounded(row: Row, name: str, decimals: int) -> str:
    estimate, lower, upper = (_fixed(row[column], decimals) for column in (name, "lower", "upper"))
    return f"{estimate} ({lower}–{upper})"


def _fixed(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:z.{decimals}f}"
