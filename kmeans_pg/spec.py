"""What to cluster, and how. Each option is declared here once, for the CLI, Python and SQL."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, NamedTuple

from kmeans_pg.errors import OptionError, suggest

MAX_POINTS = 50_000_000
MAX_K = 10_000
MAX_CANDIDATES = 200
MAX_FEATURES = 50
MAX_HISTORY = 5_000_000  # Centroids: k times the iterations.
MAX_GROUPS = 10_000
MAX_CLUSTERS = 100_000  # In one result; or one for every five points, if that is more.
MAX_TEXT_BYTES = 255
ALGORITHMS = ("kmeans", "dbscan", "hdbscan")
METRES = {"km": 1000.0, "m": 1.0, "mi": 1609.344, "ft": 0.3048}

Options = dict[str, Any]  # Options as JSON values. Absent means inherited; None, the default.


class Ref(NamedTuple):
    """NAME, NAME@3 or NAME@3:dbscan."""

    analysis: str
    version: int | None = None
    algorithm: str | None = None

    @classmethod
    def parse(cls, text: object) -> "Ref":
        match = re.fullmatch(r"([^@:]+)(?:@([0-9]{1,9}))?(?::(.+))?", str(text))
        if not match:
            raise OptionError(f'"{text}" names no result.', "Write NAME, NAME@3 or NAME@3:dbscan.")
        return cls(check_name(match[1]), int(match[2]) if match[2] else None, match[3])

    def __str__(self) -> str:
        version = "" if self.version is None else f"@{self.version}"
        return self.analysis + version + (f":{self.algorithm}" if self.algorithm else "")


def check_name(name: str) -> str:
    """An analysis's name, which is short enough to be part of its layers' names."""
    if not isinstance(name, str) or not re.fullmatch(r"[a-z_][a-z0-9_]{0,29}", name):
        raise OptionError(
            f'"{name}" cannot name an analysis.',
            "Use up to 30 lower-case letters, digits and underscores, with no digit first.",
        )
    return name


class Span(NamedTuple):
    """The values of k to try, both ends included."""

    low: int
    high: int

    def json(self) -> int | str:
        return self.low if self.low == self.high else f"{self.low}..{self.high}"


class Length(NamedTuple):
    """A distance. With no unit, it is in the unit of the space."""

    value: float
    unit: str = ""

    def json(self) -> float | str:
        return f"{self.value:.15g}{self.unit}" if self.unit else self.value


# Each reader takes an option as text or as a Python or JSON value.
# Its ValueError says what it wants.


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or re.search("[\0\ud800-\udfff]", value):
        raise ValueError("valid text that is not empty")
    return value.strip()


def _names(value: object) -> tuple[str, ...]:
    parts = value.split(",") if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        raise ValueError("names with commas between them")
    return tuple(dict.fromkeys(_text(part) for part in parts if part.strip()))


def _one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return str(value).lower()

    return read


def _float(value: object) -> float:
    try:
        is_number = isinstance(value, str | Real) and not isinstance(value, bool)
        return float(value) if is_number else math.nan  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return math.nan


def _number(low: float, high: float) -> Callable[[object], float]:
    def read(value: object) -> float:
        if not low <= _float(value) <= high:
            raise ValueError(f"a number from {low:g} to {high:g}")
        return _float(value)

    return read


def _whole(low: int, high: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if not (low <= _float(value) <= high and _float(value).is_integer()):
            raise ValueError(f"a whole number from {low} to {high:,}")
        return int(_float(value))

    return read


def _positive(value: object) -> float:
    if not 0 < _float(value) < 1e100:
        raise ValueError("a number above 0")
    return _float(value)


def _span(value: object) -> Span:
    if isinstance(value, range) and value.step == 1:
        value = (value.start, value.stop - 1)
    ends = value.split("..") if isinstance(value, str) else value
    ends = ends if isinstance(ends, list | tuple) else [ends]
    if len(ends) not in (1, 2):
        raise ValueError("a number such as 10, or a range such as 2..30")
    try:
        span = Span(*map(_whole(1, MAX_K), (ends[0], ends[-1])))
    except ValueError as error:
        raise ValueError(f"{error}, or a range such as 2..30") from None
    if not 0 <= span.high - span.low < MAX_CANDIDATES:
        raise ValueError(f"a rising range of at most {MAX_CANDIDATES} values")
    return span


def _length(value: object) -> Length:
    if isinstance(value, Length):
        return value
    text = str(value).strip().lower()
    unit = next((unit for unit in METRES if text.endswith(unit)), "")
    try:
        return Length(_positive(text.removesuffix(unit)), unit)
    except ValueError:
        raise ValueError("a distance above 0, such as 25km, 500m, 10mi or 0.5") from None


def _algorithms(value: object) -> tuple[str, ...]:
    names = [name if name.startswith("column:") else name.lower() for name in _names(value)]
    if not names or any(n not in ALGORITHMS and not re.fullmatch("column:.+", n) for n in names):
        raise ValueError(f"some of {', '.join(ALGORITHMS)} and column:NAME")
    return tuple(dict.fromkeys(names))


def _option(default: Any, read: Callable[[object], Any], metavar: str, help: str) -> Any:
    return field(default=default, metadata={"read": read, "metavar": metavar, "help": help})


@dataclass(frozen=True)
class Spec:
    """The options of a run. Where a default is None, the run takes it from the data."""

    source: str = _option("ghcnd.stations", _text, "TABLE", "The table or view to cluster.")
    where: str | None = _option(None, _text, "SQL", "Only the rows that meet this condition.")
    id: str | None = _option(
        None, _text, "COLUMN", 'The unique key. By default the primary key, else "id".'
    )
    geometry: str | None = _option(None, _text, "COLUMN", "The geometry, if there are several.")
    label: str | None = _option(
        None, _text, "COLUMN", 'What to call each point on maps. By default "name".'
    )
    algorithms: tuple[str, ...] = _option(
        ("kmeans", "dbscan"),
        _algorithms,
        "LIST",
        "Of kmeans, dbscan, hdbscan and column:NAME, with commas between.",
    )
    k: Span | None = _option(
        None,
        _span,
        "K|LOW..HIGH",
        "How many clusters, or a range to try. By default 2..20, or the fewest under a limit.",
    )
    choose: str = _option(
        "silhouette",
        _one_of("silhouette", "elbow", "gap"),
        "CRITERION",
        "Pick k from a range by silhouette, elbow or gap.",
    )
    init: str = _option(
        "search",
        _one_of("search", "k-means++", "random", "farthest"),
        "START",
        "search, or plain Lloyd from k-means++, random or farthest.",
    )
    restarts: int = _option(1, _whole(1, 1000), "N", "Keep the best of this many fits.")
    seed: int = _option(0, _whole(0, 2**32 - 1), "N", "Seed of every random choice.")
    tol: float | None = _option(
        None, _number(0, 1e100), "X", "Stop when the centroids' shifts sum to less than this."
    )
    max_iter: int = _option(500, _whole(1, 10_000), "N", "Stop after this many steps.")
    space: str | None = _option(
        None,
        _one_of("geodesic", "planar"),
        "SPACE",
        "geodesic (metres on the globe) or planar. By default planar only for SRID 0.",
    )
    metric: str = _option(
        "euclidean",
        _one_of("euclidean", "manhattan"),
        "METRIC",
        "euclidean, or on the plane manhattan (k-medians).",
    )
    features: tuple[str, ...] = _option(
        (), _names, "COLUMNS", "Attributes to cluster by as well, with commas between."
    )
    location_share: float = _option(
        0.5, _number(0, 1), "SHARE", "Location's share of the variance beside --features."
    )
    weight: str | None = _option(None, _text, "COLUMN", "How much each row counts.")
    eps: Length | None = _option(
        None, _length, "DISTANCE", "DBSCAN's reach, such as 25km. By default from the data."
    )
    min_points: float | None = _option(
        None,
        _positive,
        "N",
        "DBSCAN: points within eps of a core point, itself included. By default 5. "
        "With --weight it is a weight, by default that of 5 average rows.",
    )
    min_size: int | None = _option(
        None, _whole(1, MAX_POINTS), "N", "k-means: at least this many points in a cluster."
    )
    max_size: int | None = _option(
        None, _whole(1, MAX_POINTS), "N", "k-means: at most this many points in a cluster."
    )
    max_weight: float | None = _option(
        None, _positive, "X", "k-means: at most this much --weight in a cluster."
    )
    max_radius: Length | None = _option(
        None, _length, "DISTANCE", "k-means: no point farther from its centroid, such as 100km."
    )
    by: str | None = _option(None, _text, "COLUMN", "Cluster each of this column's groups apart.")
    stability: int = _option(0, _whole(0, 1000), "N", "Refit on this many resamples.")

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> "Spec":
        """Check options that came from the command line, from Python or as JSON."""
        spec = cls(**{name: value for name, value in _read(options).items() if value is not None})
        if len(spec.features) > MAX_FEATURES:
            raise OptionError(
                f"There are {len(spec.features)} features; the limit is {MAX_FEATURES}.",
                "Name fewer --features, or combine some in a view.",
            )
        if spec.k and spec.k.high * spec.max_iter > MAX_HISTORY:
            raise OptionError(
                f"k times --max-iter may be at most {MAX_HISTORY:,}, as every step is stored.",
                f"Give a --max-iter of at most {MAX_HISTORY // spec.k.high:,}.",
            )
        return spec

    def check_limits(self) -> None:
        """Refuse limits that cannot go with the other options, once those are all known."""
        if not self.limits:
            return
        limit = flag(next(iter(self.limits)))
        if "kmeans" not in self.algorithms:
            raise OptionError(
                f"{limit} limits only k-means, which is not among the algorithms.",
                f"Add kmeans to --algorithms, or --unset {limit[2:]}.",
            )
        check_sizes(self.min_size, self.max_size)
        if self.max_weight and not self.weight:
            raise OptionError(
                "--max-weight needs a --weight column.", "To limit the count, use --max-size."
            )
        if self.chooses_k and self.choose == "gap":
            raise OptionError(
                f"The gap statistic compares with uniform points, to which {limit} does not apply.",
                "Choose by silhouette or elbow.",
            )
        if not self.k and not self.chooses_k and self.init != "search":
            raise OptionError(
                f"--init {self.init} needs a -k: only the search finds the fewest clusters."
            )

    @property
    def limits(self) -> Options:
        """The limits that are set, as JSON values."""
        return {name: _json(getattr(self, name)) for name in LIMITS if getattr(self, name)}

    @property
    def chooses_k(self) -> bool:
        """Whether k is picked from a range. With an upper limit and no k, it is the fewest."""
        return self.k.low < self.k.high if self.k else not self.limits.keys() - {"min_size"}

    def json(self) -> Options:
        """Every option, as JSON values that `parse` reads back."""
        return {name: _json(getattr(self, name)) for name in OPTIONS}

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns whose values are labels to score."""
        return tuple(a.removeprefix("column:") for a in self.algorithms if a.startswith("column:"))

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns that are read as text."""
        return (*self.columns, self.by) if self.by else self.columns


OPTIONS = {option.name: option for option in fields(Spec)}
COLUMN_OPTIONS = ("where", "id", "geometry", "label", "features", "weight", "max_weight", "by")
LIMITS = ("min_size", "max_size", "max_weight", "max_radius")


def stored_spec(stored: Options) -> Options:
    """A version's spec, with the default of each option that its release did not have."""
    return Spec().json() | stored


