"""The lines of an export, and what is done with each table.

A part's tables are copied row by row and merged by primary key. The rest is listed here.
"""

from typing import Any, TypeAlias

import msgspec

from hardwon.collections import reembedding, repacking
from hardwon.db import Database, schema
from hardwon.db.schema import Link, Table

AS_RECORDS = frozenset({"collections", "records", "record_vectors", "live_records"})
"""Written as collection and record lines, since their keys mean nothing in another store."""
LEFT_BEHIND = frozenset(
    {
        *("staged_records", "dead_records"),  # Nobody sees them.
        *("collection_changes", "index_snapshots", "index_chunks", "embedding_cache"),  # Caches.
        *("jobs", "code_embedded"),  # They describe processes and indexes that stay behind.
        "swarm_task_counts",  # Triggers fill it as the tasks come in.
    }
)
LOCAL_SETTINGS = frozenset(
    {
        *("embedder", "next_record_key", reembedding.TARGET, reembedding.PHASE),
        *(repacking.DEBT, repacking.CURSOR),
    }
)
REBUILT_COLLECTIONS = frozenset({"hardwon.kv", "hardwon.code"})
"""Their parts fill them again at the next search."""
RESET_COLUMNS: dict[str, dict[str, Any]] = {
    "kv_entries": {"indexed": 0},
    "bank_patterns": {"words_key": None},
}
INDEXED_TABLES = {"hardwon.bank": "bank_patterns", "hardwon.experiences": "experiences"}
"""These hold vectors for a table's rows. A record comes in only with the row that has its id."""
ORDER_COLUMNS = ("position", "seq")
"""Counters that each store keeps for itself. Merged rows are numbered after its own."""
_STANDING_ALONE = frozenset({"q_states", "q_discoveries", "swarm_links", "swarm_beliefs"})


class Header(msgspec.Struct, tag="hardwon-export"):
    format: int
    embedder: str | None
    at: float


class RowLine(msgspec.Struct, tag="row"):
    """A BLOB is in base64, and an infinite REAL is "inf" or "-inf"."""

    table: str
    row: dict[str, str | int | float | None]


class CollectionLine(msgspec.Struct, tag="collection"):
    name: str
    metric: str
    ndim: int
    embedded: bool


class RecordLine(msgspec.Struct, tag="record"):
    """It belongs to the collection line above it."""

    id: str
    text: str | None
    metadata: dict[str, Any]
    expires_at: float | None
    vectors: bytes


class End(msgspec.Struct, tag="end"):
    lines: int
    """How many came before, which shows up a file that lost some."""


Line: TypeAlias = Header | RowLine | CollectionLine | RecordLine | End


def copied_tables(db: Database) -> dict[str, Table]:
    special = AS_RECORDS | LEFT_BEHIND
    return {name: table for name, table in schema.tables(db).items() if name not in special}


def owners(table: Table) -> list[Link]:
    """The parents that a row is a detail of. Where the store keeps its own, the row stays out."""
    return [] if table.name in _STANDING_ALONE else [link for link in table.links if link.cascades]
