"""Asking a real, headless QGIS. KMEANS_PG_QGIS_PYTHON names its Python, if not the system's."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

PYTHON = os.environ.get("KMEANS_PG_QGIS_PYTHON", "/usr/bin/python3")


@cache
def has_qgis():
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('qgis'))"
    return Path(PYTHON).exists() and not subprocess.run([PYTHON, "-c", probe]).returncode


needs_qgis = pytest.mark.skipif(
    not has_qgis(),
    reason=f"{PYTHON} has no QGIS: install python3-qgis, or set KMEANS_PG_QGIS_PYTHON",
)


def ask_qgis(*questions):
    """The answer to each (function of inside_qgis.py, arguments...), from one QGIS process."""
    done = subprocess.run(
        [PYTHON, Path(__file__).with_name("inside_qgis.py")],
        input=json.dumps(questions, default=str),
        env=os.environ | {"QT_QPA_PLATFORM": "offscreen"},
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
