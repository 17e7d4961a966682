"""The QGIS plugin. It runs only in QGIS's own Python, from 3.9 on, and speaks only SQL.

`outputs/qgis/plugin.py` writes the zip. It adds the modules that these import from kmeans_pg,
and `declarations.json`.
"""

from typing import Any


def classFactory(iface: object) -> Any:
    from kmeans_pg.qgis_plugin.provider import Plugin

    return Plugin()
