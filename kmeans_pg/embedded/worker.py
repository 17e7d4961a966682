"""The embedded server's own worker: starting it, replacing it and stopping it.

It runs under supervisor.py, in a process group that holds a lock on one file. That file names the
group and its release, and counts only while it is locked, so no reused process id is signalled.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

PATIENCE = 5.0  # Seconds for a worker to put its job back. Otherwise the next one finds it.

_PACKAGE = Path(__file__).parent.parent

Release = list[int]  # A greater one is newer.


class Worker:
    """The worker of the server whose files are in this folder."""

    def __init__(self, files: Path) -> None:
        self.record, self.log = files / "worker.lock", files / "worker.log"

    def is_running(self) -> bool:
        import fcntl

        try:
            with self.record.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def suits(self, release: Release) -> bool:
        """Whether it runs, is no older than this release, and still has its code."""
        found = self._described()
        return bool(found) and found["release"] >= release and Path(found["package"]).exists()

    def start(self, release: Release, url: str, life_lock: Path) -> None:
        """Replace it. The caller keeps other processes from doing the same meanwhile."""
        import fcntl

        self.stop()
        if self.is_running():  # Its starter was killed before it wrote the record.
            return
        script = Path(__file__).with_name("supervisor.py")
        supervisor = [sys.executable, "-I", str(script), str(life_lock)]
        worker = [sys.executable, "-m", "kmeans_pg", "worker", "--db", url]
        with _private(self.record) as lock, _private(self.log) as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lock.truncate(0)
            with (
                subprocess.Popen(
                    [
                        "/bin/sh",
                        "-c",
                        '"$@" &',
                        "sh",
                        *supervisor,
                        *worker,
                    ],  # So it is not our child.
                    cwd=_PACKAGE.parent,  # Where `-m` looks first.
                    env={name: value for name, value in os.environ.items() if name[:2] != "PG"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                ) as shell
            ):
                json.dump({"group": shell.pid, "release": release, "package": str(_PACKAGE)}, lock)

    def stop(self) -> None:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            if found := self._described():
                with suppress(ProcessLookupError):
                    os.killpg(found["group"], ending)
                deadline = time.monotonic() + PATIENCE
                while self.is_running() and time.monotonic() < deadline:
                    time.sleep(0.01)

    def _described(self) -> dict[str, Any]:
        """Empty unless it is running."""
        try:
            return json.loads(self.record.read_bytes()) if self.is_running() else {}
        except ValueError:
            return {}


def _private(path: Path) -> IO[str]:
    """A file to append to. A job's error may quote a table's values."""
    return open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600))
