"""The tables of a store, and the folder whose schema.sql declares each."""

import re
from pathlib import Path
from typing import NamedTuple

from hardwon.db.database import Database
from hardwon.db.format import schema_files


class Link(NamedTuple):
    """A foreign key to the primary key of `parent`."""

    columns: tuple[str, ...]
    parent: str
    cascades: bool


class Table(NamedTuple):
    name: str
    folder: str
    types: dict[str, str]
    """The declared type of each column, in order."""
    key: tuple[str, ...]
    links: tuple[Link, ...]


def declared() -> dict[str, str]:
    """The folder of each table. A table comes after those that it refers to."""
    return {name: file.parent.name for file in schema_files() for name in _created_by(file)}


def present(db: Database) -> list[str]:
    """The tables in the file, but for SQLite's own and the keyword indexes."""
    return db.column(
        "SELECT name FROM pragma_table_list "
        "WHERE schema = 'main' AND type = 'table' AND name NOT GLOB 'sqlite_*'"
    )


def tables(db: Database) -> dict[str, Table]:
    return {name: _describe(db, name, folder) for name, folder in declared().items()}


def _created_by(file: Path) -> list[str]:
    return re.findall(r"^CREATE TABLE (\w+)", file.read_text(encoding="utf-8"), re.MULTILINE)


def _describe(db: Database, name: str, folder: str) -> Table:
    columns = db.rows("SELECT name, type, pk FROM pragma_table_info(?) ORDER BY cid", (name,))
    key = tuple(column for column, _, place in sorted(columns, key=lambda row: row[2]) if place)
    links: dict[int, Link] = {}
    for number, column, parent, on_delete in db.rows(
        'SELECT id, "from", "table", on_delete FROM pragma_foreign_key_list(?) ORDER BY id, seq',
        (name,),
    ):
        earlier = links[number].columns if number in links else ()
        links[number] = Link((*earlier, column), parent, on_delete == "CASCADE")
    types = {column: kind for column, kind, _ in columns}
    return Table(name, folder, types, key, tuple(links.values()))
