"""Writing a file whole or not at all, and never over another unasked."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.paths import Place, path_of


@contextmanager
def writing(path: Place, overwrite: bool, sidecars: Collection[str] = ()) -> Iterator[Path]:
    """A temporary path of the same name, whose file takes the place of `path` if all goes well.

    `sidecars` are the endings of files that belong to it. Old ones are replaced or removed.
    """
    path = path_of(path)
    _check(path, overwrite)
    places = [*map(path.with_suffix, sidecars), path]
    for place in places[:-1]:
        _check(place, overwrite)
    with _draft_folder(path.resolve().parent) as folder:
        yield Path(folder, path.name)
        for place in places:
            _check(place, overwrite)  # One may have appeared meanwhile.
        for place in places:
            temporary, target = Path(folder, place.name), place.resolve()  # A link stays a link.
            if place != path and not temporary.exists():
                place.unlink(missing_ok=True)
                continue
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)


@contextmanager
def _draft_folder(parent: Path) -> Iterator[Path]:
    """Not tempfile's: on Windows, a file that is moved out of that keeps its private rights."""
    folder = parent / f".kmeans-pg-{secrets.token_hex(4)}"
    try:
        folder.mkdir(mode=0o777 if os.name == "nt" else 0o700)
    except OSError as error:
        problem = f"Nothing can be written in {parent}: {error.strerror}."
        raise DataError(problem, "Choose another folder.") from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _check(path: Path, overwrite: bool) -> None:
    folder = path.resolve().parent
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is not a file.", "Name the file to write.")
    if path.exists() and not overwrite:
        raise DataError(f"{path} already exists.", "Pass --overwrite to replace it.")
    # SQLite would play the old file's log into the new one.
    for log in (Path(f"{path.resolve()}-{ending}") for ending in ("wal", "journal")):
        if log.exists():
            raise DataError(
                f"{path} seems to be open: {log.name} lies beside it.",
                "Close it in QGIS first, or choose another name.",
            )
    if not folder.is_dir():
        raise DataError(f"There is no folder {folder}.", "Make it first.")
    try:
        if path.exists():
            path.replace(path)  # This changes nothing, but Windows refuses it for an open file.
    except PermissionError:
        raise DataError(
            f"{path} is open in another program, or you may not replace it.",
            "Close it first, or choose another name.",
        ) from None


def suffix_of(path: Place, known: Collection[str]) -> str:
    """The ending that picks the file's format."""
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise OptionError(f"The name {path} must end in {' or '.join(known)}.")
    return suffix
