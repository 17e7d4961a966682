"""What has changed since the version before."""

import numpy as np

from kmeans_pg.options import flag
from kmeans_pg.outputs import glossary
from kmeans_pg.outputs.report.data import ReportData, ResultData
from kmeans_pg.outputs.report.map_window import MapWindow
from kmeans_pg.outputs.report.parts import Chart, Key, Section
from kmeans_pg.outputs.report.sections.tables import side_by_side
from kmeans_pg.outputs.report.style import ACCENT, ALERT, FAINT
from kmeans_pg.records import ABSENT, Header
from kmeans_pg.words import count

_KINDS = [Key(FAINT, "As before"), Key(ALERT, "Changed cluster"), Key(ACCENT, "New")]


def change(found: ReportData) -> Section | None:
    number = found.version.previous
    if number is None:
        return None
    maps = [_map(found.window, result) for result in found.results.values()]
    other = found.previous and _changes(found.previous, found.version)
    since = f"Since version {number}" + (", which had other options" if other else "")
    sentence = f"{since}, {_points(found.main)}."
    return Section(
        f"Since version {number}",
        [_options(found)],
        list(filter(None, maps)),
        [side_by_side(found, glossary.DRIFT_TERMS)],
        summary=[sentence],
    )


def _points(result: ResultData) -> str:
    added, removed, changed = (
        result.metrics.get(f"points_{how}") for how in ("added", "removed", "changed")
    )
    came = f"{count(int(added or 0), 'point')} came and {removed or 0:,.0f} left"
    rows = came if added or removed else "no point came or left"
    if changed is None:
        return rows
    return f"{rows}; {f'{changed:,.0f}' if changed else 'none'} changed cluster in {result.title}"


def _options(found: ReportData) -> str:
    if not found.previous:
        return "That version has been pruned, so its options are not known."
    changes = _changes(found.previous, found.version)
    return (
        f"Options changed: {'; '.join(changes)}."
        if changes
        else "The options are the same as before."
    )


def _changes(before: Header, now: Header) -> list[str]:
    """Options that were asked for differently, to some effect. What the data chose is not one."""
    return [
        f"{flag(name)} from {_value(old)} to {_value(new)}"
        for name in now.spec
        if (old := before.options.get(name)) != (new := now.options.get(name))
        and before.spec.get(name) != now.spec[name]
    ]


def _value(option: object) -> str:
    text = ",".join(option) if isinstance(option, list) else "" if option is None else str(option)
    return text or "the default"


def _map(window: MapWindow, result: ResultData) -> Chart | None:
    before = result.previous_cluster_id
    kinds = np.where(before == ABSENT, 2, before != result.cluster_id)
    if not kinds.any():
        return None
    counts = np.bincount(kinds, minlength=len(_KINDS))
    swell = 1.5 if kinds.mean() < 0.1 else 0  # A few changes must not get lost.
    return window.chart(
        f"changes-{result.algorithm}",
        f"{result.title}: the points that changed",
        "Points that left are not drawn.",
        lambda axes: window.dots(
            axes, [k.color for k in _KINDS], kinds, raised=kinds > 0, swell=swell
        ),
        [Key(key.color, f"{key.text}: {n:,}") for key, n in zip(_KINDS, counts, strict=True) if n],
    )
