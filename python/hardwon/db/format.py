"""The file's identity and format version: creating, checking and migrating it."""

import os
from collections.abc import Callable
from pathlib import Path

import apsw

from hardwon.errors import FormatError

APPLICATION_ID = int.from_bytes(b"HWON")
FORMAT = 1
MIGRATIONS: dict[int, Callable[[apsw.Connection], None]] = {}
"""Each takes a store from the format that is its key to the next one."""


def schema_files() -> list[Path]:
    return sorted(Path(__file__).parents[1].glob("*/schema.sql"))


def stored_format(connection: apsw.Connection, path: str) -> int:
    """The file's format, 0 if it is empty. Writes nothing, and refuses what we cannot use."""
    application_id, version, objects = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
        "FROM pragma_application_id, pragma_user_version"
    ).get
    # SQLite takes a file of one byte for an empty database.
    stray_byte = bool(connection.filename) and os.path.getsize(connection.filename) == 1
    if not (application_id or version or objects or stray_byte):
        return 0
    if application_id != APPLICATION_ID or version < 1:
        raise FormatError(
            f"{path} is not a Hardwon store, and was left as it is; "
            "`hardwon import` reads the files of some other tools"
        )
    if version > FORMAT:
        raise FormatError(
            f"{path} has format {version}, but this Hardwon reads up to {FORMAT}: upgrade Hardwon"
        )
    return int(version)


def bring_up_to_date(connection: apsw.Connection, path: str) -> None:
    """Create or migrate the tables, all in one transaction."""
    connection.execute("BEGIN IMMEDIATE")
    # Another process may have done it while we waited.
    version = stored_format(connection, path)
    if version == 0:
        for schema in schema_files():
            connection.execute(schema.read_text(encoding="utf-8"))
        connection.pragma("application_id", APPLICATION_ID)
    else:
        for older in range(version, FORMAT):
            MIGRATIONS[older](connection)
    connection.pragma("user_version", FORMAT)
    connection.execute("COMMIT")
