import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numba.core.compiler_lock import global_compiler_lock

import kmeans_pg
from kmeans_pg.compute.runtime.compiling import clock
from kmeans_pg.compute.runtime.threads import checkpoint, in_threads, run_tasks, thread_count
from kmeans_pg.errors import OptionError
from tests.processes import posix_only


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("KMEANS_PG_THREADS", "3")


def meet(_=None):
    """Returns only if three threads run at once."""
    barrier = threading.Barrier(3, timeout=30)
    return sorted(in_threads(lambda _: barrier.wait(), range(3)))


def python(folder, code):
    root = Path(kmeans_pg.__file__).parents[1]
    env = {**os.environ, "PYTHONPATH": str(root), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_results_come_in_order():
    assert run_tasks(pow, 2, range(50)) == [2**n for n in range(50)]
    assert in_threads(abs, []) == []


def test_calls_may_be_nested_and_simultaneous():
    def table(n):
        return in_threads(lambda i: sum(in_threads(lambda j: i * j, range(n))), range(n))

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(table, [10] * 8)) == [[45 * i for i in range(10)]] * 8


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@posix_only
def test_a_forked_child_has_threads_of_its_own():
    assert meet() == [0, 1, 2]
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.map(meet, [0]) == [[0, 1, 2]]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_ends_the_other_tasks_and_is_the_one_raised(error):
    barrier, started = threading.Barrier(3, timeout=30), []

    def task(n):
        started.append(n)
        barrier.wait()
        if n == 1:
            raise error
        while True:
            checkpoint()

    with pytest.raises(error):
        in_threads(task, range(100))
    assert sorted(started) == [0, 1, 2]
    assert meet() == [0, 1, 2]


@pytest.mark.parametrize("text", ["0", "-2", "many", "1.5", "99999"])
def test_a_bad_thread_count_is_named(monkeypatch, text):
    monkeypatch.setenv("KMEANS_PG_THREADS", text)
    with pytest.raises(OptionError, match=f'KMEANS_PG_THREADS is "{text}"'):
        thread_count()


@pytest.fixture
def package(tmp_path):
    """A kernel whose helper is in another file."""
    folder = tmp_path / "toy"
    folder.mkdir()
    start = "from kmeans_pg.compute.runtime.compiling import inline, kernel\n"
    (folder / "helper.py").write_text(start + "@inline\ndef one(): return 1\n")
    (folder / "main.py").write_text(
        start + "from toy.helper import one\n@kernel\ndef answer(): return one()\n"
    )
    return folder


ANSWER = "from toy.main import answer; print(answer(), len(answer.stats.cache_hits))"


def test_the_cache_serves_until_a_helper_is_edited(package):
    assert python(package.parent, ANSWER) == ["1", "0"]
    assert python(package.parent, ANSWER) == ["1", "1"]
    helper = package / "helper.py"
    helper.write_text(helper.read_text().replace("return 1", "return 2"))
    assert python(package.parent, ANSWER) == ["2", "0"]


def test_the_cache_serves_whatever_else_has_been_imported(package):
    (package / "parts").mkdir()
    (package / "parts/__init__.py").write_text("class Part: pass")
    (package / "parts/other.py").touch()
    main = package / "main.py"
    main.write_text("from toy.parts import Part\n" + main.read_text())
    python(package.parent, ANSWER)
    assert python(package.parent, "import toy.parts.other;" + ANSWER) == ["1", "1"]


def test_code_from_before_an_edit_is_not_run_even_if_it_is_left_behind(package):
    python(package.parent, ANSWER)
    stale = {file: file.read_bytes() for file in package.glob("__pycache__/main.*.nb?")}
    helper = package / "helper.py"
    helper.write_text(helper.read_text().replace("return 1", "return 2"))
    python(package.parent, ANSWER)
    assert len(stale) == 2 and not any(file.exists() for file in stale)
    for file, code in stale.items():
        file.write_bytes(code)
    assert python(package.parent, ANSWER) == ["2", "1"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_made_anew(package, suffix):
    python(package.parent, ANSWER)
    next(package.glob(f"__pycache__/main.*.{suffix}")).write_bytes(b"")
    assert [python(package.parent, ANSWER) for _ in range(2)] == [["1", "0"], ["1", "1"]]


def test_kernels_run_with_no_folder_for_the_cache(package, monkeypatch):
    blocked = package / "__pycache__"
    blocked.write_text("A file, so that not even root can make a folder here.")
    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.setenv(name, str(blocked))
    assert python(package.parent, ANSWER) == ["1", "0"]


def test_compiling_is_announced_once(tmp_path):
    code = """
import logging, sys
from kmeans_pg.compute.runtime.compiling import inline
logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")
__name__ = "kmeans_pg.toy"
inline(lambda: 1)(), inline(lambda: 2)()
"""
    assert python(tmp_path, code).count("Compiling") == 1


def test_the_clock_stands_still_while_any_thread_compiles():
    before = clock.now()
    with global_compiler_lock:
        stopped = clock.now()
        with global_compiler_lock, ThreadPoolExecutor(1) as other:
            assert other.submit(clock.now).result() == stopped
        assert clock.now() == stopped
    assert before <= stopped < clock.now()


def test_ctrl_c_ends_a_wait_for_another_thread_without_waking_it(monkeypatch):
    """As on Windows, where the signal is only noted."""
    monkeypatch.setenv("KMEANS_PG_THREADS", "2")
    started, finished = threading.Event(), threading.Event()

    def task(is_long):
        if not is_long:
            return started.wait(10)
        started.set()
        time.sleep(0.1)
        signal.raise_signal(signal.SIGINT)
        for _ in range(300):
            checkpoint()
            time.sleep(0.01)
        return finished.set()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            in_threads(task, [False, True])
    finally:
        signal.signal(signal.SIGINT, before)
    assert not finished.is_set()
