"""Where the server keeps its files."""

import os
import re
import stat
import zlib
from pathlib import Path

from kmeans_pg import progress
from kmeans_pg.embedded.account import Account, is_root
from kmeans_pg.errors import DatabaseError

ROOTS_HOME = Path("/var/lib/kmeans-pg")
MAX_HOME_BYTES = 220  # conda-forge's programs have 255 bytes of room for their own path.
MAX_SOCKET_FOLDER_BYTES = 88  # macOS allows a socket 103 bytes, and its name takes 14.


def default_home() -> Path:
    """KMEANS_PG_HOME, else the user's data folder."""
    if chosen := os.environ.get("KMEANS_PG_HOME"):
        return Path(chosen)
    if is_root():
        return ROOTS_HOME
    from platformdirs import user_data_path

    return user_data_path("kmeans-pg")


def files_folder(home: Path) -> Path:
    """The folder of programs and data. It is in the home, unless `make_files_folder` linked it."""
    return (home / "server").resolve()


def make_files_folder(home: Path) -> None:
    """Make the folder, as a link to a place that the server can reach if the home is not one."""
    link = home / "server"
    if link.exists():
        return
    if link.is_symlink():
        raise DatabaseError(
            f"The embedded database was in {link.readlink()}, which is gone.",
            f"Restore that folder, or remove {link} to start anew.",
        )
    if not is_root() or _is_open_to_all(home):
        _check_usable(link)
        make_open_folder(link)
        return
    import tempfile

    make_open_folder(ROOTS_HOME)
    elsewhere = Path(tempfile.mkdtemp(prefix="linked-", dir=ROOTS_HOME))
    elsewhere.chmod(0o755)
    link.symlink_to(elsewhere)
    progress.warn(
        f"PostgreSQL will not run as root, and no other account can enter {home}. "
        f"The database is kept in {elsewhere}, and linked from there."
    )


def socket_folder(files: Path) -> Path:
    """Beside the data if that path is short and needs no quoting in a URL, else under /tmp."""
    beside = files / "socket"
    if re.fullmatch(rf"[\w./-]{{1,{MAX_SOCKET_FOLDER_BYTES}}}", str(beside), re.ASCII):
        return beside
    # Not TMPDIR, which differs between a shell, cron and QGIS.
    return Path(f"/tmp/kmeans-pg-{os.geteuid()}-{zlib.crc32(bytes(files)):08x}")


def make_open_folder(folder: Path) -> None:
    """Make a folder and its parents so that the server's account can pass, whatever the umask."""
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(exist_ok=True)
        if is_root():
            missing.chmod(0o755)


def make_private_folder(folder: Path, owner: Account) -> None:
    """Make a folder that only this account can enter."""
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        if not is_private(folder, owner.uid):
            raise DatabaseError(
                f"{folder} is open to another account.", "Remove it, and try again."
            ) from None
    else:
        if is_root():
            os.chown(folder, *owner)


def is_private(folder: Path, uid: int) -> bool:
    """Whether only this account can enter. Under /tmp, anyone could have made the folder."""
    found = folder.lstat()
    return found.st_uid == uid and stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077


def _is_open_to_all(folder: Path) -> bool:
    return all(path.stat().st_mode & stat.S_IXOTH for path in (folder, *folder.parents))


def _check_usable(folder: Path) -> None:
    # initdb and pg_ctl hand their own path to a shell, between double quotes.
    if len(bytes(folder)) > MAX_HOME_BYTES or re.search(r'["$`\\\n]', str(folder)):
        raise DatabaseError(
            f"PostgreSQL cannot be installed in {folder}.",
            f'Set KMEANS_PG_HOME to a path of under {MAX_HOME_BYTES} bytes without " $ ` or \\.',
        )
