"""What each metric is called, how it is written, and how to read it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kmeans_pg.algorithms import Capability, title_of
from kmeans_pg.options import SECONDS
from kmeans_pg.records import Header
from kmeans_pg.words import count, digits

Format = Callable[[float, Header], str]
Metrics = dict[str, dict[str, float | None]]  # {algorithm: {name: value}}
Groups = dict[str, Metrics]

ACROSS_GROUPS = (
    "Judge by the silhouette within groups. The other scores suffer where groups mingle on the map."
)


def name_of(cluster: dict[str, Any]) -> str:
    """What to call a cluster or a region: its name, where it has one, or else its id."""
    return cluster["name"] or str(cluster["cluster_id"])


def number(value: float, _: Header | None = None) -> str:
    return digits(value)


def score(value: float | None, _: Header | None = None) -> str:
    return "-" if value is None else f"{value:.3f}"


def share(value: float, _: Header | None = None) -> str:
    return f"{value:.2%}" if 0.995 < value < 1 else f"{value:z.1%}"


def length(value: float, version: Header) -> str:
    """A distance on the map."""
    if not version.frame["geodesic"]:
        return number(value)
    return f"{number(value / 1000)} km" if value >= 1000 else f"{number(round(value, 3))} m"


def radius(value: float, version: Header) -> str:
    """A distance between the points as they were clustered."""
    return length(value, version) if version.frame["locates"] else number(value)


def degrees(value: float, sides: str, decimals: int | None = None) -> str:
    """Such as 97.5°W. `sides` is "EW" or "NS". By default no zero trails."""
    value = round((value + 180) % 360 - 180, decimals or 6)
    digits = np.format_float_positional(
        abs(value), min_digits=decimals, trim="k" if decimals else "-"
    )
    return f"{digits}°" + ("" if value % 180 == 0 else sides[int(value < 0)])


def squares(value: float, version: Header) -> str:
    """A sum of squared distances."""
    on_the_ground = version.frame["geodesic"] and version.frame["locates"]
    return f"{number(value / 1e6)} km²" if on_the_ground else number(value)


def period(seconds: float, _: Header | None = None) -> str:
    """A span of time, in the largest unit of which it is a whole number."""
    unit = next((u for u in ("d", "h", "min") if seconds and not seconds % SECONDS[u]), "s")
    return f"{number(seconds / SECONDS[unit])} {unit}"


def noun(version: Header) -> str:
    """What a version's rows are called."""
    return "shape" if version.has_shapes else "point"


def worded(text: str, version: Header) -> str:
    """Text with the version's noun for each {point} and {Point}."""
    return text.format(point=noun(version), Point=noun(version).capitalize())


def rows(version: Header) -> str:
    """How many points or shapes a version has."""
    return count(version.n_points, noun(version))


def each_has(version: Header, algorithm: str, metrics: dict[str, float | None]) -> str:
    """A result's limits, as a sentence."""
    is_zones = Capability.CONTIGUOUS in version.capabilities[algorithm]
    one = "contiguous zone" if is_zones else f"{title_of(algorithm)} cluster"
    return f"Each {one} has {limits(version, metrics)}."


def limits(version: Header, metrics: dict[str, float | None]) -> str:
    """The limits that a result kept to, in words that follow "has". Empty if there are none."""
    words = []
    for name, phrase in (("size", f"{{}} {noun(version)}s"), ("weight", "a weight of {}")):
        ends = ("least", metrics.get(f"min_{name}")), ("most", metrics.get(f"max_{name}"))
        if given := [f"at {side} {limit:,.10g}" for side, limit in ends if limit]:
            words.append(phrase.format(" and ".join(given)))
    if (balance := metrics.get("balance")) is not None:
        mean = "its group's mean"
        if not version.spec["by"]:
            mean = f"the mean of {number(metrics['balance_mean'] or 0)}"
        words.append(f"a {balanced_column(version)} within {100 * balance:.10g}% of {mean}")
    if radius := metrics.get("max_radius"):
        words.append(f"a radius of at most {length(radius, version)}")
    return ", ".join(words)


def balanced_column(version: Header) -> str:
    """The clusters' column that --balance evens out."""
    return "weight" if version.spec["weight"] else "size"


class Term(NamedTuple):
    title: str
    write: Format
    reading: str


