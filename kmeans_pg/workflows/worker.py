"""The loop that serves schedules and submitted jobs. Any number may run, on any machines."""

import gc
import os
import signal
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Engine

from kmeans_pg import progress
from kmeans_pg.errors import DatabaseError
from kmeans_pg.store import catalog, jobs
from kmeans_pg.store.connection import guarded, transaction
from kmeans_pg.workflows.dask import on_dask
from kmeans_pg.workflows.job import Withdrawn, attempt
from kmeans_pg.workflows.schedule import queue_due

_PAUSE = 1.0  # Seconds between polls of the queue, and between heartbeats.
_LONGEST_WAIT = 15.0  # For a database that is down.


def work(engine: Engine, once: bool, dask: str | None) -> dict[str, int]:
    """Serve until interrupted, or if `once` until nothing is due. Counts how attempts ended."""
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
    with worker.alive(), suppress(KeyboardInterrupt):
        if once:
            queue_due(engine)
            while worker.take_one():
                pass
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
        self.stopping = False

    def serve(self) -> None:
        progress.note(f"Worker {self.name} is waiting for jobs.")
        wait = 0.0
        while True:
            try:
                with jobs.notifications(self.engine) as sleep:
                    while True:
                        busy, wait = self.take_one(), 0.0
                        queue_due(self.engine)
                        sleep(0 if busy else _PAUSE)
            except DatabaseError as error:
                wait = min(2 * wait or 0.5, _LONGEST_WAIT)
                progress.warn(f"{error.message} Trying again in {wait:g} s.")
                time.sleep(wait)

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
        self.job, self.doing = job, None
        try:
            with progress.following(lambda step: setattr(self, "doing", step)):
                outcome = attempt(self.engine, job, self.dask)
                self.outcomes[outcome] += 1
        finally:
            self.job = None
        if outcome != "done":
            gc.collect()  # A traceback may hold the job's arrays in a cycle.

    @contextmanager
    def alive(self) -> Iterator[None]:
        """In a thread, send heartbeats, report progress and watch for a cancelled job."""
        done = threading.Event()
        with self._signals() as interruptible:
            watcher = threading.Thread(target=self._watch, args=(done, interruptible), daemon=True)
            watcher.start()
            try:
                yield
            finally:
                done.set()
                watcher.join(5)
                with suppress(DatabaseError), transaction(self.engine) as connection:
                    jobs.sign_off(connection, self.name)

    def _watch(self, done: threading.Event, interruptible: bool) -> None:
        while not done.is_set():
            with suppress(DatabaseError), transaction(self.engine) as connection:
                jobs.beat(connection, self.name)
                job = self.job
                if job and job != self.withdrawn and jobs.report(connection, job, self.doing):
                    self.withdrawn = job
                    if interruptible:
                        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
            done.wait(_PAUSE)

    @contextmanager
    def _signals(self) -> Iterator[bool]:
        """SIGTERM and Ctrl-C stop the worker, and SIGUSR1 lets the watcher stop a job.

        Outside the main thread, and on Windows, a cancelled job runs to its end and is discarded.
        """
        if threading.current_thread() is not threading.main_thread() or os.name == "nt":
            yield False
            return

        def stop_job(*_: object) -> None:
            if self.job is not None and self.job == self.withdrawn:
                raise Withdrawn

        def stop(*_: object) -> None:
            self.stopping = True
            raise KeyboardInterrupt

        handlers = {signal.SIGINT: stop, signal.SIGTERM: stop, signal.SIGUSR1: stop_job}
        before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            yield True
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
