"""How an option is declared and read: once, for the command line, Python, SQL and arrays."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, NamedTuple

from kmeans_pg.errors import OptionError, closest
from kmeans_pg.input_limits import MAX_CANDIDATES, MAX_K
from kmeans_pg.words import printable

METRES = {"km": 1000.0, "m": 1.0, "mi": 1609.344, "ft": 0.3048}
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}

Options = dict[str, Any]  # Options as JSON values. Absent means inherited; None, the default.
Reader = Callable[[object], Any]


@dataclass(frozen=True)
class Option:
    """An option, and what it means when an analysis is run again."""

    default: Any  # Where it is None, the run may take it from the data.
    reader: Reader
    metavar: str
    help: str
    of_source: bool = False  # It refers to the source's columns, so a new source drops it.
    is_length: bool = False  # A bare number is dropped when the space gets another unit.
    starts_over: bool = False  # After a change, no earlier choice or centroid is reused.
    # A value that a run chose is kept, until one of these options changes...
    depends_on: tuple[str, ...] = ()
    chosen_by: tuple[str, ...] = ()  # ...or the option itself, or one of these, is given again.

    def read(self, value: object, spelling: str) -> Any:
        """Check a value that is text, or comes from Python or JSON."""
        try:
            return None if value is None else self.reader(value)
        except ValueError as error:
            wanted, *hint = error.args
            raise OptionError(
                f"{spelling} takes {wanted}, not {printable(repr(value), 80)}.", *hint
            ) from None


def option(default: Any, reader: Reader, metavar: str, help: str, **rerun: Any) -> Any:
    """A field of a dataclass that is an Option."""
    declaration = Option(default, reader, metavar, help, **rerun)
    return field(default=default, metadata={Option: declaration})


def options_of(owner: Any) -> dict[str, Option]:
    """The options that a dataclass declares."""
    return {f.name: f.metadata[Option] for f in fields(owner) if Option in f.metadata}


def read_arguments(owner: Any, **arguments: Any) -> dict[str, Any]:
    """Check a Python function's arguments by the options of the same names."""
    declared = options_of(owner)
    return {name: declared[name].read(value, name) for name, value in arguments.items()}


def read_argument(name: str, value: object, reader: Reader) -> Any:
    """Check an argument that is no option of a run."""
    return Option(None, reader, "", "").read("None" if value is None else value, name)


def flag(name: str) -> str:
    """How the command line spells an option."""
    return {"source": "--from", "k": "-k"}.get(name, "--" + name.replace("_", "-"))


def spell(options: Options) -> str:
    """Options as they would be typed."""
    import shlex

    def typed(value: Any) -> str:
        text = ",".join(value) if isinstance(value, list) else str(value)
        text = text.removesuffix(".0") if isinstance(value, float) else text
        return f'"{text}"' if "'" in text and not set(text) & set('"$`\\!') else shlex.quote(text)

    return " ".join(f"{flag(name)} {typed(value)}" for name, value in options.items())


def to_json(value: Any) -> Any:
    """A value that was read, in a form that reads back."""
    if hasattr(value, "json"):
        return value.json()
    return list(value) if isinstance(value, tuple) else value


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


class LengthRange(NamedTuple):
    low: Length
    high: Length

    def json(self) -> str:
        return f"{self.low.json()}..{self.high.json()}"


class Share(NamedTuple):
    """A part of a whole: 0.05 is 5%."""

    value: float

    def json(self) -> str:
        return f"{100 * self.value:.12g}%"


class Duration(NamedTuple):
    value: float
    unit: str

    @property
    def microseconds(self) -> int:
        return round(self.value * SECONDS[self.unit] * 1e6)

    def json(self) -> str:
        return f"{self.value:.15g}{self.unit}"


# The readers. The ValueError of each says what it takes, and may add a hint.


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or re.search("[\0\ud800-\udfff]", value):
        raise ValueError("valid text that is not empty")
    return value.strip()


def names(value: object) -> tuple[str, ...]:
    parts = value.split(",") if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        raise ValueError("names with commas between them")
    return tuple(dict.fromkeys(text(part) for part in parts if part.strip()))