TERMS = {
    "n_groups": Term("Groups", number, "Each was clustered apart."),
    "n_clusters": Term("Clusters", number, "Noise is never a cluster."),
    "n_pieces": Term(
        "Pieces", number, "The sets of touching polygons that the clusters form on the map."
    ),
    "noise_share": Term("Noise", share, "The {point}s in no cluster. The scores leave them out."),
    "silhouette_in_groups": Term(
        "Silhouette within groups",
        score,
        "From -1 to 1: the groups' own scores, averaged by their {point}s. Judge by this one.",
    ),
    "silhouette": Term(
        "Silhouette",
        score,
        "From -1 to 1. Higher means {point}s lie nearer their own cluster than the next.",
    ),
    "silhouette_error": Term(
        "  sampling error",
        lambda value, _: f"{value:.2g}" if value else "exact",
        "Its bound, where it comes from a sample.",
    ),
    "silhouette_without_outliers": Term(
        "  without outliers", score, "Remote rows distort the other scores. Judge by this one."
    ),
    "silhouette_by_chance": Term(
        "  by chance", score, "What k-means gets on random points over the same area."
    ),
    "kmeans_silhouette": Term(
        "  of k-means at this k", score, "What k-means gets with as many clusters as the column."
    ),
    "dbcv": Term(
        "DBCV",
        score,
        "From -1 to 1. Higher means wider gaps between clusters than in them, whatever the shape.",
    ),
    "distinct_share": Term(
        "In distinct clusters",
        share,
        "The {point}s in clusters at whose border density falls by more than it does by chance.",
    ),
    "explained_variation": Term(
        "Explained variation",
        share,
        "The share of the spread that lies between clusters. It grows with k.",
    ),
    "wcss": Term(
        "WCSS", squares, "The sum of squared distances to the centroids. Lower is tighter."
    ),
    "contiguity_cost": Term(
        "  cost of contiguity", share, "How much higher the WCSS is than that of k-means."
    ),
    "calinski_harabasz": Term(
        "Calinski-Harabasz",
        number,
        "Spread between clusters over spread within them. Higher is better.",
    ),
    "davies_bouldin": Term(
        "Davies-Bouldin",
        score,
        "How much each cluster resembles its closest neighbour. Lower is better.",
    ),
    "stability": Term(
        "Stability",
        score,
        "Agreement with refits on resamples: 1 if they all find the same clusters.",
    ),
    "smallest_size": Term("Smallest cluster", number, "In {point}s."),
    "largest_size": Term("Largest cluster", number, "In {point}s."),
    "mean_radius": Term(
        "Mean radius", length, "A radius runs from a centroid to its farthest point."
    ),
    "largest_radius": Term("Largest radius", length, "No point is farther from its centroid."),
    "eps": Term("eps", radius, "The radius in which a {point} counts its neighbours."),
    "min_points": Term(
        "Min points", number, "How many within eps make a core point, itself included."
    ),
    "within": Term("Within", period, "The most by which two neighbours differ in time."),
    "min_cluster_size": Term("Min cluster size", number, "Smaller groups of {point}s are noise."),
    "iterations": Term("Iterations", number, "The steps from the start to the result."),
    "converged": Term(
        "Converged",
        lambda value, _: "yes" if value else "NO",
        "Whether the centroids stopped moving before --max-iter.",
    ),
    "seconds": Term(
        "Seconds to fit", lambda value, _: f"{value:.2f}", "Without reading, scoring or writing."
    ),
}
# Where an option changes what a metric means.
_TERMS_WITH = {
    "by": {
        "silhouette": Term(
            "Silhouette across groups", score, "Of all clusters together. Low where groups mingle."
        ),
    },
    "weight": {
        "noise_share": Term(
            "Noise, by weight", share, "The weight in no cluster. The scores leave it out."
        ),
        "min_points": Term(
            "Min points, as a weight",
            number,
            "The weight within eps that makes a core point, its own included.",
        ),
    },
}
DRIFT_TERMS = {
    "points_added": Term("{Point}s added", number, "Ids that are new."),
    "points_removed": Term("{Point}s removed", number, "Ids that are gone."),
    "points_moved": Term("{Point}s moved", number, "Ids whose place has changed."),
    "points_changed": Term(
        "Changed cluster", number, "Among the {point}s that both versions have."
    ),
    "previous_adjusted_rand": Term(
        "Agreement", score, "The adjusted Rand index: 1 if nothing changed."
    ),
    "max_drift": Term(
        "Farthest centroid move", length, "Among the clusters that both versions have."
    ),
}


def terms_of(version: Header) -> dict[str, Term]:
    """TERMS, worded for this version's options."""
    terms = {}
    for name, term in TERMS.items():
        terms[name] = term
        for other in version.having(Capability.CORE_POINTS) * (name == "silhouette_error"):
            title = title_of(other)
            reading = f"The same without {title}'s noise: the fair match for its score."
            terms[f"silhouette_on_{other}_points"] = Term(
                f"  on {title}'s {noun(version)}s", score, reading
            )
    for option, reworded in _TERMS_WITH.items():
        if version.spec[option]:
            terms |= reworded
    if not version.frame["locates"]:  # Radii are measured on the map.
        del terms["mean_radius"], terms["largest_radius"]
    return terms


def with_group_scores(metrics: Metrics, groups: Groups) -> Metrics:
    """The metrics, and with groups `silhouette_in_groups`: the mean over those that have one."""

    def mean(algorithm: str) -> dict[str, float | None]:
        own = (group[algorithm] for group in groups.values())
        pairs = [(m["n_points"] or 0, s) for m in own if (s := m["silhouette"]) is not None]
        points = sum(n for n, _ in pairs)
        return {"silhouette_in_groups": sum(n * s for n, s in pairs) / points if points else None}

    return {name: values | mean(name) for name, values in metrics.items()} if groups else metrics


def side_by_side(
    version: Header, metrics: Metrics, terms: dict[str, Term]
) -> list[tuple[Term, list[str]]]:
    """A row for each term that some algorithm has, and in it a cell for each algorithm."""

    def cell(values: dict[str, float | None], name: str) -> str:
        value = values.get(name)
        return terms[name].write(value, version) if value is not None else "-" * (name in values)

    return [
        (
            Term(worded(title, version), write, worded(reading, version)),
            [cell(values, name) for values in metrics.values()],
        )
        for name, (title, write, reading) in terms.items()
        if any(name in values for values in metrics.values())
    ]
