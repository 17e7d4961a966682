"""All that a run can say of what it found. Calling a Message with the facts gives a Finding."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from kmeans_pg import progress
from kmeans_pg.words import group_list


class Message(NamedTuple):
    template: str
    for_groups: str = ""  # What to say once instead, in a run with --by.
    is_warning: bool = False

    def __call__(self, **facts: Any) -> "Finding":
        return Finding(self, facts)


class Finding(NamedTuple):
    message: Message
    facts: dict[str, Any]

    def __str__(self) -> str:
        return self.message.template.format(**self.facts)


def report(findings: Iterable[Finding]) -> None:
    """Tell the user."""
    for finding in findings:
        (progress.warn if finding.message.is_warning else progress.note)(str(finding))


def merge_groups(findings: dict[str, list[Finding]]) -> list[Finding]:
    """The groups' findings, each once. A warning names its groups. A note must hold for all."""
    alike = defaultdict(list)
    for group, own in findings.items():
        for message, facts in own:
            template = message.for_groups or message.template
            if message.is_warning and not message.for_groups:
                template = "In {groups}: " + template
            words = template.format(**facts, groups="")
            alike[message._replace(template=template), words].append((group, facts))
    return [
        message(**found[0][1], groups=group_list([group for group, _ in found]))
        for (message, _), found in alike.items()
        if message.is_warning or message.for_groups or len(found) == len(findings)
    ]


def _warning(template: str, for_groups: str = "") -> Message:
    return Message(template, for_groups, is_warning=True)


# Options

NEW_ANALYSIS = Message("{name} is a new analysis, of {source}. {advice}")
INHERITED = Message("Inherited from {version}: {options}")
UNUSED = _warning("{flag} has no effect, as it is only for {users}. See --algorithms.")
STALE_LENGTHS = _warning("Dropped {options}, as distances now have another unit.")
KEPT = Message(
    "Kept {option} = {value}, as chosen before. --fresh chooses anew.",
    "Kept each group's {option}, as chosen before. --fresh chooses anew.",
)
CHOSEN_AGAIN = Message(
    "Chose {options} again, as the rows have changed: there were {rows:,} at the last choice, "
    "and {changed:,} have come or gone since.",
    "Chose {options} again in {groups}, as the rows have changed much since the last choice.",
)

# Rows

NO_SRID = Message("{source} has no SRID, so it is taken as {reading}.")
SKIPPED = _warning("Skipped {rows}: {reason}. See kmeans.skipped.")
CONSTANT_FEATURE = _warning('"{name}" is the same in every row, so it has no effect.')
OUTLIERS = _warning(
    "Found {count}, far from the other rows in location or in a feature: {ids}. "
    "Outliers get a label, but no automatic choice depends on them."
)
_HEIGHT = (
    "The geometries have Z values, which are ignored. To use them, make a view of `{query}`, "
    "and run --from it with {options}"
)
HEIGHT = Message(_HEIGHT + ".")
HEIGHT_AS_DISTANCE = Message(
    _HEIGHT + " --location-share {share} "
    "(this share counts height like distance; a lower one counts it more)."
)

# k-means

