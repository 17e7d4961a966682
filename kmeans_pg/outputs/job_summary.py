"""What came of a job, in a few sentences."""

from kmeans_pg.algorithms import title_of
from kmeans_pg.outputs import glossary
from kmeans_pg.records import Changes, Header
from kmeans_pg.words import count


def of_version(version: Header, changes: Changes | None) -> str:
    if changes is None:
        return f"The first version, with {count(version.n_points, 'row')}."
    sentences = [
        f"Since version {changes.previous}: {count(changes.added, 'row')} added, "
        f"{changes.removed:,} removed, {changes.moved:,} moved, {changes.edited:,} edited and "
        f"{changes.changed:,} changed cluster ({glossary.share(changes.share)} of the rows)."
    ]
    for algorithm, (born, gone, drift) in changes.clusters.items():
        drifted = f", largest drift {glossary.length(drift, version)}" if drift else ""
        sentences.append(
            f"{title_of(algorithm)}: {count(born, 'cluster')} born, {gone:,} gone{drifted}."
        )
    before, now = (
        title_of(name) if name else "no result"
        for name in (changes.recommended_before, changes.recommended)
    )
    verdict = f"changed: it recommended {before}, and now {now}"
    sentences.append(f"The verdict {verdict if changes.verdict_changed else 'is the same'}.")
    return " ".join(sentences)


def of_hold(ref: str, limit: float) -> str:
    return (
        f"{ref} is held, because it changes more than {100 * limit:g}% of the rows. "
        f"To make it current, its owner runs `kmeans-pg accept {ref}`."
    )
