"""The tests' own server stops when the last test run that uses it ends, however that ends."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kmeans_pg.embedded import Server, install
from tests.processes import until

pytestmark = pytest.mark.skipif(not install.is_supported(), reason="conda-forge has no build")

RUN = """
import pathlib, signal, sys
from tests import servers
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
servers.embedded_server = lambda: servers.Server(pathlib.Path(sys.argv[1]))
with servers.running_server():
    print("started", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def embedded():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield (server := Server(Path(name)))
        server.stop()


def begin_run(embedded):
    run = subprocess.Popen(
        [sys.executable, "-c", RUN, embedded.home],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"KMEANS_PG_TEST_DB": ""},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        process_group=0,
    )
    assert run.stdout.readline() == b"started\n"
    return run


def test_the_last_run_stops_it_even_if_another_started_it(embedded):
    first, second = begin_run(embedded), begin_run(embedded)
    first.communicate()
    assert embedded.is_running()
    second.communicate()
    assert not embedded.is_running()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_an_interrupted_run_stops_it(embedded, ending):
    with begin_run(embedded) as run:
        os.killpg(run.pid, ending)
        run.wait(timeout=60)
    until(lambda: not embedded.is_running(), seconds=30)
