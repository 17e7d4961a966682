"""The verdict in words. `pipeline/verdict.py` decides, and hands over a `Decision`."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from kmeans_pg.words import and_list, count, group_list

FEW_ROWS = 200


class Standing(NamedTuple):
    """How one algorithm did. With --by, its metrics are means over the groups."""

    name: str
    title: str
    metrics: dict[str, float | None]
    n_clusters: int
    divides: bool  # It gives every row a zone, rather than picking out the dense places.
    is_column: bool
    is_natural: bool  # Its number of clusters is a natural k.
    is_real: bool
    is_sure: bool
    is_dust: bool  # It has too many clusters to read.
    largest_share: float  # Of all weight.
    is_one_mass: bool  # One cluster has most of the clustered rows.
    uses_time: bool
    has_limits: bool
    is_contiguous: bool
    is_in_pieces: bool  # Its zones of polygons are not each connected.

    def figure(self, name: str) -> float:
        return self.metrics.get(name) or 0.0


class Purpose(Enum):
    """Why a command is worth running next."""

    CHOOSE = auto()
    FIND_DENSE = auto()
    FIND_ZONES = auto()
    JOIN_PIECES = auto()
    COST_CONTIGUITY = auto()
    VARY_DENSITY = auto()
    FIND_UNEVEN = auto()
    RESAMPLE = auto()
    LOOK = auto()


class NextStep(NamedTuple):
    purpose: Purpose
    arguments: str  # Those that follow the analysis's name.
    subject: str = ""
    command: str = "run"


class Decision(NamedTuple):
    best: Standing | None  # None if no algorithm finds real clusters.
    standings: list[Standing]
    n_rows: int
    is_weighted: bool
    is_too_small: bool  # Too few unique points to tell clusters from chance.
    next_step: NextStep
    winners: dict[str, str | None]  # With --by: each group's best algorithm.
    twins: list[str]  # The algorithms that group nearly all rows as the best does.
    n_outliers: int

    @property
    def zones(self) -> Standing | None:
        """The contiguous zones, if they were asked for and divide the map."""
        return next((o for o in self.standings if o.is_contiguous and o.n_clusters > 1), None)


_PURPOSES = {
    Purpose.CHOOSE: "let the data choose {}",
    Purpose.FIND_DENSE: "look for dense clusters of any shape",
    Purpose.FIND_ZONES: "compare with zones that hold every row",
    Purpose.JOIN_PIECES: "get zones that are each in one piece",
    Purpose.COST_CONTIGUITY: "see what contiguity costs",
    Purpose.VARY_DENSITY: "look for clusters in the sparser areas too",
    Purpose.FIND_UNEVEN: "look for clusters that differ in density",
    Purpose.RESAMPLE: "see whether the clusters survive resampling",
    Purpose.LOOK: "see the results on a map",
}


def write(decision: Decision, analysis: str | None) -> str:
    """A few sentences. Without an analysis there is no command, and only options are advised."""
    opening = _of_groups if decision.winners else _of_best if decision.best else _of_none
    opening = _of_contiguous if decision.zones else opening
    sentences = [*opening(decision), *_of_others(decision), *_of_contiguity(decision)]
    if decision.n_outliers and not decision.is_too_small:
        sentences.append(f"This verdict leaves out {count(decision.n_outliers, 'outlier')}.")
    sentences += _next(decision.next_step, analysis)
    return " ".join(s if s.startswith("k-") else s[0].upper() + s[1:] for s in sentences)


def _of_contiguous(decision: Decision) -> Iterator[str]:
    """Zones that were asked for come first. Then comes whether they are natural groups."""
    zones, best, winners = decision.zones, decision.best, decision.winners
    assert zones
    whole = "within the limits and " * zones.has_limits + "in one piece"
    if zones.n_clusters < zones.figure("n_pieces"):
        whole += ", but for shapes that were joined across a gap"
    explained = _percent(zones.figure("explained_variation"))
    yield f"Use the {zones.n_clusters:,} zones of {zones.title} to divide the map."
    yield f"Each is {whole}."
    yield f"They explain {explained} of the variation{' within groups' * bool(winners)}."
    if decision.is_too_small:
        yield "There are too few distinct points to tell whether they are natural groups."
    elif winners and best:
        yield from _of_groups(decision, "For natural clusters, use")
    elif winners:
        yield f"They are not natural clusters: {_too_few_groups(winners)}."
    else:
        yield f"They are {'not ' * (not zones.is_real)}natural groups{_beside_chance(zones)}."
        if best is zones:
            yield _how_sure(zones)
        elif best:
            yield from _of_best(decision, "For natural groups, use")
        else:
            yield from _of_failures(decision)


def _of_best(decision: Decision, use: str = "Use") -> Iterator[str]:
    best = decision.best
    assert best
    n, rows = best.n_clusters, _all(decision)
    if best.is_column:
        yield f"{use} {best.title}: its {n:,} values mark real clusters in {rows}."
    elif best.divides:
        yield (
            f"{use} {best.title}: it finds {n:,} {'natural' if best.is_natural else 'real'} "
            f"clusters in {rows}."
        )
    else:
        kind = "clusters in space and time" if best.uses_time else "dense clusters"
        held = _percent(1 - best.figure("noise_share"))
        yield f"{use} {best.title}: it finds {n:,} {kind}, which hold {held} of {rows}."
    if best.is_natural and (silhouette := _silhouette(best)):
        yield f"Their {silhouette}."
    if best.figure("distinct_share"):
        yield (
            f"On the border of a typical distinct cluster, density falls to "
            f"{_percent(best.figure('border_density'))} of that inside; chance would leave at "
            f"least {_percent(best.figure('border_density_by_chance'))}."
        )
    yield _how_sure(best)
    yield from _faults(best, decision)


def _of_none(decision: Decision) -> Iterator[str]:
    if decision.is_too_small:
        there = count(decision.n_rows, "row")
        yield (
            f"No result is recommended: with {there}, there are too few "
            "distinct points to tell clusters from chance."
        )
        return
    titles = [one.title for one in decision.standings]
    who = f"{titles[0]} finds no" if len(titles) == 1 else f"{and_list(titles)} find no"
    yield f"No result is recommended: {who} clusters beyond chance in {_all(decision)}."
    yield from _of_failures(decision)
    if decision.n_rows < FEW_ROWS:
        yield "With so few rows, only clear clusters would show."
    elif all(one.divides for one in decision.standings):
        if not any(one.is_contiguous for one in decision.standings):
            in_pieces = any(one.is_in_pieces for one in decision.standings)
            parts = "clusters" if in_pieces else "zones"
            yield f"Dense places within the {parts} may still be real."
    elif decision.next_step.purpose is Purpose.CHOOSE:
        yield f"Another choice of {decision.next_step.subject} may find some."
    elif decision.next_step.purpose is Purpose.FIND_UNEVEN:
        yield "Clusters that are faint, or differ much in density, may have been missed."
    else:
        yield "Clear clusters would show with this many rows, but faint ones may not."


def _of_failures(decision: Decision) -> Iterator[str]:
    """What the algorithms found, where none found real clusters."""
    for one in decision.standings:
        if one.n_clusters < 2:
            yield f"{one.title} finds {'a single cluster' if one.n_clusters else 'only noise'}."
        elif not one.divides:
            yield (
                f"The gaps between the {one.n_clusters:,} clusters of {one.title} are no emptier "
                "than gaps between random points."
            )


def _too_few_groups(winners: dict[str, str | None]) -> str:
    found = sum(map(bool, winners.values()))
    extent = f"only {found:,}" if found else "none"
    but = ", which is too few to rely on" if found else ""
    return (
        f"{extent} of the {count(len(winners), 'group')} "
        f"{'has' if found < 2 else 'have'} clusters beyond chance{but}"
    )


def _of_groups(decision: Decision, use: str = "Use") -> Iterator[str]:
    best, winners = decision.best, decision.winners
    if not best:
        yield f"No result is recommended: {_too_few_groups(winners)}."
        return
    won = sum(one == best.name for one in winners.values())
    yield (
        f"{use} {best.title}: it has the best real clusters in {won:,} of "
        f"the {count(len(winners), 'group')}, each judged by its own rows."
    )
    if share := best.figure("distinct_share"):
        yield f"Clusters distinct beyond chance hold {_percent(share)} of {_all(decision)}."
    for one in decision.standings:
        if one is not best and (own := [g for g, name in winners.items() if name == one.name]):
            yield f"{one.title} does better in {group_list(own, 3)}."
    if without := [name for name, one in winners.items() if not one]:
        yield f"Nothing beyond chance is found in {group_list(without, 3)}."
    yield _how_sure(best)


def _how_sure(best: Standing) -> str:
    sure = (
        "The evidence is strong"
        if best.is_sure
        else "The evidence is weak: random points sometimes do as well"
    )
    if (stability := best.metrics.get("stability")) is None:
        return sure + "."
    return f"{sure}. Refits on resamples agree with it by {stability:.2f}, where 1 is complete."


def _faults(one: Standing, decision: Decision) -> Iterator[str]:
    if one.is_dust:
        yield "Most of the clusters are tiny, so rely on the largest."
    elif one.is_one_mass or (not one.divides and one.n_clusters > 2 and one.largest_share > 0.5):
        yield f"But one cluster holds {_percent(one.largest_share)} of {_all(decision)}."


def _of_others(decision: Decision) -> Iterator[str]:
    """What each of the other results is good for, and what k-means would do in a column's place."""
    best, limited = decision.best, sum(one.has_limits for one in decision.standings)
    for one in decision.standings:
        if one.is_column and one.metrics.get("kmeans_silhouette") is not None:
            yield _beside_kmeans(one, bool(decision.winners))
        if one is best or one.is_contiguous or decision.is_too_small:
            continue
        if one.has_limits and limited == 1:
            yield (
                f"Only {one.title} keeps to the limits, so use its {_parts(one)} where they must "
                "hold."
            )
        elif one.divides and not (one.is_real or one.is_column or decision.winners):
            if one.n_clusters > 1:
                yield _of_zones(one, decision)
        elif decision.winners and one.divides and not (one.is_column or (best and best.divides)):
            if not decision.zones:
                parts = "clusters" if one.is_in_pieces else "zones"
                yield (
                    f"{one.title} answers another question: use its {parts} if every row needs one."
                )
        elif best and not decision.winners and (one.is_real or not one.is_column):
            yield _of_runner_up(one, best, decision)


