"""The main job in one step."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Engine

from kmeans_pg import progress
from kmeans_pg.options import Options
from kmeans_pg.paths import Place, path_of
from kmeans_pg.readers.synthetic import write_synthetic_stations
from kmeans_pg.spec import Ref, all_options
from kmeans_pg.store import ghcnd
from kmeans_pg.store.connection import transaction
from kmeans_pg.workflows import qgis, report, version
from kmeans_pg.workflows.load import load
from kmeans_pg.workflows.plan import Request
from kmeans_pg.workflows.run import run
from kmeans_pg.workflows.version import Version

_SYNTHETIC = "kmeans_demo.synthetic_stations"
_SHOWCASE = {"stability": 10}


def demo(engine: Engine, file: Place | None, folder: Place) -> tuple[Version, list[Path]]:
    """Make a version of the analysis `demo`. Returns it, with its report and its QGIS project."""
    folder = path_of(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rows = _synthetic(engine) if file is None else _real(engine, file)
    run(engine, Request("demo", dict.fromkeys(all_options()) | _SHOWCASE | rows, fresh=True))
    made = version.find(engine, Ref("demo"))
    page, project = _unused_paths(folder)
    report.write(made, page, figures=None, format="png", overwrite=False)
    qgis.write_project(engine, Ref("demo"), project, overwrite=False, store_styles=False)
    return made, [page, project]


def _synthetic(engine: Engine) -> Options:
    with TemporaryDirectory() as folder:
        stations = write_synthetic_stations(Path(folder) / "synthetic-stations.txt")
        loaded = load(engine, stations, into=_SYNTHETIC, replace=True)
    progress.note(f"Made up {loaded.read:,} synthetic, Texas-like stations in {_SYNTHETIC}.")
    return {"source": _SYNTHETIC}


def _real(engine: Engine, file: Place) -> Options:
    progress.note(str(load(engine, file)))
    with transaction(engine, read_only=True) as connection:
        has_texas = ghcnd.count_stations(connection, state="TX") >= 50
    return {"where": "state = 'TX'"} if has_texas else {}


def _unused_paths(folder: Path) -> tuple[Path, Path]:
    """An earlier demo's files stay, as someone may have worked on the project."""
    endings = (f"-{n}" if n > 1 else "" for n in count(1))
    pairs = ((folder / f"report{end}.html", folder / f"map{end}.qgz") for end in endings)
    return next(pair for pair in pairs if not any(path.exists() for path in pair))
