"""Brings the stored graph of a folder up to date with its files."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TypeAlias

from hardwon.code.facts import EVERYTHING, Facts, Node
from hardwon.code.languages import MANIFESTS, family_of, implementation
from hardwon.code.linker import link
from hardwon.code.results import IndexReport
from hardwon.code.symbols import Symbols
from hardwon.code.tables import FileState, Tables, encode
from hardwon.code.walk import MAX_FILES, walk
from hardwon.errors import DamagedError, LimitError, MissingFileError

Progress: TypeAlias = Callable[[int, int], None]
_KINDS = ("file", "module", "class", "function", "test", "variable")
_RELATIONS = ("contains", "imports", "calls", "uses", "tests", "covers")


class _Overtaken(Exception):
    """Another process indexed the same folder meanwhile."""


def update(tables: Tables, store: str, now: float, progress: Progress | None) -> IndexReport:
    """Parses and links outside the write lock, and stores the result in one transaction."""
    if not os.path.isdir(tables.root):
        raise MissingFileError(f"there is no folder {tables.root}")
    while True:
        try:
            return _Update(tables, store).run(now, progress)
        except _Overtaken:
            continue


def read_source(root: str, path: str) -> str:
    return Path(root, path).read_text("utf-8-sig", errors="replace")


def symbols_of(
    tables: Tables,
    family: str | None,
    files: Mapping[str, FileState],
    facts: Callable[[str], Facts],
    also: Iterable[str] = (),
) -> Symbols:
    paths = [path for path in {*files, *also} if family_of(path) == family]
    manifests = {path: state.surface for path, state in files.items() if not family_of(path)}
    layout = implementation(family)[1](os.path.basename(tables.root), paths, manifests)
    return Symbols(layout, facts)


class _Update:
    def __init__(self, tables: Tables, store: str) -> None:
        self._tables = tables
        with tables.db.read():
            self._version, self._known = tables.version(), tables.files()
        self._listing = walk(tables.root, store)
        self._changed: dict[str, FileState] = {}
        self._restamped: dict[str, str] = {}
        self._parsed: dict[str, Facts] = {}

    def run(self, now: float, progress: Progress | None) -> IndexReport:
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
            self._store(self._link(files, gone), gone, now)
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
        digest = _digest(source)
        if old and old.digest == digest:
            if old.stamp != stamp:
                self._restamped[path] = stamp
        elif family := family_of(path):
            facts = self._parsed[path] = implementation(family)[0](path, source).read()
            surface = _digest(facts.surface())
            self._changed[path] = FileState(stamp, digest, surface, facts.has_errors)
        else:
            names = MANIFESTS[os.path.basename(path)].findall(text)
            self._changed[path] = FileState(stamp, digest, "".join(names[:1]), False)

    def _link(self, files: dict[str, FileState], gone: set[str]) -> list[tuple[str, str, str]]:
        """An edit inside a definition needs only its own file linked again."""
        reshaped = gone | {
            path
            for path, state in self._changed.items()
            if path not in self._known or self._known[path].surface != state.surface
        }
        families = set(map(family_of, reshaped))
        facts = cache(self._facts)
        symbols = cache(lambda family: symbols_of(self._tables, family, files, facts))
        linked = []
        for path in files:
            family = family_of(path)
            if family and (path in self._parsed or family in families or None in families):
                nodes = link(path, facts(path), symbols(family))
                linked.append((path, encode(_count(nodes)), encode(nodes)))
        return linked

    def _facts(self, path: str) -> Facts:
        if facts := self._parsed.get(path) or self._tables.facts(path):
            return facts
        if self._tables.version() != self._version:
            raise _Overtaken
        raise DamagedError(f"the graph has lost {path}: `hardwon code forget` it, and index again")

    def _store(self, linked: list[tuple[str, str, str]], gone: set[str], now: float) -> None:
        facts = {path: encode(facts) for path, facts in self._parsed.items()}
        with self._tables.db.write():
            if self._tables.version() != self._version:
                raise _Overtaken
            self._tables.touch(now)
            self._tables.replace_files(self._changed, gone)
            self._tables.restamp(self._restamped)
            self._tables.put_facts(facts)
            self._tables.put_nodes(linked)
            if gone:
                covers = self._tables.covers()
                self._tables.drop_covers([t for t in covers if t.partition("::")[0] in gone])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _count(nodes: list[Node]) -> Counter[str]:
    counts = Counter(file=1)
    for node in nodes:
        if node.name != EVERYTHING:
            counts[node.kind] += 1
            counts["contains"] += 1
            for relation in ("imports", "calls", "uses", "tests"):
                counts[relation] += len(getattr(node, relation))
    return counts