def _of_contiguity(decision: Decision) -> Iterator[str]:
    """Whether zones are in one piece, and what that costs."""
    for one in decision.standings:
        if one.is_in_pieces:
            clusters, pieces = count(one.n_clusters, "cluster"), one.figure("n_pieces")
            yield f"On the map, the {clusters} of {one.title} form {pieces:,.0f} pieces."
    if not (zones := decision.zones) or "contiguity_cost" not in zones.metrics:
        return
    if (cost := zones.metrics["contiguity_cost"]) is None:
        yield "To see what contiguity costs, give a -k that suits k-means too."
    elif cost < 0.0005:
        yield "Contiguity costs nothing here: the zones are as tight as the clusters of k-means."
    else:
        yield f"Contiguity makes the WCSS {cost:.{int(cost < 0.1)}%} higher than that of k-means."


def _of_zones(one: Standing, decision: Decision) -> str:
    best, figures, parts = decision.best, _beside_chance(one), _parts(one)
    if decision.zones:
        return f"The {count(one.n_clusters, 'cluster')} of {one.title} are not natural groups."
    if best and not best.divides:
        return (
            f"{one.title} answers another question: use its {parts} if every row needs one, "
            f"but they are not natural groups{figures}."
        )
    return (
        f"The {parts} of {one.title} can serve to divide the rows, "
        f"but are not natural groups{figures}."
    )


