"""What a run says of itself, with or without a database."""

import platform
import sys
from dataclasses import asdict
from typing import Any

from kmeans_pg import __version__
from kmeans_pg.pipeline.fitting import Fit
from kmeans_pg.pipeline.inputs import Inputs
from kmeans_pg.pipeline.verdict import judge
from kmeans_pg.records import Result


def describe(
    inputs: Inputs, fits: dict[str, Fit], results: dict[str, Result], analysis: str | None = None
) -> dict[str, Any]:
    """The fields of `Header` that follow from the rows and the results."""
    spec = inputs.spec.json()
    for fit in reversed(fits.values()):  # Of two values, the first algorithm's is kept.
        spec |= fit.whole.chosen
    libraries = {name: sys.modules[name].__version__ for name in ("numpy", "numba", "shapely")}
    return {
        "spec": spec,
        "frame": asdict(inputs.transform),
        "software": {"kmeans_pg": __version__, "Python": platform.python_version()} | libraries,
        "digest": inputs.digest,
        **judge(inputs, results, analysis)._asdict(),
    }