@dataclass(frozen=True)
class OneOf:
    """A reader whose choices a form can list."""

    choices: tuple[str, ...]

    def __call__(self, value: object) -> str:
        if str(value).lower() not in (choices := self.choices):
            meant = closest(str(value), choices)
            hint = f'Did you mean "{meant}"?' if meant else ""
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}", hint)
        return str(value).lower()


def one_of(*choices: str) -> Reader:
    return OneOf(choices)


def _float(value: object) -> float:
    try:
        is_number = isinstance(value, str | Real) and not isinstance(value, bool)
        return float(value) if is_number else math.nan  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return math.nan


def number(low: float, high: float) -> Reader:
    def read(value: object) -> float:
        if not low <= _float(value) <= high:
            raise ValueError(f"a number from {low:g} to {high:g}")
        return _float(value)

    return read


def whole(low: int, high: int) -> Reader:
    def read(value: object) -> int:
        if not (low <= _float(value) <= high and _float(value).is_integer()):
            raise ValueError(f"a whole number from {low} to {high:,}")
        return int(value) if isinstance(value, Integral) else int(_float(value))

    return read


def positive(value: object, most: float = 1e100) -> float:
    if not 0 < _float(value) <= most:
        raise ValueError("a number above 0")
    return _float(value)


def share(value: object) -> Share:
    typed = str(value).strip()
    found = _float(typed[:-1]) / 100 if typed.endswith("%") else _float(value)
    if not 0 <= found < 1:
        raise ValueError("a share from 0% to below 100%, such as 5% or 0.05")
    return Share(found)


def span(value: object) -> Span:
    if isinstance(value, range) and value.step == 1:
        value = (value.start, value.stop - 1)
    ends = value.split("..") if isinstance(value, str) else value
    ends = ends if isinstance(ends, list | tuple) else [ends]
    if len(ends) not in (1, 2):
        raise ValueError("a number such as 10, or a range such as 2..30")
    try:
        found = Span(*map(whole(1, MAX_K), (ends[0], ends[-1])))
    except ValueError as error:
        raise ValueError(f"{error}, or a range such as 2..30") from None
    if not 0 <= found.high - found.low < MAX_CANDIDATES:
        raise ValueError(f"a rising range of at most {MAX_CANDIDATES} values")
    return found


def length(value: object) -> Length:
    if isinstance(value, Length):
        return value
    typed = str(value).strip().lower()
    unit = next((unit for unit in METRES if typed.endswith(unit)), "")
    try:
        return Length(positive(typed.removesuffix(unit)), unit)
    except ValueError:
        raise ValueError("a distance above 0, such as 25km, 500m, 10mi or 0.5") from None


def length_or_range(value: object) -> Length | LengthRange:
    """A single length may be 0."""
    if zero := re.fullmatch(
        rf"(?:0+\.?0*|\.0+) *({'|'.join(METRES)})?", str(value).strip().lower()
    ):
        return Length(0.0, zero[1] or "")
    ends = value.split("..") if isinstance(value, str) else value
    if isinstance(value, Length) or not (isinstance(ends, list | tuple) and len(ends) == 2):
        return length(value)
    low, high = map(length, ends)
    low = low._replace(unit=low.unit or high.unit)  # As in 1..5km.
    rises = low.value * METRES.get(low.unit, 1) < high.value * METRES.get(high.unit, 1)
    if not rises or bool(low.unit) != bool(high.unit):
        read_as = f"That is from {low.json()} to {high.json()}."
        raise ValueError("a distance, or a rising range such as 50m..2km", read_as)
    return LengthRange(low, high)


def duration(value: object) -> Duration:
    typed = f"{value.total_seconds()}s" if isinstance(value, timedelta) else str(value)
    match = re.fullmatch(rf"(.+?)({'|'.join(SECONDS)})", typed.strip().lower())
    if not (match and 0 <= _float(match[1]) * SECONDS[match[2]] < 1e12):
        raise ValueError(f"a span of time in {', '.join(SECONDS)}, such as 14d or 30min")
    return Duration(_float(match[1]), match[2])
