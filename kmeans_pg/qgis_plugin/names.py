"""The names that the plugin makes up."""

import re
import unicodedata
from collections.abc import Callable
from hashlib import sha256
from itertools import count


def first_free(stem: str, is_free: Callable[[str], bool], separator: str = "_") -> str:
    """The stem, with a number if it is taken."""
    names = (stem + f"{separator}{n}" * (n > 1) for n in count(1))
    return next(filter(is_free, names))


def digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


def of_analysis(layer: str, is_whole: bool) -> str:
    """It leaves room for a number. A digest stands for the letters that a name cannot hold."""
    letters = unicodedata.normalize("NFKD", layer).lower()
    words = re.findall("[a-z0-9]+", letters.encode("ascii", "ignore").decode())
    is_plain = all(letter.isascii() for letter in letters if letter.isalnum())
    ending = f"_{digest(letters)[:6]}" * (not is_plain) + "_selected" * (not is_whole)
    return "_".join(["qgis", *words])[: 26 - len(ending)].rstrip("_") + ending
