"""Profiles as rows, and one sentence on what sets each cluster apart."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import repeat
from typing import Any

import numpy as np

from kmeans_pg.outputs import glossary
from kmeans_pg.records import NOISE, PROFILE_NUMBERS, Header
from kmeans_pg.words import group_title, printable

Entry = dict[str, Any]  # A row of kmeans.profiles.

CLEAR, LARGE = 0.2, 0.6  # Differences that a sentence names, and that it calls large.
CHANCE = 2 / 3**0.5  # Two standard errors of the difference of one random row.
FEWEST = 5
MOST_TRAITS = 3
DAY = 86_400
_STATISTICS = {"median": "median", "mean": "mean", "q1": "lower quartile", "q3": "upper quartile"}


def entries(
    version: Header, stored: Iterable[dict[str, Any]], ids: Collection[int] | None = None
) -> list[Entry]:
    """The stored arrays as kmeans.profiles has them, of all clusters and noise or only of `ids`."""
    found = []
    for row in stored:
        head = {name: row[name] for name in ("algorithm", "column_name", "kind")}
        head["is_feature"] = row["column_name"] in version.spec["features"]
        names = "cluster_id", "group_name", "size", "category", *PROFILE_NUMBERS
        kept = slice(None) if ids is None else np.isin(row["cluster_id"], list(ids))
        columns = (
            repeat(None) if row[n] is None else np.array(row[n], object)[kept] for n in names
        )
        for values in zip(*columns, strict=False):
            entry = {name: v if v == v else None for name, v in zip(names, values, strict=True)}
            found.append(head | entry | {"cluster_id": None if values[0] == NOISE else values[0]})
    return found


def sentence(cluster: dict[str, Any] | None, profiles: list[Entry]) -> str:
    """The columns in which a cluster, or else the noise, differs most from all rows."""
    id_ = cluster["cluster_id"] if cluster else None
    own = [entry for entry in profiles if entry["cluster_id"] == id_]
    who = "The noise" if cluster is None else f"Cluster {id_}"
    if cluster and (name := printable(cluster["name"] or "", 60)):
        who = f"Cluster {name}" if name.endswith(f" #{id_}") else f"{who} ({name})"
    found = [(*trait, entry) for entry in own for trait in _traits(entry)]
    found.sort(key=lambda trait: -trait[0])
    of_features = [trait for trait in found if trait[2]["is_feature"]]
    traits: dict[str, str] = {}
    for _, words, entry in of_features[: MOST_TRAITS - 1] + found:  # Features made the cluster.
        traits.setdefault(entry["column_name"], words)
    if not traits and own and own[0]["size"] < FEWEST:
        return f"{who} has too few rows to compare."
    if not traits:
        return f"{who} does not differ clearly in any column."
    *first, last = list(traits.values())[:MOST_TRAITS]
    return f"{who} has {', '.join(first)}{' and ' * bool(first)}{last}."


def written(entry: Entry, statistic: str) -> str:
    """A statistic of a number or a time."""
    if (value := entry[statistic]) is None:
        return "-"
    if entry["kind"] == "number":
        return glossary.number(value)
    moment = datetime(1970, 1, 1) + timedelta(seconds=value // 1)
    needs_hours = 0 < (entry["overall_q3"] - entry["overall_q1"]) < 3 * DAY and value % DAY
    return moment.isoformat(" ", "minutes") if needs_hours else moment.date().isoformat()


def category(entry: Entry, most: int = 30) -> str:
    return printable(group_title(entry["category"]), most)


def percent(share: float) -> str:
    """0% and 100% stand only for none and all."""
    if 1e-9 < share < 0.005 or 0.995 <= share < 1 - 1e-9:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def _traits(entry: Entry) -> Iterator[tuple[float, str]]:
    """The strength and the words of each difference that is clear."""

    def is_clear(difference: float, size: float) -> bool:
        beyond_chance = entry["is_feature"] or abs(difference) * size**0.5 >= CHANCE
        return abs(difference) >= CLEAR and beyond_chance

    title, difference = printable(entry["column_name"], 40), entry["difference"]
    share, overall = entry["share"], entry["overall_share"]
    if share is None:  # None of its rows has weight.
        return
    if entry["kind"] != "category":
        if difference and is_clear(difference, entry["size"] * share):
            yield abs(difference) * share, _shift(entry, title)
        share, overall = 1 - share, 1 - overall
    if share > overall and is_clear(share - overall, entry["size"]):
        which = f"{title} “{category(entry)}”" if entry["category"] else f"no {title}"
        shares = f"{percent(share)} against {percent(overall)}"
        yield share - overall, f"more rows with {which} ({shares})"


def _shift(entry: Entry, title: str) -> str:
    difference = entry["difference"]
    ways = ("lower", "higher") if entry["kind"] == "number" else ("earlier", "later")
    # Where most rows have one value, such as 0, the medians tell nothing.
    agreeing = (s for s in _STATISTICS if (entry[s] - entry[f"overall_{s}"]) * difference > 0)
    centre = next(agreeing, "median")
    own, overall = written(entry, centre), written(entry, f"overall_{centre}")
    values = f"{_STATISTICS[centre]} {own} against {overall}"
    return f"{'much ' * (abs(difference) >= LARGE)}{ways[difference > 0]} {title} ({values})"
