"""Waits for the process that started it to end, then stops a server that no other is using."""

import fcntl
import sys
from pathlib import Path

from kmeans_pg.embedded import Server

if __name__ == "__main__":
    server, users = Server(Path(sys.argv[1])), int(sys.argv[2])
    sys.stdin.read()
    fcntl.flock(users, fcntl.LOCK_UN)  # First, so that one of two that end together gets the lock.
    try:
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit()
    server.stop()
