"""What the declarations of tables are made of."""

from typing import Any

from sqlalchemy import Column, Double, ForeignKeyConstraint, Integer, MetaData, Table, Text, text

metadata = MetaData(schema="kmeans_store")


def key(name: str, kind: Any = Integer) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(default) if default else None)


def belongs_to(parent: str, *names: str) -> ForeignKeyConstraint:
    return ForeignKeyConstraint(names, [f"{parent}.{name}" for name in names], ondelete="CASCADE")


def of_version(name: str, *columns: Any) -> Table:
    keys = key("analysis", Text), key("version")
    return Table(name, metadata, *keys, *columns, belongs_to("versions", "analysis", "version"))


def of_result(name: str, *columns: Any) -> Table:
    keys = key("analysis", Text), key("version"), key("algorithm", Text)
    return Table(name, metadata, *keys, *columns, belongs_to("results", *(k.name for k in keys)))


def of_group() -> Column[Any]:
    """Empty without --by, and for the rows that have NULL."""
    return Column("group_name", Text, primary_key=True, server_default=text("''"))


def doubles(*names: str) -> list[Column[Any]]:
    return [Column(name, Double) for name in names]
