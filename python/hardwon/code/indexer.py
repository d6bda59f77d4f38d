"""Brings the stored graph of a folder up to date with its files."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from hardwon.code.facts import EVERYTHING, Facts, Node
from hardwon.code.languages import MANIFESTS, family_of, implementation
from hardwon.code.lookups import pack
from hardwon.code.network import mentions
from hardwon.code.results import IndexReport
from hardwon.code.tables import FileState, Linked, Tables, encode
from hardwon.code.walk import MAX_FILES, walk
from hardwon.errors import LimitError, MissingFileError

Progress: TypeAlias = Callable[[int, int], None]
_KINDS = ("file", "module", "class", "function", "test", "variable")
_RELATIONS = ("contains", "imports", "calls", "uses", "tests", "covers")


def update(tables: Tables, progress: Progress | None) -> IndexReport:
    """Parses and links outside the write lock, and stores the result in one transaction."""
    if not os.path.isdir(tables.root):
        raise MissingFileError(f"there is no folder {tables.root}")
    return _Update(tables).run(progress)


def read_source(root: str, path: str) -> str:
    return Path(root, path).read_text("utf-8-sig", errors="replace")


class _Update:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        with tables.db.read():
            self._version, self._known = tables.version(), tables.files()
        self._listing = walk(tables.root, tables.db.path)
        self._changed: dict[str, FileState] = {}
        self._restamped: dict[str, str] = {}
        self._parsed: dict[str, Facts] = {}

    def run(self, progress: Progress | None) -> IndexReport:
        stamps, known = self._listing.stamps, self._known
        if len(stamps) > MAX_FILES:
            raise LimitError(f"{self._tables.root} has more than {MAX_FILES:,} source files")
        suspects = [
            path
            for path, stamp in stamps.items()
            if not stamp or path not in known or known[path].stamp != stamp
        ]
        for done, path in enumerate(suspects, 1):
            self._read(path)
            if progress:
                progress(done, len(suspects))
        gone = known.keys() - stamps.keys()
        files = {path: self._changed.get(path) or known[path] for path in stamps}
        if self._changed or gone or self._version is None:
            self._store(self._link(files), gone)
        elif self._restamped and not self._tables.db.read_only:
            with self._tables.db.write():
                if self._tables.version() == self._version:
                    self._tables.restamp(self._restamped)
        counts = self._tables.counts()
        return IndexReport(
            self._tables.root,
            parsed=len(self._parsed),
            unchanged=counts["file"] - len(self._parsed),
            removed=sum(1 for path in gone if family_of(path)),
            nodes={kind: counts[kind] for kind in _KINDS},
            relations={relation: counts[relation] for relation in _RELATIONS},
            syntax_errors=sorted(path for path, state in files.items() if state.has_errors),
            skipped=self._listing.skipped,
        )

    def _read(self, path: str) -> None:
        try:
            text = read_source(self._tables.root, path)
        except OSError as error:
            self._listing.skipped[path] = error.strerror or str(error)
            del self._listing.stamps[path]
            return
        source, stamp, old = text.encode(), self._listing.stamps[path], self._known.get(path)
        digest = hashlib.sha256(source).hexdigest()[:32]
        if old and old.digest == digest:
            if old.stamp != stamp:
                self._restamped[path] = stamp
        elif family := family_of(path):
            facts = self._parsed[path] = implementation(family)[0](path, source).read()
            self._changed[path] = FileState(stamp, digest, "", facts.has_errors)
        else:
            names = MANIFESTS[os.path.basename(path)].findall(text)
            self._changed[path] = FileState(stamp, digest, "".join(names[:1]), False)

    def _link(self, files: dict[str, FileState]) -> list[Linked]:
        from hardwon.code.relinking import relink

        return [
            Linked(
                path,
                encode(_count(nodes)),
                encode(nodes[0].imports),
                pack(mentions(nodes)),
                pack(lookups),
                encode(nodes),
            )
            for path, nodes, lookups in relink(
                self._tables, self._version, self._known, files, self._parsed
            )
        ]

    def _store(self, linked: list[Linked], gone: set[str]) -> None:
        facts = {path: encode(facts) for path, facts in self._parsed.items()}
        with self._tables.db.write():
            self._tables.check(self._version)
            self._tables.replace_files(self._changed, gone, facts, linked)
            self._tables.restamp(self._restamped)
            if gone:
                covers = self._tables.covers()
                self._tables.drop_covers([t for t in covers if t.partition("::")[0] in gone])


def _count(nodes: list[Node]) -> Counter[str]:
    counts = Counter(file=1)
    for node in nodes:
        if node.name != EVERYTHING:
            counts[node.kind] += 1
            counts["contains"] += 1
            for relation in ("imports", "calls", "uses", "tests"):
                counts[relation] += len(getattr(node, relation))
    return counts
