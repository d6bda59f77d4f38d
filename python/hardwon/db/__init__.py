"""The store file. Everything that is particular to SQLite stays in this folder."""

from hardwon.db.database import Database, Row
from hardwon.db.lists import IN_LIST, LIST, sql_list

__all__ = ["IN_LIST", "LIST", "Database", "Row", "sql_list"]