_EACH_K = "Chose k for each group. See kmeans.group_metrics."
CHOSE_K = Message("Chose k = {k} from {span}, by the {criterion}.", _EACH_K)
CANNOT_CHOOSE_K = _warning(
    "The {criterion} cannot choose from {span} here, so k is {k}, the lowest.",
    "The {criterion} cannot choose k in {groups}, so it is the lowest there.",
)
CRITERIA_DISAGREE = Message("The criteria disagree on k: {picks}.")
K_AT_TOP = Message("k = {k} is at the top end of the range. A higher k may be better.")
K_AT_BOTTOM = Message("k = {k} is at the low end of the range. A lower k may be better.")
NATURAL_K = Message(
    "Chose k = {k}, a natural number of clusters: {reason}.",
    "Found a natural k in {groups}. See kmeans.group_metrics.",
)
GAINS_MORE = "the last cluster gains {ratio} times as much as any of the next three"
ALL_SEPARATED = "each is clearly separated from the others"
NO_NATURAL_K = Message(
    "There is no natural k{among}, so other numbers of clusters are just as valid. "
    "k = {k} is {reason}. For another number, give -k.",
    "There is no natural k in {groups}, so other numbers of clusters are just as valid there. "
    "See kmeans.group_metrics.",
)
EXPLAINS_ENOUGH = "the fewest that explain 90% of the variation"
MOST_PARTS = "the most that the default gives: 12, or the square root of half the rows if less"
NEAREST_ALLOWED = "the nearest allowed to the default division"
NATURAL_K_ELSEWHERE = Message(
    "k = {k} is a natural number of clusters here, but the range or the limits rule it out.",
    "The range or the limits rule out the natural k in {groups}.",
)
FEW_UNIQUE_POINTS = Message("There are {n:,} unique points, so k goes no higher.")
FEWER_CLUSTERS = _warning("Too few points for k = {k:,}, so there are fewer clusters.")
NOT_CONVERGED = _warning(
    "k-means stopped at --max-iter {max_iter:,} before it had converged. "
    "It is stored as not converged."
)
METRIC_OF_KMEANS = Message("--metric is for k-means. The other algorithms use straight lines.")
LIMITS_OF_SOME = Message(
    "The limits hold for {titles} only. The other algorithms run without them."
)
FEWEST_CLUSTERS = Message("The fewest clusters found for {limits}: {k}.", _EACH_K)
LIMITS_NARROW_K = Message("Of {span}, the limits allow {allowed}.")
KEPT_K_FAILS = Message("k = {k:,} no longer meets the limits, so k is chosen again.")
SPLIT_ROWS = Message(
    "To meet the limits, {rows} had to cross a border. "
    "predict gives the cluster on the other side.",
    "To meet the limits, some rows in {groups} had to cross a border. "
    "predict gives the cluster on the other side.",
)
NO_TERRITORIES = Message(
    "There are no territories, as {reason}.", "There are no territories in {groups}, as {reason}."
)
LIGHT_ROWS_MOVE = "a limit on size moves light rows farther than heavy ones"
RADIUS_BENDS = "the radius keeps some rows out of the cluster on their side of a border"
MANY_SPLIT_ROWS = "too many rows would lie outside their own"
RADIUS_UNIT = "Does --max-radius lack a unit, as in 100km?"
MOSTLY_ALONE = _warning(f"Most points are alone. {RADIUS_UNIT}")

# Contiguous zones

SAME_K = Message(
    "k = {k:,} for {title} too, so that the results can be compared.",
    "Each group has the same k for {title} too, so that the results can be compared.",
)
MOST_ZONES = Message("The most zones found for {limits}: {k:,}.", _EACH_K)
ISLANDS = Message(
    "Joined {islands} to the nearest neighbour, so a zone may cross a gap: {links}.",
    "In {groups}, joined {islands} to the nearest neighbour, so a zone may cross a gap: {links}.",
)
_APART = "shapes touch no other, so neighbours come from a triangulation of their centroids."
SHAPES_APART = Message(f"Most {_APART}", f"In {{groups}}, most {_APART}")

# Density

_EACH_EPS = "Chose eps for each group. See kmeans.group_metrics."
CHOSE_EPS = Message(
    "Chose eps {eps} with min-points {min_points:,.15g}, where large clusters last longest.",
    _EACH_EPS,
)
CHOSE_EPS_AT_KNEE = Message("Chose eps {eps}, by the knee of the k-distance curve.", _EACH_EPS)
CHOSE_EPS_WITHOUT_TIME = Message("Chose eps {eps}, which suits the locations alone.", _EACH_EPS)
CHOSE_TOUCHING = Message(
    "Chose eps 0 with min-points {min_points:,.15g}: shapes that touch are neighbours.", _EACH_EPS
)
MEASURES_GAPS = Message("DBSCAN measures the gaps between shapes, not between their centroids.")
EPS_AT_END = Message("eps {eps} is at an end of the range. A wider range may find a better one.")
ONLY_NOISE = _warning(
    "{title} found only noise{at}. Try {advice}.", "{title} found only noise in {groups}."
)
EPS_LACKS_UNIT = _warning(
    "DBSCAN found only noise at eps {metres:,.6g} m. "
    "Does --eps lack a unit, as in {value:g}km? If not, try a larger one."
)
MIN_POINTS_IS_WEIGHT = _warning(
    "With --weight, --min-points counts weight, so most rows are core alone. "
    "For {given:,.15g} average rows, give --min-points {meant:.15g}."
)
EPS_IN_DEVIATIONS = Message("With attributes alone, DBSCAN's eps is in standard deviations.")
EPS_WITH_FEATURES = Message("DBSCAN's eps measures place and attributes together: {rates}.")
EXCHANGE_RATE = "a difference of 1 in {name} counts as {scale} {unit}"
IGNORES_TIME = Message("{title} does not use --time. It clusters the rows of all times together.")
