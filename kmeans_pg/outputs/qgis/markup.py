"""The few shapes of XML from which QGIS's files are made."""

import re
from typing import Any
from xml.etree.ElementTree import Element, indent, tostring

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def tag(name: str, /, *content: Element | str | None, **attributes: object) -> Element:
    """An element with children or text. None is left out, and True and False are 1 and 0."""
    element = Element(name, {key: _text(value) for key, value in attributes.items()})
    for part in content:
        if isinstance(part, str):
            element.text = _text(part)
        elif part is not None:
            element.append(part)
    return element


def fields(**values: object) -> list[Element]:
    """An element for each value, with that as its text."""
    return [tag(name, _text(value)) for name, value in values.items()]


def option(value: Any, **name: str) -> Element:
    """A value, or a dict of such, as QGIS stores a QVariant."""
    if isinstance(value, dict):
        return tag("Option", *(option(v, name=k) for k, v in value.items()), type="Map", **name)
    return tag("Option", type="QString", value=value, **name)


def document(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode")


def _text(value: object) -> str:
    return _NOT_XML.sub("\ufffd", str(int(value) if isinstance(value, bool) else value))