def check_sizes(least: int | None, most: int | None) -> None:
    if least and most and least > most:
        raise OptionError(
            f"No cluster has at least {least:,} points and at most {most:,}.",
            "Lower the minimum size, or raise the maximum.",
        )


def flag(name: str) -> str:
    """How the command line spells an option."""
    return {"source": "--from", "k": "-k"}.get(name, "--" + name.replace("_", "-"))


def spell(options: Options) -> str:
    """Options as they would be typed."""
    import shlex

    def typed(value: Any) -> str:
        text = ",".join(value) if isinstance(value, list) else str(value)
        return f'"{text}"' if "'" in text and not set(text) & set('"$`\\!') else shlex.quote(text)

    return " ".join(f"{flag(name)} {typed(options[name])}" for name in OPTIONS if name in options)


def normalise(options: Mapping[str, Any]) -> Options:
    """Checked options under their own names, as JSON values."""
    return {name: _json(value) for name, value in _read(options).items()}


def _read(options: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for given, value in options.items():
        name = given.lstrip("-").replace("-", "_")
        name = "source" if name == "from" else name
        if name not in OPTIONS:
            raise OptionError(f'There is no option "{given}".', suggest(name, OPTIONS))
        try:
            values[name] = None if value is None else OPTIONS[name].metadata["read"](value)
        except ValueError as error:
            raise OptionError(f"{flag(name)} takes {error}, not {value!r}.") from None
    return values


def _json(value: Any) -> Any:
    if isinstance(value, Span | Length):
        return value.json()
    return list(value) if isinstance(value, tuple) else value
