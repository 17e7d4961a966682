"""The account that the server runs as: the user's own, or for root a system account.

PostgreSQL refuses to run as root. Any process of the server's account can read the data and
connect as superuser, so root's servers share their account with no other program.
"""

import os
import shlex
import stat
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from kmeans_pg import progress
from kmeans_pg.errors import DatabaseError

NAME = "kmeans-pg-db"


class Account(NamedTuple):
    uid: int
    gid: int


def is_root() -> bool:
    return os.geteuid() == 0


def find() -> Account | None:
    """The server's account, if it exists."""
    if not is_root():
        return Account(os.geteuid(), os.getegid())
    import pwd

    try:
        entry = pwd.getpwnam(NAME)
    except KeyError:
        return None
    return Account(entry.pw_uid, entry.pw_gid)


def ensure() -> Account:
    """The server's account, which is created if need be."""
    if found := find():
        return found
    progress.note(f"PostgreSQL will not run as root. Creating the system account {NAME} for it.")
    command = ["useradd", "--system", "--user-group", "-d/nonexistent", "-s/bin/false", NAME]
    try:
        environment = {"PATH": f"/usr/sbin:/sbin:{os.defpath}"}
        said = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    except OSError as error:
        said = f"useradd: {error.strerror}"
    if found := find():  # Even if useradd failed: another process may have been first.
        return found
    raise DatabaseError(
        f"The account {NAME} could not be created: {' '.join(said.split()).rstrip('.')}.",
        f"Create it (on Linux: {shlex.join(command)}), or run kmeans-pg as a user other than root.",
    )


def as_owner_of(folder: Path) -> dict[str, Any]:
    """The arguments of `subprocess.run` with which root runs a program as a folder's owner."""
    if not is_root():
        return {}
    found = folder.stat()
    return {"user": found.st_uid, "group": found.st_gid, "extra_groups": []}


def transfer(folder: Path, former_uid: int, owner: Account) -> None:
    """Give what the former owner has in a folder to the new one, and the folder itself last."""
    for _, folders, files, parent in os.fwalk(folder, topdown=False):
        for name in (*folders, *files):
            mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
            if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                _transfer_entry(name, parent, former_uid, owner)
    _transfer_entry(folder, None, former_uid, owner)


def _transfer_entry(name: str | Path, parent: int | None, former_uid: int, owner: Account) -> None:
    # Through a descriptor, as the former owner can still replace a name with a link.
    entry = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    try:
        if os.fstat(entry).st_uid == former_uid:
            os.fchown(entry, *owner)
    finally:
        os.close(entry)
