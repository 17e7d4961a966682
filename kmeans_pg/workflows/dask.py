"""Sending independent fits to a Dask cluster."""

import io
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from kmeans_pg import __version__, progress
from kmeans_pg.compute.runtime.threads import executor
from kmeans_pg.errors import KMeansPGError, OptionError

PATIENCE = 15  # Seconds for the scheduler to answer, and for it to have a worker.
_LARGE = 2**14  # Bytes of an array that is worth shipping by itself.
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1TB"}


@contextmanager
def on_dask(address: str | None) -> Iterator[None]:
    """Within the block, `run_tasks` uses the scheduler at this address, if there is one."""
    if address is None:
        yield
        return
    if not re.search(r":\d+$", address):
        raise OptionError(f'--dask takes an address such as tcp://host:8786, not "{address}".')
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise OptionError(
            "--dask needs Dask, which is not installed.",
            "Install kmeans-pg with its extra: [dask].",
        ) from None
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError):
        raise KMeansPGError(
            f"No Dask scheduler answers at {address}.",
            "Give the address that `dask scheduler` prints.",
        ) from None
    with client, dask.config.set(_SETTINGS):
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise KMeansPGError(
                f"The Dask cluster at {address} has no worker.", f"Start one: dask worker {address}"
            ) from None
        token = executor.set(_Cluster(client).run)
        try:
            yield
        finally:
            executor.reset(token)


class _Cluster:
    """Ships each large array once, however many tasks and stages share it."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.shipped: dict[int, tuple[Any, Any]] = {}  # By id; holding the array keeps that unique.

    def run(self, function: Callable[..., Any], shared: Any, items: list[Any]) -> list[Any]:
        from distributed import as_completed

        packed, arrays = self._pack((function, shared))
        futures = [
            self.client.submit(
                _perform, __version__, packed, arrays, pickle.dumps(item), pure=False
            )
            for item in items
        ]
        try:
            for done, future in enumerate(as_completed(futures, loop=self.client.loop), start=1):
                future.result()
                progress.step("Fitting on the Dask cluster", done, len(futures))
            return [pickle.loads(result) for result in self.client.gather(futures)]
        except KMeansPGError:
            raise
        except Exception as error:
            raise KMeansPGError(
                f"The Dask cluster failed: {type(error).__name__}: {error}",
                "Its workers need this version of kmeans-pg, and memory for all the points.",
            ) from error

    def _pack(self, value: Any) -> tuple[bytes, dict[int, Any]]:
        """A pickle that only names its large arrays, and the future of each."""
        arrays = {}

        def name(part: Any) -> int | None:
            if type(part) is not np.ndarray or part.nbytes < _LARGE:
                return None
            if id(part) not in self.shipped:
                # A task, unlike scattered data, can be made again if its worker dies.
                future = self.client.submit(pickle.loads, pickle.dumps(part), pure=False)
                self.shipped[id(part)] = part, future
            arrays[id(part)] = self.shipped[id(part)][1]
            return id(part)

        packer = type("Packer", (pickle.Pickler,), {"persistent_id": staticmethod(name)})
        packer(packed := io.BytesIO()).dump(value)
        return packed.getvalue(), arrays


def _perform(version: str, packed: bytes, arrays: dict[int, Any], item: bytes) -> bytes:
    if version != __version__:
        raise KMeansPGError(
            f"A Dask worker has kmeans-pg {__version__}, not {version}.", "Install the same on all."
        )
    unpacker = type("Unpacker", (pickle.Unpickler,), {"persistent_load": arrays.__getitem__})
    function, shared = unpacker(io.BytesIO(packed)).load()
    return pickle.dumps(function(shared, pickle.loads(item)))
