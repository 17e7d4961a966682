"""The paths that users give, and those of the folders that ship with the package."""

import glob
import os
from pathlib import Path

Place = str | os.PathLike[str]


def path_of(place: Place) -> Path:
    """With ~ as the home folder, but a name such as ~$shops.csv as it is."""
    path = Path(place)
    if os.name == "nt" and path.parts[:1] != ("~",):  # It would take any name for a user's.
        return path
    return Path(os.path.expanduser(place))  # noqa: PTH111 (Path's own raises for such a name.)


def matching(place: Place) -> list[Path]:
    """The paths that a name with * or ? stands for, as shells on Windows leave that to programs.

    A name that exists, or that matches nothing, stands for itself.
    """
    path = path_of(place)
    pattern = str(path).replace("[", "[[]")  # Brackets are ordinary characters.
    found = [] if os.path.lexists(path) else glob.glob(pattern)  # noqa: PTH207 (No hidden files.)
    return [*map(Path, sorted(found))] or [path]


def shipped(name: str) -> Path:
    """sql/ or migrations/. A wheel has them inside the package, and a clone beside it."""
    inside = Path(__file__).parent / name
    return inside if inside.is_dir() else inside.parent.parent / name
