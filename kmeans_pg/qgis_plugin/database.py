"""SQL through a connection of QGIS's own, with its credentials."""

import json
import re
import socket
from typing import Any

from qgis.core import QgsDataSourceUri, QgsFeedback, QgsProviderRegistry

from kmeans_pg.errors import DatabaseError
from kmeans_pg.qgis_plugin.declarations import DECLARED


class Cancelled(Exception):
    """The user pressed Cancel."""


class Sql(str):
    """Text that `compose` does not quote."""


def identifier(*parts: str) -> Sql:
    return Sql(".".join('"' + part.replace('"', '""') + '"' for part in parts))


def compose(template: str, *values: object) -> Sql:
    """The template with a literal for each {}. QGIS cannot send parameters."""
    return Sql(template.format(*map(_literal, values)))


def _literal(value: object) -> str:
    if isinstance(value, (Sql, int)):
        return str(value)
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def postgres() -> Any:
    """What lists, saves and makes QGIS's PostgreSQL connections."""
    return QgsProviderRegistry.instance().providerMetadata("postgres")


class Database:
    """Each call is one transaction, which `feedback` can cancel."""

    def __init__(self, uri: str, feedback: QgsFeedback) -> None:
        self.address, self.feedback = QgsDataSourceUri(uri), feedback
        self.uri = self.address.connectionInfo(False)  # The auth store's password stays there.
        self.name = self.address.database() or self.address.service()
        self._check_socket()

    def execute(self, template: str, *values: object, always: bool = False) -> list[list[Any]]:
        """The last statement's rows. With `always`, it runs even after Cancel."""
        statement, rows = compose(template, *values), []
        try:
            connection = postgres().createConnection(self.uri, {})
            rows = connection.executeSql(statement, None if always else self.feedback)
        except Exception as error:  # Its class depends on the version of QGIS.
            if always or not self.feedback.isCanceled():
                raise self._explained(str(error).replace(statement, "")) from None
        if self.feedback.isCanceled() and not always:
            raise Cancelled
        return rows

    def rows(self, query: str, *values: object) -> list[dict[str, Any]]:
        """Rows by way of JSON, as QGIS would read arrays as text, and NULL as 0."""
        wrapped = "SELECT coalesce(json_agg(found), '[]')::text FROM ({}) AS found"
        return json.loads(self.execute(wrapped, compose(query, *values))[0][0])

    def value(self, expression: str, *values: object) -> Any:
        return self.rows(f"SELECT ({expression}) AS value", *values)[0]["value"]

    @property
    def has_kmeans(self) -> bool:
        return self.value("to_regnamespace('kmeans_store') IS NOT NULL")

    def check(self) -> None:
        """Refuse a database that is not set up for this role, or has another schema."""
        if not self.has_kmeans:
            raise DatabaseError(
                f'kmeans_pg is not set up in the database "{self.name}".',
                "Choose another, or have its administrator run: kmeans-pg init",
            )
        if not self.value("has_schema_privilege('kmeans_store', 'USAGE')"):
            role = self.value("current_user")
            raise DatabaseError(
                f'Role "{role}" may not use kmeans_pg.',
                f"Whoever set it up can run: kmeans-pg init --analyst {role}",
            )
        found = self.value("SELECT version_num FROM kmeans_store.alembic_version")
        if found != DECLARED["schema"]:
            raise DatabaseError(
                f"The database has schema {found}, and this plugin needs {DECLARED['schema']}.",
                "Upgrade the database with: kmeans-pg init"
                if found < DECLARED["schema"]
                else "Write the plugin again with kmeans-pg qgis-plugin, and install it.",
            )

    def _check_socket(self) -> None:
        """QGIS would ask for a password, when all that is wrong is that the server is stopped."""
        if self.address.host().startswith("/"):
            with socket.socket(socket.AF_UNIX) as probe:
                path = f"{self.address.host()}/.s.PGSQL.{self.address.port() or 5432}"
                if probe.connect_ex(path):
                    raise DatabaseError(
                        f'The database "{self.name}" is not running.',
                        "If it is the embedded one, start it with: kmeans-pg db start",
                    )

    def _explained(self, message: str) -> DatabaseError:
        """The server's own words. QGIS's also hold the statement, or the password."""
        said = re.search(r"\[\w+ ?:  (.*)", message.replace(self.uri, ""))  # In any language.
        if not said:
            return DatabaseError(
                f'QGIS cannot connect to the database "{self.name}".',
                "Test the connection in Data Source Manager > PostgreSQL.",
            )
        more = re.findall(r"^(?:DETAIL|HINT): +(.*)", message, re.MULTILINE)
        return DatabaseError(" ".join(part.rstrip(".") + "." for part in (said[1], *more)))
