"""`supervisor.py LOCK COMMAND...` runs a command again whenever it ends, until a lock is free.

It is a script that imports nothing of ours, so it stays small and outlives an upgrade.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

LONGEST_PAUSE = 60.0  # Seconds.


def end_with(life_lock: Path) -> None:
    """Every process of the server holds this lock. Without them there is nothing left to save."""
    with life_lock.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
    os.killpg(0, signal.SIGKILL)


def supervise(command: list[str]) -> None:
    pause = 0.0
    while True:
        began = time.monotonic()
        status = subprocess.call(command, close_fds=False)  # It shares the lock of worker.py.
        was_killed_or_ran = status <= 0 or time.monotonic() - began > LONGEST_PAUSE
        pause = 0.2 if was_killed_or_ran else min(2 * pause + 0.5, LONGEST_PAUSE)
        now = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        print(f"{now} WARNING The worker ended with status {status}. Starting another.", flush=True)
        time.sleep(pause)


if __name__ == "__main__":
    threading.Thread(target=end_with, args=[Path(sys.argv[1])], daemon=True).start()
    supervise(sys.argv[2:])
