"""Single named values that belong to the whole store."""

from typing import Any

from hardwon.db.database import Database


def get(db: Database, name: str) -> Any:
    return db.value("SELECT value FROM settings WHERE name = ?", (name,))


def put(db: Database, name: str, value: str | float) -> None:
    db.execute(
        "INSERT INTO settings VALUES (?, ?) "
        "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        (name, value),
    )


def delete(db: Database, name: str) -> None:
    db.execute("DELETE FROM settings WHERE name = ?", (name,))


def reserve(db: Database, name: str, count: int) -> int:
    """The first of `count` numbers that no committed transaction has had, or will have."""
    with db.write():
        first = int(get(db, name) or 1)
        put(db, name, first + count)
    return first
