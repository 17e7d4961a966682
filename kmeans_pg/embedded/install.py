"""Install PostgreSQL and PostGIS from conda-forge."""

import os
import platform
import shutil
from pathlib import Path

from kmeans_pg import progress
from kmeans_pg.errors import DatabaseError

CHANNEL = "conda-forge"
POSTGIS = "3.6"
OTHER_WAYS = "Name a PostGIS server with --db or KMEANS_PG_DB; docker-compose.yml starts one."
_PLATFORMS = {("Linux", "x86_64"), ("Darwin", "x86_64"), ("Darwin", "arm64")}


def ensure_installed(prefix: Path, major: str) -> None:
    """Install this major version of PostgreSQL, unless a whole one was installed at this path."""
    # The programs have their path built in, so a folder that has moved is installed again.
    marker = prefix / "installed-at"
    if marker.exists() and marker.read_bytes() == bytes(prefix):
        return
    if not is_supported():
        machine = f"{platform.system()} on {platform.machine()}"
        raise DatabaseError(f"There is no embedded PostGIS for {machine}.", OTHER_WAYS)
    progress.note(f"Installing PostgreSQL {major} with PostGIS in {prefix} (once; about 100 MB).")
    shutil.rmtree(prefix, ignore_errors=True)
    umask = os.umask(0o022)  # Under root, another account runs these programs.
    try:
        _install(prefix, [f"postgresql {major}.*", f"postgis {POSTGIS}.*"])
    except Exception as error:  # rattler's errors share no base class.
        raise DatabaseError(
            f"PostGIS could not be installed from conda-forge: {str(error).strip().rstrip('.')}.",
            f"Check the network and the disk, and try again. Or: {OTHER_WAYS}",
        ) from error
    finally:
        os.umask(umask)
    marker.write_bytes(bytes(prefix))


def is_supported() -> bool:
    return (platform.system(), platform.machine()) in _PLATFORMS


def _install(prefix: Path, specs: list[str]) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    class Reporter(rattler.InstallerReporter):
        done = total = 0

        def on_transaction_start(self, total_operations: int) -> None:
            self.total = total_operations
            progress.step("Installing PostGIS", 0, self.total)

        def on_transaction_operation_complete(self, operation: int) -> None:
            self.done += 1
            progress.step("Installing PostGIS", self.done, self.total)

    async def solve_and_install() -> None:
        config = rattler.Config.load_from_default_locations("kmeans-pg")  # Mirrors and proxies.
        gateway, machine = rattler.Gateway.from_config(config), rattler.VirtualPackage.detect()
        records = await rattler.solve([CHANNEL], specs, gateway, virtual_packages=machine)
        reporter = Reporter()  # type: ignore[abstract]
        await rattler.install(records, prefix, reporter=reporter, config=config)

    progress.step("Finding PostGIS on conda-forge")
    # A notebook already runs an event loop in the caller's thread, so ours gets another.
    loop = asyncio.new_event_loop()
    task = loop.create_task(solve_and_install())
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)
            pool.submit(loop.close)
