"""Every error that kmeans_pg raises on purpose."""

from collections.abc import Iterable


class KMeansPGError(Exception):
    """Something a user can mend: `message` names the cause, and `hint` the mend."""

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
    """The database is out of reach, not set up, or refused the request."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for a word that is not among the known ones."""
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    close = [name for name in by_lower if word and name.startswith(word.lower())]
    close += get_close_matches(word.lower(), by_lower, n=1)
    if close:
        return f'Did you mean "{by_lower[close[0]]}"?'
    return f"Choose from: {', '.join(list(by_lower.values())[:20])}." if by_lower else ""
