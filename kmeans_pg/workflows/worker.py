"""The loop that serves schedules and submitted jobs. Any number may run, on any machines."""

import gc
import os
import signal
import socket
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Engine

from kmeans_pg import progress
from kmeans_pg.errors import DatabaseError
from kmeans_pg.store import catalog, jobs, presence, schedules
from kmeans_pg.store.connection import guarded, transaction
from kmeans_pg.workflows.dask import on_dask
from kmeans_pg.workflows.job import Withdrawn, attempt
from kmeans_pg.workflows.schedule import queue_due

_REPORT_EVERY = 0.5  # Seconds.
_LONGEST_SLEEP = 60.0  # A sleep does not count the time for which a laptop was closed.
_LONGEST_WAIT = 15.0  # For a database that is down.

if sys.platform == "win32":  # It has Ctrl-Break, but no SIGUSR1. No other process sends SIGTERM.
    _STOP, _STOP_JOB = signal.SIGBREAK, signal.SIGTERM

    def _signal_main_thread() -> None:
        signal.raise_signal(_STOP_JOB)

else:
    _STOP, _STOP_JOB = signal.SIGTERM, signal.SIGUSR1

    def _signal_main_thread() -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, _STOP_JOB)


def work(engine: Engine, once: bool, dask: str | None, shared: bool = False) -> dict[str, int]:
    """Serve until interrupted, or if `once` until nothing is due. Counts how attempts ended.

    If the work is `shared` with a worker that the user did not start, `once` waits for that too,
    and counts its attempts.
    """
    engine = guarded(engine)
    with transaction(engine, read_only=True) as connection:
        catalog.check_analyst(connection, "serve jobs")
        if owners := ", ".join(jobs.out_of_reach(connection)):
            progress.warn(
                f"This role may not run the waiting jobs of {owners}. "
                f"To let it: GRANT {owners} TO CURRENT_USER."
            )
    with on_dask(dask):  # A wrong address shows now, and not as failed jobs.
        worker = _Worker(engine, dask)
    with worker.signals(), suppress(KeyboardInterrupt):
        if once:
            worker.serve_once(shared)
        else:
            worker.serve()
    return dict(worker.outcomes)


class _Worker:
    def __init__(self, engine: Engine, dask: str | None) -> None:
        self.engine, self.dask = engine, dask
        self.name = f"{socket.gethostname()}:{os.getpid()}:{uuid.uuid4().hex[:4]}"
        self.outcomes: Counter[str] = Counter()
        self.job: jobs.Job | None = None
        self.withdrawn: jobs.Job | None = None
        self.doing: str | None = None
        self.stopping = self.interruptible = False

    def serve(self) -> None:
        wait = 0.0
        while True:
            try:
                with presence.present(self.engine) as sleep:
                    progress.note(f"Worker {self.name} is waiting for jobs.")
                    while True:
                        busy, wait = self.take_one(), 0.0
                        queue_due(self.engine)
                        sleep(0 if busy else self._idle_seconds())
            except DatabaseError as error:
                wait = min(2 * wait or 0.5, _LONGEST_WAIT)
                progress.warn(f"{error.message} Trying again in {wait:g} s.")
                time.sleep(wait)

    def serve_once(self, shared: bool) -> None:
        with transaction(self.engine, read_only=True) as connection:
            start = jobs.mark(connection)
        with presence.present(self.engine) as sleep:
            queue_due(self.engine)
            while (busy := self.take_one()) or (shared and self._is_job_due()):
                sleep(0 if busy else 0.1)
        if shared:
            with transaction(self.engine, read_only=True) as connection:
                self.outcomes |= jobs.outcomes_since(connection, start)  # They include its own.

    def _is_job_due(self) -> bool:
        with transaction(self.engine, read_only=True) as connection:
            wait = jobs.next_due(connection)
        return wait is not None and wait.total_seconds() <= 0

    def _idle_seconds(self) -> float:
        with transaction(self.engine, read_only=True) as connection:
            waits = jobs.next_due(connection), schedules.next_due(connection)
        seconds = min([_LONGEST_SLEEP, *(w.total_seconds() for w in waits if w is not None)])
        return seconds if seconds > 0 else presence.POLL  # Another worker is on it, and may die.

    def take_one(self) -> bool:
        """Do the next job that is due. Returns whether there was one."""
        if self.stopping:  # Python drops an interrupt that falls in a finaliser or a callback.
            raise KeyboardInterrupt
        with suppress(Withdrawn), jobs.claim(self.engine, self.name) as job:
            if job is None:
                return False
            self._attempt(job)
        return True

    def _attempt(self, job: jobs.Job) -> None:
        self.job, self.doing, done = job, None, threading.Event()
        try:
            threading.Thread(target=self._watch, args=(job, done), daemon=True).start()
            with progress.following(lambda step: setattr(self, "doing", step)):
                outcome = attempt(self.engine, job, self.dask)
                self.outcomes[outcome] += 1
        finally:
            self.job = None
            done.set()
        if outcome != "done":
            gc.collect()  # A traceback may hold the job's arrays in a cycle.

    def _watch(self, job: jobs.Job, done: threading.Event) -> None:
        """Report a job's progress, and stop the job if it has been cancelled."""
        while not done.wait(_REPORT_EVERY):
            with suppress(DatabaseError), transaction(self.engine) as connection:
                if jobs.report(connection, job, self.doing):
                    self.withdrawn = job
                    if self.interruptible and self.job == job:
                        _signal_main_thread()
                    return

    @contextmanager
    def signals(self) -> Iterator[None]:
        """SIGTERM and Ctrl-C stop the worker, and another signal lets the watcher stop a job.

        Outside the main thread, a cancelled job runs to its end and is discarded.
        """
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def stop_job(*_: object) -> None:
            if self.job is not None and self.job == self.withdrawn:
                raise Withdrawn

        def stop(*_: object) -> None:
            self.stopping = True
            raise KeyboardInterrupt

        handlers = {signal.SIGINT: stop, _STOP: stop, _STOP_JOB: stop_job}
        before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        self.interruptible = True
        try:
            yield
        finally:
            self.interruptible = False
            for number, handler in before.items():
                signal.signal(number, handler)
