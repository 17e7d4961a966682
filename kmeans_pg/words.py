"""Words for messages: users' text made safe to show, counts and numbers."""


def printable(text: str, most: int | None = None) -> str:
    """The text on one line of at most `most` characters.

    None of them moves a terminal's cursor, colours it, or is forbidden in XML.
    """
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if most is None or len(text) <= most else text[: most - 1] + "…"


def count(n: int, noun: str) -> str:
    """Such as "1 row" and "2,000 rows"."""
    return f"{n:,} {noun}" + "s" * (n != 1)


def digits(value: float) -> str:
    """Four digits, with no exponent until it saves room."""
    if (float(value).is_integer() and abs(value) < 1e9) or 1000 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    for word, size in (("billion", 1e9), ("trillion", 1e12)):
        if size <= abs(value) < 999.9 * size:
            return f"{value / size:.4g} {word}"
    return f"{value:.4g}"


def and_list(items: list[str]) -> str:
    """Such as "a" and "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def group_title(name: str | None) -> str:
    """What to call a group of --by. The rows with NULL or empty text are one group."""
    return name or "(none)"


def group_list(names: list[str], most: int = 20) -> str:
    """Such as "group TX" and "groups TX, OK"."""
    titles, more = ", ".join(map(group_title, names[:most])), len(names) - most
    return f"group{'s' * (len(names) > 1)} {titles}" + f" and {more:,} more" * (more > 0)


def id_list(ids: list[str], most: int = 5) -> str:
    """Such as "row 22" and "rows 7, 13"."""
    first = sorted(ids, key=lambda id_: (len(id_), id_))[:most]
    shown, more = ", ".join(printable(id_, 40) for id_ in first), len(ids) - most
    return f"row{'s' * (len(ids) > 1)} {shown}" + f" and {more:,} more" * (more > 0)
