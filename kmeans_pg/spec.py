"""What to cluster, and how: an analysis's name, and the options of a run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from kmeans_pg import algorithms, messages
from kmeans_pg.algorithms import Algorithm
from kmeans_pg.errors import OptionError, suggest
from kmeans_pg.input_limits import MAX_DESCRIBED, MAX_FEATURES
from kmeans_pg.messages import Finding
from kmeans_pg.options import (
    Option,
    Options,
    flag,
    names,
    number,
    one_of,
    option,
    options_of,
    text,
    to_json,
    whole,
)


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


def _column(help: str, **rerun: Any) -> Any:
    return option(None, text, "COLUMN", help, of_source=True, **rerun)


@dataclass(frozen=True)
class Spec:
    """The options that every run has. Each algorithm declares its own."""

    source: str = option(
        "ghcnd.stations",
        text,
        "TABLE|FILE",
        "The table, view or file to cluster.",
        starts_over=True,
    )
    where: str | None = option(
        None, text, "SQL", "Only the rows that meet this condition.", of_source=True
    )
    id: str | None = _column('The unique key. By default the primary key, else "id".')
    geometry: str | None = _column("The geometry, if there are several.")
    label: str | None = _column('What to call each point on maps. By default "name".')
    algorithms: tuple[str, ...] = option(
        ("kmeans", "dbscan"),
        algorithms.read_names,
        "LIST",
        f"Of {algorithms.usage()}, with commas between.",
    )
    space: str | None = option(
        None,
        one_of("geodesic", "planar"),
        "SPACE",
        "geodesic (metres on the globe) or planar. By default planar only for SRID 0.",
        starts_over=True,
    )
    features: tuple[str, ...] = option(
        (),
        names,
        "COLUMNS",
        "Attributes to cluster by as well, with commas between.",
        of_source=True,
        starts_over=True,
    )
    location_share: float = option(
        0.5, number(0, 1), "SHARE", "Location's share of the variance beside --features."
    )
    describe: tuple[str, ...] = option(
        (), names, "COLUMNS", "Profile these columns without clustering by them.", of_source=True
    )
    adjacency: str = option(
        "queen",
        one_of("queen", "rook"),
        "RULE",
        "Which polygons are neighbours: queen (a corner will do) or rook (a length of border).",
    )
    weight: str | None = _column("How much each row counts.")
    time: str | None = _column("Each row's date or timestamp, for --within.", starts_over=True)
    by: str | None = _column("Cluster each of this column's groups apart.", starts_over=True)
    stability: int = option(0, whole(0, 1000), "N", "Refit on this many resamples.")
    seed: int = option(0, whole(0, 2**64 - 1), "N", "Seed of every random choice.")
    algorithm_options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> "Spec":
        """Check options that came from the command line, from Python or as JSON."""
        values = {name: value for name, value in _read(options).items() if value is not None}
        shared = {name: values.pop(name) for name in options_of(cls).keys() & values}
        spec = cls(**shared, algorithm_options=values)
        if len(spec.features) > MAX_FEATURES:
            raise OptionError(
                f"There are {len(spec.features)} features; the limit is {MAX_FEATURES}.",
                "Name fewer --features, or combine some in a view.",
            )
        if len(spec.describe) > MAX_DESCRIBED:
            raise OptionError(
                f"--describe has {len(spec.describe)} columns; the limit is {MAX_DESCRIBED}."
            )
        for name in spec.algorithms:
            spec.algorithm(name).check(spec)
        return spec

    def algorithm(self, name: str) -> Algorithm:
        """One of the algorithms, with its options."""
        return algorithms.make(name, self.algorithm_options)

    def in_space_of(self, srid: int) -> "Spec":
        """The spec with its space, for rows of this SRID."""
        return replace(self, space=self.space or ("geodesic" if srid else "planar"))

    def assumed_space(self, srid: int) -> Iterator[Finding]:
        if srid == 0 and self.space != "planar":
            reading = "longitude and latitude" if self.space else "planar, in its own units"
            yield messages.NO_SRID(source=self.source, reading=reading)

    def unused(self, given: Options) -> Iterator[Finding]:
        """The given options that belong to algorithms which do not run."""
        running = {name.partition(":")[0] for name in self.algorithms}
        for name in sorted(given.keys() & self.algorithm_options.keys()):
            if running.isdisjoint(users := algorithms.users_of(name)):
                yield messages.UNUSED(flag=flag(name), users=" and ".join(users))

    def srid_of(self, srid: int) -> int:
        """The SRID in which a version stores rows that were read in this one."""
        return 4326 if self.space == "geodesic" else srid

    def json(self) -> Options:
        """Every option, as JSON values that `parse` reads back."""
        values = vars(self) | self.algorithm_options
        return {name: to_json(values.get(name, o.default)) for name, o in all_options().items()}

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns that are read as text."""
        columns = (*(self.algorithm(name).column for name in self.algorithms), self.by)
        return tuple(filter(None, columns))


def all_options() -> dict[str, Option]:
    """The options of a run, and then those of each algorithm."""
    owners = Spec, *algorithms.REGISTERED.values()
    return {name: one for owner in owners for name, one in options_of(owner).items()}


def stored_spec(stored: Options) -> Options:
    """A version's spec, with the default of each option that its release did not have."""
    return Spec().json() | stored


def in_order(options: Options) -> Options:
    """The options in the order in which they are declared."""
    return {name: options[name] for name in all_options() if name in options}


def normalise(options: Mapping[str, Any]) -> Options:
    """Checked options under their own names, as JSON values."""
    return {name: to_json(value) for name, value in _read(options).items()}


def _read(options: Mapping[str, Any]) -> dict[str, Any]:
    values, declared = {}, all_options()
    for given, value in options.items():
        name = given.lstrip("-").replace("-", "_")
        name = "source" if name == "from" else name
        if name not in declared:
            raise OptionError(f'There is no option "{given}".', suggest(name, declared))
        values[name] = declared[name].read(value, flag(name))
    return values
