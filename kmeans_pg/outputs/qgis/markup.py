"""The few shapes of XML from which QGIS's files are made."""

import re
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element, indent, tostring

if TYPE_CHECKING:  # The QGIS plugin has this module, and no pyproj.
    from pyproj import CRS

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


def reference_system(crs: "CRS | None") -> Element:
    if crs is None:
        return tag("spatialrefsys")
    known_as = crs.to_json_dict().get("id")  # Searching PROJ's database for one is slow.
    authority = "{authority}:{code}".format(**known_as) if known_as else ""
    return tag("spatialrefsys", *fields(wkt=crs.to_wkt(), authid=authority, description=crs.name))


def tree_node(kind: str, *content: Element, ticked: bool = True, **attributes: object) -> Element:
    """A "group" or a "layer" in a tree of layers."""
    checked = "Qt::Checked" if ticked else "Qt::Unchecked"
    return tag(f"layer-tree-{kind}", *content, checked=checked, **attributes)


def literal(text: str) -> str:
    """Text for a print layout, which would evaluate what stands between [% and %]."""
    return text.replace("[%", "[ %")


def document(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode")


def _text(value: object) -> str:
    return _NOT_XML.sub("\ufffd", str(int(value) if isinstance(value, bool) else value))
