"""QGIS passes only a few of a layer's parameters to libpq. A service carries the others."""

import hashlib
import os
import re
from pathlib import Path

from kmeans_pg import progress
from kmeans_pg.errors import DataError

_PASSED_ON = {"service", "dbname", "host", "port", "user", "sslmode"}


def for_qgis(address: dict[str, str]) -> dict[str, str]:
    """The address, or if QGIS cannot use it, that of a service added to the user's service file."""
    # QGIS does not quote the host.
    if address.keys() <= _PASSED_ON and not re.search(r"[\s'\\]", address.get("host", "")):
        return address
    for key, value in address.items():
        if "\n" in value:
            raise DataError(f"QGIS cannot take a line break in {key}.", "Write it on one line.")
    entry = "".join(f"{key}={value}\n" for key, value in sorted(address.items())).encode()
    name, file = f"kmeans_pg_{hashlib.sha256(entry).hexdigest()[:12]}", _service_file()
    try:
        _add(file, f"[{name}]".encode(), entry)
    except OSError as error:
        raise DataError(
            f"QGIS needs a service for this connection, but {file} cannot be written: "
            f"{error.strerror}.",
            "Set PGSERVICEFILE to a file of your own, for kmeans-pg and for QGIS.",
        ) from error
    progress.note(f"The layers connect through the service {name} in {file}.")
    return {"service": name, "dbname": address["dbname"]}


def _service_file() -> Path:
    if chosen := os.environ.get("PGSERVICEFILE"):
        return Path(chosen)
    folder = Path(os.environ["APPDATA"], "postgresql") if os.name == "nt" else Path.home()
    return folder / ".pg_service.conf"


def _add(file: Path, heading: bytes, entry: bytes) -> None:
    """Append the entry if it is missing. A new file is private, as users add passwords to it."""
    if file.exists() and heading in file.read_bytes().splitlines():
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(mode=0o600)
    with file.open("ab") as services:
        services.write(b"\n" + heading + b"\n" + entry)
