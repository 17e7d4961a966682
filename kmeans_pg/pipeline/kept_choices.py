"""A value that a run chose, such as k, is kept while the rows are much the same as then."""

from dataclasses import replace

from kmeans_pg import messages
from kmeans_pg.algorithms.interface import Algorithm, Clustering, WarmStart
from kmeans_pg.options import options_of, to_json
from kmeans_pg.pipeline.inputs import Inputs

# Metrics: the rows when the choice was made, and how many have come or gone since, in all.
ROWS, CHANGED = "rows_at_choice", "rows_changed_since_choice"
MOST_CHANGED = 0.5  # Of those rows.
FEW_ROWS = 10  # A choice on fewer rows does not outlast any change.


def fit_with_choices(algorithm: Algorithm, group: Inputs, start: WarmStart) -> Clustering:
    """Fit one group. It keeps the choices of `start` only if they still suit its rows."""
    if not (names := _left_open(algorithm)):
        return algorithm.fit(group, start)
    names = [name for name in names if name in start.chosen]
    rows, changed = int(start.metrics.get(ROWS) or 0), int(start.metrics.get(CHANGED) or 0)
    findings = []
    if names and changed > (MOST_CHANGED * rows if rows >= FEW_ROWS else 0):
        options, start = " and ".join(names), start._replace(chosen={})
        findings.append(messages.CHOSEN_AGAIN(options=options, rows=rows, changed=changed))
    found = algorithm.fit(group, start)
    if not any(finding.message is messages.KEPT for finding in found.findings):
        rows, changed = len(group.rows), 0
    metrics = found.metrics | {ROWS: rows, CHANGED: changed}
    return replace(found, metrics=metrics, findings=findings + found.findings)


def _left_open(algorithm: Algorithm) -> list[str]:
    """The options with no value or with a range, but not those that are chosen with another."""
    choices = {name: one for name, one in options_of(algorithm).items() if one.depends_on}
    return [
        name
        for name, one in choices.items()
        if set(one.chosen_by) <= options_of(algorithm).keys() - choices.keys()
        if (value := getattr(algorithm, name)) is None or ".." in str(to_json(value))
    ]
