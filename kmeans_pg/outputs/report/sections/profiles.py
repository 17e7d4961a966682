"""What sets each cluster apart: in a sentence, in a chart for each column, and in a table."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kmeans_pg.outputs import glossary, profiles
from kmeans_pg.outputs.glossary import name_of
from kmeans_pg.outputs.profiles import DAY, Entry, percent, written
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.parts import NARROW, WIDE, Chart, Key, Row, Section, Table
from kmeans_pg.outputs.report.style import ACCENT, GREY, INK, LETTER, MUTED, RULE
from kmeans_pg.records import NOISE
from kmeans_pg.words import printable

MOST_CLUSTERS = 30
MOST_CHARTS = 6
COMMON = 0.05  # A rarer value says nothing about its cluster.
HIGHER, LOWER = "#e8833a", ACCENT
CATEGORY_COLORS = ["#332288", "#44aa99", "#ddcc77", "#cc6677", "#88ccee", "#117733", "#aa4499"]
_MIXED = "many values", ""

Cluster = dict[str, Any]
Column = list[list[Entry]]  # The entries of each cluster that is shown. The commonest comes first.


def differences(found: ReportData) -> list[Section]:
    return [_section(found, result) for result in found.listed if result.profiles]


def _section(found: ReportData, result: ResultData) -> Section:
    by = found.version.spec["by"]
    shown = sorted(result.foremost(MOST_CLUSTERS), key=lambda cluster: cluster["cluster_id"])
    ids = [cluster["cluster_id"] for cluster in shown]
    entries = profiles.entries(found.version, result.profiles, ids if by else [*ids, NOISE])
    sentences = [Key(c["color"], profiles.sentence(c, entries)) for c in shown]
    if any(entry["cluster_id"] is None for entry in entries):
        sentences.append(Key(GREY, profiles.sentence(None, entries)))
        shown = [*shown, {"cluster_id": None, "name": "Noise", "color": GREY}]
    columns = _columns(entries, shown)
    ranked = sorted(columns, key=lambda name: -_strength(columns[name]))
    ranked = [name for name in ranked if not all(_cell(own) == _MIXED for own in columns[name])]
    drawn = [name for name in ranked if _strength(columns[name]) >= 0.01][:MOST_CHARTS]
    text = f"Each is compared with all rows{f' of its {printable(by, 63)}' if by else ''}."
    text += " Rows count by their weight." * bool(found.version.spec["weight"])
    if len(result.clusters) > MOST_CLUSTERS:
        text += f" These are {MOST_CLUSTERS} of {len(result.clusters):,}; kmeans.profiles has all."
    text += " The columns that differ most are drawn first." * (len(drawn) > 1)
    width = WIDE if len(drawn) in (1, 2, 4) else NARROW
    return Section(
        f"What sets each cluster of {result.title} apart",
        [text],
        [_chart(result, name, columns[name], shown, bool(by), width) for name in drawn],
        [_table({name: columns[name] for name in ranked}, shown, bool(by))] if ranked[1:] else [],
        items=sentences,
    )


def _columns(entries: list[Entry], shown: list[Cluster]) -> dict[str, Column]:
    places = {cluster["cluster_id"]: i for i, cluster in enumerate(shown)}
    columns: dict[str, Column] = {}
    for entry in entries:
        column = columns.setdefault(entry["column_name"], [[] for _ in shown])
        if entry["difference"] is not None:
            column[places[entry["cluster_id"]]].append(entry)
    return {name: column for name, column in columns.items() if any(column)}


def _strength(column: Column) -> float:
    """How much the clusters differ in a column: the mean over their rows."""
    pairs = [(max(abs(e["difference"]) for e in own), own[0]["size"]) for own in column if own]
    return sum(difference * size for difference, size in pairs) / sum(size for _, size in pairs)


def _chart(
    result: ResultData, name: str, column: Column, shown: list[Cluster], grouped: bool, width: float
) -> Chart:
    labels = [printable(name_of(cluster), 20) for cluster in shown]
    if (kind := next(filter(None, column))[0]["kind"]) == "category":
        if not grouped:
            every = {
                e["category"]: e | {"share": e["overall_share"]} for own in column for e in own
            }
            column, labels = [*column, list(every.values())], [*labels, "All rows"]
        totals: Counter[str | None] = Counter()
        for entry in (entry for own in column for entry in own):
            totals[entry["category"]] += entry["share"]
        commonest = [value for value, _ in totals.most_common() if value is not None]
        # In the order of their overall shares, so that a value keeps its colour between charts.
        overall = {e["category"]: e["overall_share"] for own in column for e in own}
        keyed = sorted(commonest[: len(CATEGORY_COLORS)], key=lambda value: -overall[value])
        colors = dict(zip(keyed, CATEGORY_COLORS, strict=False))
        legend = [Key(color, printable(value, 30)) for value, color in colors.items()]
        legend += [Key(GREY, "No value")] * (None in totals)
        caption = "Each cluster's commonest values. The pale part has the others."
        draw = partial(_draw_shares, column, colors | {None: GREY})
    else:
        legend, whom = [], "its group" if grouped else "all rows"
        caption = f"A bar spans the middle half, with a dot at the median. Grey is for {whom}."
        draw = partial(_draw_ranges, column, [c["color"] for c in shown], kind == "time")

    def with_labels(axes: Axes) -> None:
        draw(axes)
        axes.set_yticks(range(len(labels)), labels, size=7.5)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.tick_params(labelsize=7.5)
        axes.grid(False)

    size = width, 0.42 + max(0.17 * len(labels), 0.7)
    margins = 0.12 + LETTER * max(map(len, labels)), 0.36, 0.22, 0.06
    return Chart(
        f"profile-{result.algorithm}-{name}",
        printable(name, 63),
        caption,
        with_labels,
        size,
        margins,
        legend,
    )


def _draw_ranges(column: Column, colors: list[str], is_time: bool, axes: Axes) -> None:
    rows = np.array([i for i, own in enumerate(column) if own])
    low, middle, high, all_low, all_middle, all_high = (
        np.array([column[i][0][prefix + name] for i in rows]) / (DAY if is_time else 1)
        for prefix in ("", "overall_")
        for name in ("q1", "median", "q3")
    )
    axes.use_sticky_edges = False
    axes.barh(rows, all_high - all_low, 1, all_low, color=RULE, lw=0, antialiased=False)
    axes.vlines(all_middle, rows - 0.5, rows + 0.5, MUTED, lw=0.6)
    own = [colors[i] for i in rows]
    axes.barh(rows, high - low, 0.56, low, color=own, edgecolor=own, lw=0.8, zorder=3)
    axes.plot(middle, rows, "o", c=INK, mec="w", mew=0.6, ms=4.5, zorder=4)
    if is_time:  # Matplotlib knows only the years from 1 to 9999.
        first, last = min(low.min(), all_low.min()), max(high.max(), all_high.max())
        margin = (last - first) / 20 or 1
        axes.set_xlim(max(first - margin, -719_162), min(last + margin, 2_932_896))
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(lambda value, _: _tick(value))


def _tick(value: float) -> str:
    return f"{value:,.8g}" if abs(value) < 1e8 else glossary.number(value)


def _draw_shares(column: Column, colors: dict[str | None, str], axes: Axes) -> None:
    rows, starts = np.arange(len(column)), np.zeros(len(column))
    axes.barh(rows, 1, 0.7, color=RULE, lw=0)
    for value, color in colors.items():
        shares = np.array(
            [sum(e["share"] for e in own if e["category"] == value) for own in column]
        )
        axes.barh(rows[shares > 0], shares[shares > 0], 0.7, starts[shares > 0], color=color, lw=0)
        starts += shares
    axes.set(xlim=(0, 1), xticks=np.linspace(0, 1, 5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _table(columns: dict[str, Column], shown: list[Cluster], grouped: bool) -> Table:
    rows = []
    for i, cluster in enumerate(shown):
        cells, shades = zip(*(_cell(column[i]) for column in columns.values()), strict=True)
        rows.append(Row(printable(name_of(cluster), 40), cells, "", cluster["color"], shades))
    if not grouped:
        firsts = (next(filter(None, column))[0] for column in columns.values())
        overall = ["" if e["kind"] == "category" else written(e, "overall_median") for e in firsts]
        rows += [Row("All rows", overall)] * any(overall)
    caption = "Medians and commonest values. Orange is higher or commoner, and blue lower or rarer"
    return Table(["Cluster", *(printable(name, 30) for name in columns)], rows, caption)


def _cell(own: list[Entry]) -> tuple[str, str]:
    """Its text, and a colour that is stronger for a larger difference."""
    if not own:
        return "-", ""
    entry, difference = own[0], own[0]["difference"]
    color = np.array(to_rgb(HIGHER if difference > 0 else LOWER))
    shade = to_hex(1 - (1 - color) * 0.6 * min(abs(difference), 1))
    if entry["kind"] == "category" and entry["share"] < COMMON:
        return _MIXED
    if entry["kind"] == "category":
        return f"{profiles.category(entry, 20)} {percent(entry['share'])}", shade
    return written(entry, "median"), shade
