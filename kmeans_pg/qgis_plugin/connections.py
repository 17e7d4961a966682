"""Which of QGIS's saved connections an algorithm uses."""

from typing import Optional

from qgis.core import QgsDataSourceUri, QgsFeedback, QgsSettings

from kmeans_pg.errors import NotFoundError, suggest
from kmeans_pg.qgis_plugin.database import Database, postgres
from kmeans_pg.qgis_plugin.declarations import DECLARED
from kmeans_pg.qgis_plugin.names import first_free

_SAVED_URI, _SAVED_NAME = "kmeans_pg/declared_uri", "kmeans_pg/default_connection"


def save_declared() -> None:
    """Save the connection that came with the zip, once, unless the user has one to that place."""
    settings, uri = QgsSettings(), DECLARED["connection"]
    if not uri or settings.value(_SAVED_URI) == uri:
        return
    saved = _saved()
    name = next((name for name in saved if _place(saved[name]) == _place(uri)), None)
    if name is None:
        name = first_free("kmeans_pg", lambda name: name not in saved, " ")
        postgres().createConnection(uri, {"saveUsername": True}).store(name)
    settings.setValue(_SAVED_URI, uri)
    settings.setValue(_SAVED_NAME, name)


def default_name() -> Optional[str]:
    """The connection that came with the zip, or else the only one."""
    saved, name = list(_saved()), QgsSettings().value(_SAVED_NAME)
    return name if name in saved else saved[0] if len(saved) == 1 else None


def named(name: str, feedback: QgsFeedback) -> Database:
    saved, name = _saved(), name or default_name() or ""
    if name not in saved:
        raise NotFoundError(
            f'There is no saved connection "{name}".' if name else "Choose a database.",
            suggest(name, saved) or "Add a connection in Data Source Manager > PostgreSQL.",
        )
    return Database(saved[name], feedback)


def _saved() -> dict[str, str]:
    return {name: saved.uri() for name, saved in postgres().connections(False).items()}


def _place(uri: str) -> tuple[str, ...]:
    parts = QgsDataSourceUri(uri)
    return parts.service(), parts.host(), parts.port() or "5432", parts.database()
