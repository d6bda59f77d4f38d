"""The code graph's SQL."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from hardwon.code.facts import Facts, Node
from hardwon.db import Database
from hardwon.db.lists import IN_LIST, sql_list
from hardwon.values import from_json, new_id

_FILE = "root = ? AND path = ?"


class FileState(NamedTuple):
    stamp: str
    digest: str
    surface: str
    has_errors: bool


def roots(db: Database) -> list[str]:
    return db.column("SELECT root FROM code_roots ORDER BY root")


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


@dataclass(frozen=True)
class Tables:
    """The rows of one indexed folder."""

    db: Database
    root: str

    def version(self) -> str | None:
        version: str | None = self.db.value(
            "SELECT version FROM code_roots WHERE root = ?", (self.root,)
        )
        return version

    def touch(self, now: float) -> None:
        self.db.execute(
            "INSERT INTO code_roots VALUES (?, ?, ?) ON CONFLICT (root) "
            "DO UPDATE SET version = excluded.version, changed_at = excluded.changed_at",
            (self.root, new_id(), now),
        )

    def drop(self) -> None:
        self.db.execute("DELETE FROM code_roots WHERE root = ?", (self.root,))

    def files(self) -> dict[str, FileState]:
        rows = self.db.rows(
            "SELECT path, stamp, digest, surface, has_errors FROM code_files WHERE root = ?",
            (self.root,),
        )
        return {path: FileState(*state) for path, *state in rows}

    def replace_files(self, files: Mapping[str, FileState], gone: Collection[str]) -> None:
        """Their facts, nodes and line coverage go with the old rows."""
        self._delete("code_files", "path", [*files, *gone])
        self.db.execute_many(
            "INSERT INTO code_files VALUES (?, ?, ?, ?, ?, ?)",
            [(self.root, path, *state) for path, state in files.items()],
        )

    def restamp(self, stamps: Mapping[str, str]) -> None:
        self.db.execute_many(
            f"UPDATE code_files SET stamp = ? WHERE {_FILE}",
            [(stamp, self.root, path) for path, stamp in stamps.items()],
        )

    def facts(self, path: str) -> Facts | None:
        text = self.db.value(f"SELECT facts FROM code_facts WHERE {_FILE}", (self.root, path))
        return msgspec.json.decode(text, type=Facts) if text else None

    def put_facts(self, facts: Mapping[str, str]) -> None:
        self._put("code_facts", "path", ["facts"], facts.items())

    def nodes(self) -> list[Node]:
        decode = msgspec.json.Decoder(list[Node]).decode
        files = self.db.column(
            "SELECT nodes FROM code_nodes WHERE root = ? ORDER BY path", (self.root,)
        )
        return [node for text in files for node in decode(text)]

    def put_nodes(self, files: Iterable[tuple[str, str, str]]) -> None:
        self._put("code_nodes", "path", ["counts", "nodes"], files)

    def counts(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for text in self.db.column("SELECT counts FROM code_nodes WHERE root = ?", (self.root,)):
            total.update(from_json(text))
        total["covers"] = self.db.value(
            "SELECT count(*) FROM code_covers WHERE root = ?", (self.root,)
        )
        return total

    def coverage(self) -> dict[str, dict[int, int]]:
        rows = self.db.rows("SELECT path, lines FROM code_coverage WHERE root = ?", (self.root,))
        return {path: msgspec.json.decode(lines, type=dict[int, int]) for path, lines in rows}

    def put_coverage(self, files: Mapping[str, Mapping[int, int]]) -> None:
        rows = [(path, encode(lines)) for path, lines in files.items()]
        self._put("code_coverage", "path", ["lines"], rows)

    def covers(self) -> dict[str, list[str]]:
        """Newest first."""
        rows = self.db.rows(
            "SELECT test, functions FROM code_covers WHERE root = ? ORDER BY recorded_at DESC",
            (self.root,),
        )
        return {test: from_json(functions) for test, functions in rows}

    def put_covers(self, covers: Mapping[str, Collection[str]], now: float) -> None:
        rows = [(test, encode(sorted(functions)), now) for test, functions in covers.items()]
        self._put("code_covers", "test", ["functions", "recorded_at"], rows)

    def drop_covers(self, tests: Collection[str]) -> None:
        self._delete("code_covers", "test", tests)

    def embedded(self) -> dict[str, str]:
        rows = self.db.rows("SELECT path, digest FROM code_embedded WHERE root = ?", (self.root,))
        return dict(rows)

    def put_embedded(self, digests: Mapping[str, str]) -> None:
        self._put("code_embedded", "path", ["digest"], digests.items())

    def drop_embedded(self, paths: Collection[str]) -> None:
        self._delete("code_embedded", "path", paths)

    def _delete(self, table: str, key: str, values: Collection[str]) -> None:
        if values:
            sql = f"DELETE FROM {table} WHERE root = ? AND {key} {IN_LIST}"
            self.db.execute(sql, (self.root, sql_list(values)))

    def _put(
        self, table: str, key: str, columns: list[str], rows: Iterable[tuple[object, ...]]
    ) -> None:
        updates = ", ".join(f"{column} = excluded.{column}" for column in columns)
        self.db.execute_many(
            f"INSERT INTO {table} (root, {key}, {', '.join(columns)}) "
            f"VALUES (?, ?{', ?' * len(columns)}) "
            f"ON CONFLICT (root, {key}) DO UPDATE SET {updates}",
            ((self.root, *row) for row in rows),
        )
