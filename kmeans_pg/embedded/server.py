"""Create, start and stop the server of one home."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from kmeans_pg import progress
from kmeans_pg.embedded import account
from kmeans_pg.embedded import home as layout
from kmeans_pg.embedded.install import OTHER_WAYS, ensure_installed
from kmeans_pg.embedded.worker import Release, Worker
from kmeans_pg.errors import DatabaseError

NEWEST_MAJOR = "18"
DATABASE = "kmeans"
PORT = 5432  # It only names the socket: nothing listens on the network.
PATIENCE = 300  # Seconds. Recovery after a crash may replay gigabytes.
ROOM_TO_START = 200_000_000  # Bytes, for recovery and then for the log of a deletion.

# fsync, synchronous_commit and full_page_writes stay on: a commit survives a power cut.
SETTINGS = {
    "listen_addresses": "",
    "jit": "off",
    "shared_buffers": "256MB",
    "work_mem": "32MB",
    "maintenance_work_mem": "256MB",
    "random_page_cost": "1.1",
    "max_wal_size": "2GB",
    "wal_buffers": "16MB",
    # With no replica to feed, a table is filled without WAL in the transaction that creates it.
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "backend_flush_after": "1MB",  # The disk then works during a long write, not only at its end.
    "dynamic_shared_memory_type": "mmap",  # systemd removes the other kinds when a user logs out.
    "log_checkpoints": "off",
}


class Server:
    """The server whose home is this folder; by default, the user's own."""

    def __init__(self, home: Path | None = None) -> None:
        if os.name != "posix":
            raise DatabaseError("There is no embedded PostGIS for Windows.", OTHER_WAYS)
        self.home = (home or layout.default_home()).expanduser().resolve()

    @property
    def files(self) -> Path:
        return layout.files_folder(self.home)

    @property
    def data(self) -> Path:
        return self.files / "data"

    @property
    def programs(self) -> Path:
        return self.files / f"postgresql-{self._major}" / "bin"

    @property
    def url(self) -> str:
        return f"postgresql://postgres@/{DATABASE}?host={self._socket.parent}&port={PORT}"

    @property
    def worker(self) -> Worker:
        return Worker(self.files)

    def is_running(self) -> bool:
        """Whether the server takes connections. A process id proves nothing after a reboot."""
        try:
            status = (self.data / "postmaster.pid").read_bytes().splitlines()[7]
            return status.strip() == b"ready" and self._is_listening()
        except (OSError, IndexError):
            return False

    def start(self) -> str:
        """Install, create and start the server, as far as needed. Returns its URL."""
        if not self._is_ready():
            with self._in_charge():
                if not self._is_ready():
                    layout.make_files_folder(self.home)
                    owner = account.ensure()
                    self._halt()
                    ensure_installed(self.programs.parent, self._major)
                    if not self.data.exists():
                        self._create(owner)
                    elif account.is_root() and self._uid != owner.uid:
                        self._take_over(owner)
                    self._launch(owner)
        return self.url

    def start_worker(self, release: Release) -> None:
        """Give the running server a worker, unless it has one of this release or a newer one."""
        if not self.worker.suits(release):
            with self._in_charge():
                if not self.worker.suits(release):
                    self.worker.start(release, self.url, self.files / "alive.lock")

    def stop(self) -> bool:
        """Stop the server and its worker, ending its sessions. Returns whether it was running."""
        if not self.data.exists():
            return False
        with self._in_charge():
            return self._halt()

    @property
    def _major(self) -> str:
        """Only the major version that wrote the data can read it."""
        stamp = self.data / "PG_VERSION"
        return stamp.read_text().strip() if stamp.exists() else NEWEST_MAJOR

    @property
    def _socket(self) -> Path:
        return layout.socket_folder(self.files) / f".s.PGSQL.{PORT}"

    @property
    def _uid(self) -> int:
        """Who owns the data. A running server has this account, as PostgreSQL allows no other."""
        return self.data.stat().st_uid

    def _is_ready(self) -> bool:
        """Whether it is running, and as the right account."""
        owner = account.find()
        return owner is not None and self.is_running() and self._uid == owner.uid

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            is_answered = probe.connect_ex(str(self._socket)) == 0
        return (
            is_answered and self.data.exists() and layout.is_private(self._socket.parent, self._uid)
        )

    @contextmanager
    def _in_charge(self) -> Iterator[None]:
        """Keep other processes from starting or stopping the server meanwhile."""
        from filelock import FileLock

        try:
            if account.is_root() and self.files.exists() and self.files.stat().st_uid != 0:
                raise DatabaseError(
                    f"The embedded database in {self.home} belongs to another user.",
                    "Run kmeans-pg as that user, or set KMEANS_PG_HOME to a folder of your own.",
                )
            layout.make_open_folder(self.home)
            progress.step("Waiting for the embedded database")
            with FileLock(self.home / "start.lock"):
                yield
        except OSError as error:
            raise DatabaseError(
                f"The embedded database cannot use {error.filename or self.home}: "
                f"{error.strerror}.",
                "Set KMEANS_PG_HOME to a folder of your own on a local disk.",
            ) from error

    def _create(self, owner: account.Account) -> None:
        """Make the data folder under another name, so that it exists whole or not at all."""
        progress.step("Creating the embedded database")
        draft = self.files / "data.unfinished"
        shutil.rmtree(draft, ignore_errors=True)
        layout.make_private_folder(draft, owner)
        self._run(
            "initdb",
            draft,
            "--username=postgres",
            "--auth=trust",  # The folder of the socket keeps other accounts out.
            "--encoding=UTF8",
            "--locale=C",
            "--locale-provider=builtin",
            "--builtin-locale=C.UTF-8",
            *(f"--set={name}={value}" for name, value in SETTINGS.items()),
        )
        creation = f"CREATE DATABASE {DATABASE}"
        self._run("postgres --single", draft, "--exit_on_error=on", "postgres", input=creation)
        draft.rename(self.data)

    def _take_over(self, owner: account.Account) -> None:
        """Give the stopped server's data to this account. It can be interrupted and run again."""
        progress.note(f"Moving the embedded database to the account {account.NAME}.")
        former_uid, sockets = self._uid, self._socket.parent
        if sockets.exists() and layout.is_private(sockets, former_uid):
            shutil.rmtree(sockets)
        # The WAL and tablespaces may be links to other disks.
        for folder in (self.data / "pg_wal", *self.data.glob("pg_tblspc/*"), self.data):
            if folder.exists() and folder.stat().st_uid == former_uid:
                account.transfer(folder.resolve(), former_uid, owner)

    def _launch(self, owner: account.Account) -> None:
        progress.step("Starting the embedded database")
        layout.make_private_folder(self._socket.parent, owner)
        log = self.data / "server.log"
        with self._life_lock() as lock:
            # No server is alive, so these are left from a crash, and their ids may be reused.
            for stale in (self.data / "postmaster.pid", Path(f"{self._socket}.lock")):
                stale.unlink(missing_ok=True)
            options = f"-k {self._socket.parent} -p {PORT}"
            words = ("-l", log, "-o", options, f"-t{PATIENCE}")
            hint = f"{log} says why."
            self._run("pg_ctl start", self.data, *words, hint=hint, pass_fds=[lock.fileno()])

    def _halt(self) -> bool:
        """End the server's processes, even if its socket is gone. Returns whether it had any."""
        self.worker.stop()
        if not self._is_listening() and not self._has_processes():
            return False
        deadline = time.monotonic() + PATIENCE
        while self._is_listening() or self._has_processes():
            # A socket that refuses means that the first process was killed. The others then end by
            # themselves, and pg_ctl would signal whoever has inherited its id.
            if self._is_listening() or not self._socket.exists():
                self._run("pg_ctl stop", self.data, "-mfast", f"-t{PATIENCE}", may_fail=True)
            if time.monotonic() > deadline:
                raise DatabaseError(
                    "The embedded database will not stop.",
                    f"End the postgres processes that work in {self.data}.",
                )
            time.sleep(0.05)
        return True

    @contextmanager
    def _life_lock(self) -> Iterator[IO[bytes]]:
        """A lock that every server process inherits, so that it is free only when none is left."""
        import fcntl

        with (self.files / "alive.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield lock

    def _has_processes(self) -> bool:
        try:
            with self._life_lock():
                return False
        except BlockingIOError:
            return True

    def _run(
        self,
        command: str,
        data: Path,
        *words: str | Path,
        hint: str = "",
        may_fail: bool = False,
        **more: Any,
    ) -> None:
        """Run a program on a data folder, as its owner, without the user's PG* and locale."""
        program, *mode = command.split()
        share = self.programs.parent / "share"
        environment = {
            "PATH": os.defpath,
            "LC_ALL": "C",
            "PROJ_DATA": str(share / "proj"),
            "GDAL_DATA": str(share / "gdal"),
        }
        done = subprocess.run(
            [self.programs / program, *mode, "-D", data, *words],
            env=environment,
            cwd="/",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            **account.as_owner_of(data),
            **more,
        )
        if done.returncode and not may_fail:
            self._check_space()
            said = " ".join(done.stderr.split())
            raise DatabaseError(f"The embedded database did not start: {said}", hint or OTHER_WAYS)

    def _check_space(self) -> None:
        """A full disk stops the server, and then no command of ours can free any of it."""
        if (free := shutil.disk_usage(self.files).free) < ROOM_TO_START:
            raise DatabaseError(
                f"The embedded database cannot start, because the disk that holds {self.files} is "
                f"full: {free / 1e6:,.0f} MB are free.",
                f"Delete or move other files there until {ROOM_TO_START / 1e6:,.0f} MB are free, "
                "but none in that folder. Then `kmeans-pg prune` or `kmeans-pg drop` frees more.",
            )
