"""Finds the definitions that a change touches."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from hardwon.code.diffs import Edit, FileChange
from hardwon.code.facts import Definition, Facts, Node
from hardwon.code.indexer import read_source
from hardwon.code.languages import family_of, is_test_code
from hardwon.code.network import Network
from hardwon.code.paths import Paths
from hardwon.code.tables import FileState, Tables
from hardwon.errors import NotFoundError

_LINES = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")
_SAYS_NOTHING = re.compile(r"\s*($|#(?![\[!\w])|//(?!go:))")
_PROSE = re.compile(
    r"\.(md|rst|adoc|png|jpe?g|gif|svg)$|(^|/)(LICEN[CS]E|README|CHANGE|AUTHORS|\.gitignore)[^/]*$"
)
_REPORT = re.compile(
    r"(^|/)(\.coverage(\.[^/]+)?|coverage\.(json|xml|lcov)|lcov\.info|junit\.xml)$|^htmlcov/"
)
_BY_PRODUCT = re.compile(r"(^|/)(__pycache__|\.hardwon|\.pytest_cache|node_modules)/")


class Touched:
    """Gathers changes, as the ids of nodes and the files that the graph cannot follow."""

    def __init__(self, tables: Tables, network: Network) -> None:
        self._tables = tables
        self._network = network
        self._ids: set[str] = set()
        self._deleted: set[str] = set()
        self.untraced: set[str] = set()

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self._tables.root, self._network.paths)

    def add_named(self, name: str) -> None:
        """A file, a folder, `file:line`, `file:first-last`, or the name of a definition."""
        lines = _LINES.fullmatch(name)
        root = self._tables.root
        if lines and (path := self._paths.match(lines[1])):
            first, last = sorted((int(lines[2]), int(lines[3] or lines[2])))
            owners = self._network.owners_of_lines(path)
            inside = {node.id for line, node in owners.items() if first <= line <= last}
            self._ids |= inside or {path}
        elif path := self._paths.match(name):
            self._add_file(path, FileChange())
        elif os.path.isdir(os.path.join(root, name)) and (below := self._paths.below(name)):
            self._ids.update(node.id for path in below for node in self._network.file(path))
        elif os.path.exists(os.path.join(root, name)):
            self._add_file(self._paths.relative(name), FileChange())
        else:
            try:
                found = self._network.find(name)
            except NotFoundError:
                # It may be a source file that has been deleted, if anything still imports it.
                if not (family_of(name) and self._importers({self._paths.relative(name)})):
                    raise
                self._deleted.add(self._paths.relative(name))
            else:
                self._ids.update(inner.id for node in found for inner in self._within(node))

    def add_files(self, changes: Mapping[str, FileChange], *, from_root: bool) -> None:
        for name, change in changes.items():
            self._add_file(name if from_root else self._paths.of_diff(name), change)

    def ids(self) -> list[str]:
        return sorted(self._ids | self._importers(self._deleted))

    def _within(self, outer: Node) -> list[Node]:
        inside = f"{outer.id}::"
        return [n for n in self._network.file(outer.path) if f"{n.id}::".startswith(inside)]

    def _add_file(self, path: str, change: FileChange) -> None:
        absolute = os.path.join(self._tables.root, path)
        if path in self._network.paths:
            self._ids.update(node.id for node in self._edited(path, change))
        elif family_of(path) and not os.path.exists(absolute) and not path.endswith(".go"):
            # A file that the diff leaves in being was not deleted: the diff names it otherwise.
            (self._deleted if change.edits is None else self.untraced).add(path)
        elif _BY_PRODUCT.search(path) or absolute.startswith(self._tables.db.path):
            return
        elif is_test_code(path) or not (_PROSE.search(path) or _REPORT.search(path)):
            self.untraced.add(path)

    def _edited(self, path: str, change: FileChange) -> Iterator[Node]:
        text = dict(enumerate(read_source(self._tables.root, path).split("\n"), 1))
        fits = all(text.get(n, "").strip() == new.strip() for n, new in change.new_text.items())
        facts = self._tables.facts(path)
        if change.edits is None or not fits or not facts or facts.has_errors:
            yield from self._network.file(path)
            return
        owners, module = self._network.owners_of_lines(path), self._network[path]
        for edit in change.edits:
            for line in edit.added:
                owner = owners.get(line, module)
                if owner is not module or not _SAYS_NOTHING.match(text.get(line, "")):
                    yield owner
            anchor = edit.added[0] if edit.added else edit.line - 1
            yield from self._lost_from(owners.get(anchor, module), edit)

    def _lost_from(self, node: Node, edit: Edit) -> Iterator[Node]:
        """Removed lines were the node's, unless their indent says that they were beside it."""
        outermost = node
        for text in edit.removed:
            if not _SAYS_NOTHING.match(text):
                indent = len(text) - len(text.lstrip())
                while outermost.parent and not _belongs(text, indent, outermost):
                    outermost = self._network[outermost.parent]
        if outermost is not node or (edit.removed and node.name):
            yield from (node, outermost)
        elif not all(map(_SAYS_NOTHING.match, edit.removed)):
            yield node

    def _importers(self, deleted: set[str]) -> set[str]:
        """The nodes that would load these files if they were still there."""
        if not deleted:
            return set()
        from hardwon.code.relinking import relink

        files = self._tables.files()
        restored = files | dict.fromkeys(deleted, FileState("", "", "", False))
        empty = dict.fromkeys(deleted, Facts([Definition("", "module")], []))
        importers = set()
        for path, nodes, _ in relink(self._tables, self._network.version, files, restored, empty):
            for node in nodes if path not in deleted else ():
                reached = (*node.imports, *node.uses, *node.guesses)
                if any(id.partition("::")[0] in deleted for id in reached):
                    importers.add(node.id if node.id in self._network else path)
        return importers


def _belongs(text: str, indent: int, node: Node) -> bool:
    """Whether a removed line was in the node's body, or an earlier form of its first line."""
    own_indent = node.spans[0][2]
    name = re.escape(node.name.rpartition("::")[2])
    declares = re.match(rf"[\w\s]*\b{name}\b|\s*[)\]}}]", text)
    return indent > own_indent or (indent == own_indent and bool(declares))
