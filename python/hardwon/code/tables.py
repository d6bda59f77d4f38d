"""The code graph's SQL."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from hardwon.code.facts import Facts, Node
from hardwon.code.lookups import Marked
from hardwon.db import Database
from hardwon.db.database import Row
from hardwon.db.lists import IN_LIST, sql_list
from hardwon.values import from_json, new_id

_FILE = "root = ? AND path = ?"
_NODES = msgspec.json.Decoder(list[Node])


class FileState(NamedTuple):
    stamp: str
    digest: str
    package: str
    has_errors: bool


class Linked(NamedTuple):
    """A row of code_nodes."""

    path: str
    counts: str
    loads: str
    mentions: bytes
    lookups: bytes
    nodes: str


class Overtaken(Exception):
    """Another handle indexed the same folder meanwhile, so the work must start again."""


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

    def check(self, version: str | None) -> None:
        if self.version() != version:
            raise Overtaken

    def drop(self) -> None:
        self.db.execute("DELETE FROM code_roots WHERE root = ?", (self.root,))

    def files(self) -> dict[str, FileState]:
        rows = self.db.rows(
            "SELECT path, stamp, digest, package, has_errors FROM code_files WHERE root = ?",
            (self.root,),
        )
        return {path: FileState(*state) for path, *state in rows}

    def replace_files(
        self,
        files: Mapping[str, FileState],
        gone: Collection[str],
        facts: Mapping[str, str],
        linked: Collection[Linked],
    ) -> None:
        """Makes a new version. Line coverage goes with the old rows of the files."""
        counts = self._totals()
        replaced = sql_list({*gone, *(file.path for file in linked)})
        sql = f"SELECT counts FROM code_nodes WHERE root = ? AND path {IN_LIST}"
        for text in self.db.column(sql, (self.root, replaced)):
            counts.subtract(from_json(text))
        for file in linked:
            counts.update(from_json(file.counts))
        self.db.execute(
            "INSERT INTO code_roots VALUES (?, ?, ?) ON CONFLICT (root) "
            "DO UPDATE SET version = excluded.version, counts = excluded.counts",
            (self.root, new_id(), encode(counts)),
        )
        self._delete("code_files", "path", [*files, *gone])
        self.db.execute_many(
            "INSERT INTO code_files VALUES (?, ?, ?, ?, ?, ?)",
            [(self.root, path, *state) for path, state in files.items()],
        )
        self._put("code_facts", "path", ["facts"], facts.items())
        self._put("code_nodes", "path", list(Linked._fields[1:]), linked)

    def restamp(self, stamps: Mapping[str, str]) -> None:
        self.db.execute_many(
            f"UPDATE code_files SET stamp = ? WHERE {_FILE}",
            [(stamp, self.root, path) for path, stamp in stamps.items()],
        )

    def facts(self, path: str) -> Facts | None:
        text = self.db.value(f"SELECT facts FROM code_facts WHERE {_FILE}", (self.root, path))
        return msgspec.json.decode(text, type=Facts) if text else None

    def sources(self) -> list[str]:
        return self.db.column("SELECT path FROM code_nodes WHERE root = ? ORDER BY 1", (self.root,))

    def nodes(self, path: str, version: str | None) -> list[Node]:
        text = self.db.value(
            f"SELECT nodes FROM code_nodes JOIN code_roots USING (root) WHERE {_FILE} "
            "AND version = ?",
            (self.root, path, version),
        )
        if text is None:
            raise Overtaken
        return _NODES.decode(text)

    def marked(self, column: Literal["mentions", "lookups"], version: str | None) -> Marked:
        return Marked(self._of_every_file(column, version))

    def loads(self, version: str | None) -> dict[str, list[str]]:
        return {path: from_json(text) for path, text in self._of_every_file("loads", version)}

    def counts(self) -> Counter[str]:
        counts = self._totals()
        counts["covers"] = self.db.value(
            "SELECT count(*) FROM code_covers WHERE root = ?", (self.root,)
        )
        return counts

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

    def embedded(self) -> list[str]:
        return self.db.column("SELECT path FROM code_embedded WHERE root = ?", (self.root,))

    def embedded_but_gone(self) -> list[str]:
        return self.db.column(
            "SELECT path FROM code_embedded WHERE root = ?1 "
            "EXCEPT SELECT path FROM code_files WHERE root = ?1",
            (self.root,),
        )

    def not_embedded(self) -> list[tuple[str, str, bool]]:
        """Each such file, its digest, and whether an earlier version of it is embedded."""
        return self.db.rows(
            "SELECT path, files.digest, embedded.digest IS NOT NULL FROM code_files AS files "
            "LEFT JOIN code_embedded AS embedded USING (root, path) "
            "WHERE root = ? AND embedded.digest IS NOT files.digest",
            (self.root,),
        )

    def put_embedded(self, digests: Mapping[str, str]) -> None:
        self._put("code_embedded", "path", ["digest"], digests.items())

    def drop_embedded(self, paths: Collection[str]) -> None:
        self._delete("code_embedded", "path", paths)

    def _totals(self) -> Counter[str]:
        text = self.db.value("SELECT counts FROM code_roots WHERE root = ?", (self.root,))
        return Counter(from_json(text or "{}"))

    def _of_every_file(self, column: str, version: str | None) -> list[Row]:
        with self.db.read():
            self.check(version)
            sql = f"SELECT path, {column} FROM code_nodes WHERE root = ?"
            return self.db.rows(sql, (self.root,))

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
