"""A Processing parameter for each declared option, and the spec that their values come to."""

import re
from typing import Any

from qgis.core import (
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterField,
    QgsProcessingParameterString,
)

from kmeans_pg.algorithms import title_of
from kmeans_pg.errors import OptionError, suggest
from kmeans_pg.qgis_plugin.declarations import DECLARED

OPTIONS = {option["name"]: option for option in DECLARED["options"]}
# QGIS 3.22 cannot show a list of names to tick, so each algorithm is a parameter of its own.
SWITCHES = [name for name in DECLARED["algorithms"] if not OPTIONS[name]["is_column"]]
MAIN = *SWITCHES, "k", "eps", "features", "weight"  # The others are advanced parameters.

# An option that is not listed here is titled by its name, and takes a field of any type.
_TITLES = {
    **{name: title_of(name) for name in SWITCHES},
    "contiguous": "Contiguous zones",
    "k": "Number of clusters",
    "eps": "DBSCAN's radius",
    "features": "Fields to cluster by as well",
    "id": "Unique key",
    "describe": "Fields to profile",
    "by": "Cluster each group apart, by",
    "column": "Compare with the groups of",
    "stability": "Resamples for stability",
    "choose": "Choose k by",
    "init": "Start of k-means",
    "tol": "Tolerance",
    "fresh": "Ignore the previous version's centroids",
    "max_iter": "Most iterations",
}
_EXAMPLES = {"k": "10 or 2..30", "eps": "25km or 50m..2km"}
_FIELD_TYPES = {
    "features": QgsProcessingParameterField.Numeric,
    "weight": QgsProcessingParameterField.Numeric,
    "time": QgsProcessingParameterField.DateTime,
}
_FLAGS = {option["flag"]: name for name, option in OPTIONS.items()} | {"--fresh": "fresh"}


def title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def as_in_dialog(message: str) -> str:
    """A message with parameters' titles in place of the command line's flags."""
    message = re.sub(r" Next, [^:.]*: `kmeans-pg report \w+`", "", message)  # The map is there.
    message = re.sub(r"`kmeans-pg run \w+ ([^`]*)`", r"run it again with \1.", message)
    message = re.sub(r"--unset ([\w-]+)", lambda m: f"no {'-' * min(len(m[1]), 2)}{m[1]}", message)
    message = message.replace("--algorithms", "the algorithms")
    flags = "|".join(_FLAGS)
    return re.sub(rf"(?<![\w-])({flags})(?![\w-])", lambda m: f"“{title(_FLAGS[m[0]])}”", message)


def parameter(name: str) -> Any:
    """Text is passed on as it is, for the worker to check as it would on the command line."""
    option = OPTIONS[name]
    named = name.upper(), title(name)
    default, choices, many = option["default"], option["choices"], option["is_list"]
    if option["is_column"]:
        kind = _FIELD_TYPES.get(name, QgsProcessingParameterField.Any)
        return QgsProcessingParameterField(*named, None, "INPUT", kind, many, optional=True)
    if isinstance(default, bool):
        return QgsProcessingParameterBoolean(*named, default)
    if choices:
        return QgsProcessingParameterEnum(
            *named, choices, False, default, optional=default is None, usesStaticStrings=True
        )
    example = f", such as {_EXAMPLES[name]}" if name in _EXAMPLES else ""
    shown = None if default is None else ",".join(default) if many else str(default)
    return QgsProcessingParameterString(named[0], named[1] + example, shown, optional=True)


def values(algorithm: Any, given: dict[str, Any], context: Any) -> dict[str, Any]:
    """Every option. One that is empty is None, so that it is not inherited from an earlier run."""
    found = {}
    for name, option in OPTIONS.items():
        asked = given, name.upper(), context
        if isinstance(option["default"], bool):
            value = algorithm.parameterAsBoolean(*asked)
        elif option["is_column"] and option["is_list"]:
            value = algorithm.parameterAsFields(*asked) or None
        else:
            value = algorithm.parameterAsString(*asked) or None
        is_default = name not in SWITCHES and str(value) == str(option["default"])
        found[name] = None if is_default else value
    if not any(found[name] for name in DECLARED["algorithms"]):
        raise OptionError("Tick at least one algorithm.")
    return found


def fields_in(spec: dict[str, Any], known: list[str]) -> list[str]:
    """The fields that the options name."""
    named: list[str] = []
    for name, value in spec.items():
        if value and OPTIONS[name]["is_column"]:
            named += value if OPTIONS[name]["is_list"] else [value]
    for field in named:
        if field not in known:
            raise OptionError(f'The layer has no field "{field}".', suggest(field, known))
    return list(dict.fromkeys(named))


def for_table(spec: dict[str, Any], columns: dict[str, str]) -> dict[str, Any]:
    """The spec as kmeans.submit takes it, given the column that holds each field."""
    spec = dict(spec)
    for name, value in spec.items():
        if value and OPTIONS[name]["is_column"]:
            spec[name] = [columns[v] for v in value] if OPTIONS[name]["is_list"] else columns[value]
    asked = {name: spec.pop(name) for name in DECLARED["algorithms"]}
    chosen = [n if n in SWITCHES else f"{n}:{value}" for n, value in asked.items() if value]
    return spec | {"algorithms": chosen}
