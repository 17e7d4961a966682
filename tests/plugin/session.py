"""One headless QGIS with a profile of its own, and a worker for it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.databases import Sql
from tests.headless import PYTHON
from tests.processes import until


class Qgis:
    """Its methods are the functions of inside.py."""

    def __init__(self, folder):
        self.environment = os.environ | {
            "QT_QPA_PLATFORM": "offscreen",
            "QGIS_CUSTOM_CONFIG_PATH": str(folder),
        }
        command = [PYTHON, Path(__file__).with_name("inside.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(command, env=self.environment, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            request = json.dumps([name, arguments, keywords], default=str)
            print(request, file=self._process.stdin, flush=True)
            reply = json.loads(self._process.stdout.readline())
            assert "answer" in reply, reply["failure"]
            return reply["answer"]

        return call


@contextmanager
def working(url):
    with subprocess.Popen([sys.executable, "-m", "kmeans_pg", "worker", "--db", url]) as worker:
        try:
            with Sql(url) as sql:
                until(lambda: sql.value("SELECT kmeans.has_worker()"))
            yield
        finally:
            worker.kill()