def _parts(one: Standing) -> str:
    """Clusters that are in pieces on the map are not called zones."""
    return count(one.n_clusters, "cluster" if one.is_in_pieces else "zone")


def _beside_chance(one: Standing) -> str:
    return f" ({silhouette})" if (silhouette := _silhouette(one, " against")) else ""


def _of_runner_up(one: Standing, best: Standing, decision: Decision) -> str:
    clusters = count(one.n_clusters, "cluster")
    if best.uses_time and not one.uses_time:
        return f"{one.title} ignores time: its {clusters} show only where the rows are."
    if one.name in decision.twins:
        return f"{one.title} groups nearly all rows in the same way."
    if one.n_clusters < 2:
        return f"{one.title} finds {'a single cluster' if one.n_clusters else 'only noise'}."
    if one.is_dust:
        return f"{one.title} finds {clusters}, too many and too small to use."
    if one.is_one_mass and not one.divides:
        return f"{one.title} puts {_percent(one.largest_share)} of {_all(decision)} in one cluster."
    if not one.is_real:
        return f"The {clusters} of {one.title} are not beyond chance."
    ours, theirs = best.figure("dbcv"), one.figure("dbcv")
    if one.divides or best.is_column:
        if theirs >= ours - 0.005:
            return f"The {clusters} of {one.title} are real too."
        return (
            f"The {clusters} of {one.title} are real too, but less well separated (DBCV "
            f"{theirs:.2f} against {ours:.2f})."
        )
    if (noise := one.figure("noise_share")) < 0.005:
        return f"{one.title} finds {clusters} that are real too."
    left = f"leaves {_percent(noise)} as noise"
    if best.divides:
        return (
            f"{one.title} finds {count(one.n_clusters, 'dense cluster')} and {left}: use it if "
            "you want only the hot spots."
        )
    return f"{one.title} finds {clusters} that are real too, and {left}."


