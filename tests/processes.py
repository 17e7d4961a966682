"""The real program, in processes of its own."""

import os
import subprocess
import sys
import time

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, fork or rights")
windows_only = pytest.mark.skipif(os.name != "nt", reason="is about Windows")


def until(condition, seconds=120):
    """Wait for a condition to be true, and return it. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


@pytest.fixture
def spawn(url):
    """Starts `kmeans-pg` on this test's database. What still runs at the end is killed."""
    started = []

    def start(*arguments, db=url):
        command = [sys.executable, "-m", "kmeans_pg", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        started.append(subprocess.Popen(command, env=os.environ | {"KMEANS_PG_DB": db}, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


def finish(process, status=0):
    """Wait for a process, check its exit status and return its output."""
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    assert "Traceback" not in output
    return output
