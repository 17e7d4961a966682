"""Every error that kmeans_pg raises on purpose."""

from collections.abc import Iterable


class KMeansPGError(Exception):
    """Something a user can fix: `message` names the cause, and `hint` the fix."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class OptionError(KMeansPGError, ValueError):
    """An option is wrong in itself, or beside another. The command line exits with 2."""


class DataError(KMeansPGError, ValueError):
    """The points, the table or the file cannot be used as asked."""


class NotFoundError(KMeansPGError, LookupError):
    """There is no such analysis, version, table or column."""


class DatabaseError(KMeansPGError):
    """The database cannot be reached, is not set up, or refused the request."""


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that was probably meant."""
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    close = [name for name in by_lower if word and name.startswith(word.lower())]
    close += get_close_matches(word.lower(), by_lower, n=1)
    return by_lower[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for a word that is not among the known ones."""
    known = list(known)
    if meant := closest(word, known):
        return f'Did you mean "{meant}"?'
    return f"Choose from: {', '.join(known[:20])}." if known else ""