def _beside_kmeans(column: Standing, has_groups: bool) -> str:
    own, rival = column.figure("silhouette"), column.figure("kmeans_silhouette")
    how = "more compact than" if own > rival + 0.02 else "about as compact as"
    how = "less compact than" if own < rival - 0.02 else how
    number = (
        "as many clusters in each group"
        if has_groups
        else f"the same {column.n_clusters:,} clusters"
    )
    return (
        f"{column.title} is {how} k-means with {number}: silhouette {own:.2f} against {rival:.2f}, "
        f"and {_percent(column.figure('explained_variation'))} of the variation explained against "
        f"{_percent(column.figure('kmeans_explained_variation'))}."
    )


def _next(step: NextStep, analysis: str | None) -> Iterator[str]:
    purpose = _PURPOSES[step.purpose].format(step.subject)
    if analysis:  # The command comes last and has no full stop, so that it can be copied.
        command = f"kmeans-pg {step.command} {analysis} {step.arguments}".strip()
        yield f"Next, to {purpose}: `{command}`"
    elif step.purpose is Purpose.CHOOSE:
        yield f"Next, {purpose}."
    elif step.arguments:
        yield f"Next, to {purpose}, try `{step.arguments}`"


def _silhouette(one: Standing, against: str = "") -> str:
    own, chance = map(one.metrics.get, ("silhouette", "silhouette_by_chance"))
    if own is None or chance is None:
        return ""
    if against:
        return f"silhouette {own:.2f}, against {chance:.2f} for random points"
    return f"silhouette is {own:.2f}, where random points over the same area get {chance:.2f}"


def _all(decision: Decision) -> str:
    return f"the {count(decision.n_rows, 'row')}" + " (by weight)" * decision.is_weighted


def _percent(share: float) -> str:
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"
