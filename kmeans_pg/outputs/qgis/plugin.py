"""The zip of the QGIS plugin: its own folder, the code that it shares, and the declarations."""

import inspect
import json
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from kmeans_pg import __version__, algorithms, records, spec
from kmeans_pg.options import OneOf, flag, to_json
from kmeans_pg.outputs.qgis.styles import OLDEST_QGIS

NAME = "kmeans_pg_qgis"  # Not kmeans_pg, which it would hide from QGIS's Python console.

_PACKAGE = Path(__file__).parents[2]
_FROM_LAYER = "source", "where", "geometry"
_METADATA = f"""\
[general]
name=kmeans_pg
version={__version__}
qgisMinimumVersion={OLDEST_QGIS}
description=Cluster layers with k-means, DBSCAN and more, and compare the results
about=Its algorithms are in the Processing Toolbox. They need a PostGIS database that has kmeans_pg.
author=kmeans_pg
email=
icon=icon.svg
category=Database
tags=cluster,k-means,dbscan,postgis
hasProcessingProvider=yes
"""


def zipped(schema: str, connection: str | None) -> bytes:
    """`connection` is one for QGIS to save."""
    own = _PACKAGE / "qgis_plugin"
    files = {path.name: path.read_text(encoding="utf-8") for path in sorted(own.glob("*.*"))}
    files |= _shared("".join(files.values()))
    declared = {
        "options": list(_options()),
        "algorithms": list(algorithms.REGISTERED),
        "schema": schema,
        "connection": connection,
    }
    files |= {"declarations.json": json.dumps(declared, indent=1), "metadata.txt": _METADATA}
    with ZipFile(packed := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(f"{NAME}/{name}", _moved(text) if name.endswith(".py") else text)
    return packed.getvalue()


def _options() -> Iterator[dict[str, Any]]:
    """A switch or a field for each algorithm, and each option that a layer does not settle."""
    declared = spec.all_options()
    chosen = declared.pop("algorithms").default
    for name, kind in algorithms.REGISTERED.items():
        yield {
            "name": name,
            "flag": f"{name}:NAME",
            "help": (inspect.getdoc(inspect.getmodule(kind)) or "").partition("\n\n")[0],
            "default": None if kind.takes_column else name in chosen,
            "choices": None,
            "is_column": kind.takes_column,
            "is_list": False,
        }
    for name, option in declared.items():
        if name not in _FROM_LAYER:
            yield {
                "name": name,
                "flag": flag(name),
                "help": option.help.replace(", with commas between", ""),
                "default": to_json(option.default),
                "choices": option.reader.choices if isinstance(option.reader, OneOf) else None,
                "is_column": option.metavar.startswith("COLUMN"),
                "is_list": isinstance(option.default, tuple),
            }


def _shared(code: str) -> dict[str, str]:
    """The modules that this code imports, and those that they do."""
    excerpts, found = _excerpts(), {}
    wanted = list(_imports(code))
    for module in wanted:
        if (name := f"shared/{module}.py") not in found and not module.startswith("qgis_plugin"):
            found[name] = excerpts.get(module) or (_PACKAGE / f"{module}.py").read_text("utf-8")
            wanted += _imports(found[name])
    folders = {folder for name in found for folder in Path(name).parents[:-1]}
    return found | {f"{folder.as_posix()}/__init__.py": "" for folder in sorted(folders)}


def _imports(code: str) -> Iterator[str]:
    """Paths in the package, such as outputs/qgis/styles."""
    for module, names in re.findall(r"from kmeans_pg\.([\w.]+) import (\([^)]*|.*)", code):
        path = module.replace(".", "/")
        paths = [f"{path}/{name}" for name in re.findall(r"\w+", names)]
        yield from [one for one in paths if (_PACKAGE / f"{one}.py").exists()] or [path]


def _excerpts() -> dict[str, str]:
    """What the plugin needs of modules that import NumPy."""

    def module(*parts: Any) -> str:
        return "\n".join(p if isinstance(p, str) else "\n" + inspect.getsource(p) for p in parts)

    titles = {name: kind.title for name, kind in algorithms.REGISTERED.items()}
    capabilities = {each.name: each.value for each in algorithms.Capability}
    return {
        "algorithms": module(
            "from types import SimpleNamespace",
            f"Capability = SimpleNamespace(**{capabilities})",
            f"REGISTERED = {{name: SimpleNamespace(title=t) for name, t in {titles}.items()}}",
            algorithms.title_of,
        ),
        "records": module(
            "from dataclasses import dataclass\nfrom typing import NamedTuple",
            f"NOISE = {records.NOISE}",
            records.LegendEntry,
            records.Layer,
        ),
        "spec": module(
            "import re\nfrom typing import NamedTuple\nfrom kmeans_pg.errors import OptionError",
            spec.Ref,
            spec.check_name,
        ),
    }


def _moved(code: str) -> str:
    """A module as it is in the zip. Python 3.9 must not evaluate annotations such as `A | None`."""
    code = code.replace("from kmeans_pg.qgis_plugin", f"from {NAME}")
    code = code.replace("from kmeans_pg.", f"from {NAME}.shared.")
    return f"from __future__ import annotations\n\n{code}"
