"""`mem.code`: indexes folders, and answers questions about them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from hardwon.code import coverage, diffs, tables
from hardwon.code.network import Network
from hardwon.code.reach import Reach
from hardwon.code.results import CodeHit, Details, Function, Gap, Impact, IndexReport, Neighbour
from hardwon.code.tables import Overtaken, Tables
from hardwon.errors import InputError, InputTypeError, NotFoundError
from hardwon.parts import Context, Finding, Part
from hardwon.values import check_count, check_name, check_text

if TYPE_CHECKING:
    from hardwon.code.search import Search

Folder: TypeAlias = str | os.PathLike[str]
MAX_DIFF_CHARS = 256 * 2**20
_Parameters = ParamSpec("_Parameters")
_Answer = TypeVar("_Answer")


def _again_if_overtaken(method: Callable[_Parameters, _Answer]) -> Callable[_Parameters, _Answer]:
    """No lock is held while parsing or answering, yet an answer comes from one version."""

    @wraps(method)
    def repeated(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Answer:
        while True:
            with suppress(Overtaken):
                return method(*arguments, **options)

    return repeated


class CodeGraph(Part):
    """Every question first catches up with the files on disk, so no answer is out of date.

    Where several folders are indexed, `root` says which is meant. It defaults to the one that holds
    the working directory.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._db = context.db
        self._loaded: Network | None = None

    @_again_if_overtaken
    def index(
        self,
        folder: Folder = ".",
        *,
        embed: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> IndexReport:
        """Build or update the graph of a folder. `embed` does now what `search` would do first."""
        rows = Tables(self._db, _real_path(folder))
        report = self._update(rows, progress)
        if embed:
            self._search(rows).embed(self._network(rows), progress, tests=True)
        return report

    def roots(self) -> list[str]:
        return tables.roots(self._db)

    def forget(self, root: Folder | None = None) -> str:
        """Remove a folder's graph, coverage and search entries. Gives the folder."""
        rows = self._choose(root)
        with self._db.write():
            if embedded := rows.embedded():
                self._search(rows).drop(embedded)
            rows.drop()
        return rows.root

    def impact(
        self,
        changed: Folder | Iterable[Folder] = (),
        *,
        diff: str | None = None,
        since: str | None = None,
        root: Folder | None = None,
    ) -> Impact:
        """The tests that a change can break, however indirectly.

        `changed` names files, folders, `file:line`, `file:first-last` or definitions. `diff` is the
        text of a unified diff that has been applied. `since` is a Git revision, such as "HEAD".
        """
        if not isinstance(changed, str | os.PathLike | Iterable):
            raise InputTypeError(f"changed must be a name or a list of names, not {changed!r}")
        listed = [changed] if isinstance(changed, str | os.PathLike) else changed
        names = [_path_text(name, "what changed") for name in listed]
        return self._impact(names, diff, since, root)

    @_again_if_overtaken
    def _impact(
        self, names: list[str], diff: str | None, since: str | None, root: Folder | None
    ) -> Impact:
        from hardwon.code.changes import Touched

        rows, network = self._current(root)
        touched = Touched(rows, network)
        for name in names:
            touched.add_named(name)
        if diff is not None:
            text = check_text(diff, "diff", limit=MAX_DIFF_CHARS, allow_blank=True)
            touched.add_files(diffs.parse_diff(text), from_root=False)
        if since is not None:
            changes = diffs.changes_since(rows.root, check_name(since, "since"))
            touched.add_files(changes, from_root=True)
        ids = touched.ids()
        if touched.untraced:
            tests = {test.id for test in network.tests()}
        else:
            tests, wanted = Reach(network).tests_reaching(ids), set(ids)
            covering = (test for test, ran in rows.covers().items() if not wanted.isdisjoint(ran))
            tests |= {test for test in covering if test in network and network[test].kind == "test"}
        return Impact(sorted(tests), network.total_tests, ids, sorted(touched.untraced))

    @_again_if_overtaken
    def untested(self, limit: int | None = None, *, root: Folder | None = None) -> list[Function]:
        """Functions that no test runs, most complex first.

        A coverage report decides for the files that it measured, and the graph for the rest.
        """
        rows, network = self._current(root)
        measured = {gap.id: gap.coverage for gap in coverage.by_function(network, rows.coverage())}
        entered = {id for functions in rows.covers().values() for id in functions}
        functions = network.product_functions(network.paths)
        unknown = [node for node in functions if node.id not in measured and node.id not in entered]
        nodes = Reach(network).unreached(unknown)
        nodes += [node for node in functions if measured.get(node.id) == 0]
        nodes.sort(key=lambda node: (-node.complexity, node.id))
        shown = nodes[: _optional_count(limit, "limit")]
        return [Function(node.id, network.line(node), node.complexity) for node in shown]

    @_again_if_overtaken
    def gaps(self, limit: int | None = None, *, root: Folder | None = None) -> list[Gap]:
        """Functions with lines that no test ran, by complexity times the share left uncovered."""
        rows, network = self._current(root)
        if not (measured := rows.coverage()):
            raise NotFoundError(
                f"no coverage is attached to the present code of {rows.root}: "
                "record a report with `hardwon feedback coverage FILE`"
            )
        gaps = [gap for gap in coverage.by_function(network, measured) if gap.missing_lines]
        gaps.sort(key=lambda gap: (gap.complexity * (gap.coverage - 1), gap.id))
        return gaps[: _optional_count(limit, "limit")]

    @_again_if_overtaken
    def callers(
        self, name: str, depth: int | None = 1, *, root: Folder | None = None
    ) -> list[Neighbour]:
        """What calls or refers to a definition. A `depth` of None follows callers to the end."""
        _, network = self._current(root)
        found = network.find(check_name(name, "name"))
        return network.callers(found, _optional_count(depth, "depth"))

    @_again_if_overtaken
    def dependencies(
        self, name: str, depth: int | None = 1, *, reverse: bool = False, root: Folder | None = None
    ) -> list[Neighbour]:
        """The project's files that a file or module imports; with `reverse`, those importing it."""
        _, network = self._current(root)
        found = network.find(check_name(name, "name"))
        return network.dependencies(found, _optional_count(depth, "depth"), reverse)

    @_again_if_overtaken
    def cycles(self, *, root: Folder | None = None) -> list[list[str]]:
        """Groups of files that import each other as they load."""
        return self._current(root)[1].cycles()

    @_again_if_overtaken
    def show(self, name: str, *, root: Folder | None = None) -> list[Details]:
        """Each definition of that name, with its relations."""
        rows, network = self._current(root)
        return network.details(network.find(check_name(name, "name")), rows.covers())

    @_again_if_overtaken
    def search(
        self,
        text: str,
        k: int = 10,
        *,
        tests: bool = False,
        root: Folder | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[CodeHit]:
        """Functions and classes, or with `tests` the tests, by meaning and keywords."""
        text, k = check_text(text, "the query"), check_count(k, "k", 1)
        rows, network = self._current(root)
        search = self._search(rows)
        search.embed(network, progress, tests=tests)
        return search.find(text, k, ["test"] if tests else ["function", "class"])

    @_again_if_overtaken
    def attach_coverage(
        self,
        files: Mapping[str, Mapping[int, int]],
        tests: Mapping[str, Mapping[str, Sequence[int]]] | None = None,
    ) -> int:
        """Lay a report over the indexed code, and give the number of functions that it measured.

        `files` has the hits of each line. `tests` has the lines that each test ran in each file.
        `mem.feedback.coverage` calls this for every report that it reads.
        """
        names = {os.path.basename(name.replace("\\", "/")) for name in files}
        measured = 0
        for root in filter(os.path.isdir, self.roots()):
            if not names.isdisjoint(map(os.path.basename, Tables(self._db, root).sources())):
                rows, network = self._current(root)
                now = self._context.clock()
                measured += coverage.attach(rows, network, files, tests or {}, now)
        return measured

    def status(self) -> dict[str, Any]:
        roots = self.roots()
        counts = sum((Tables(self._db, root).counts() for root in roots), Counter[str]())
        shown = {"files": "file", "functions": "function", "tests": "test", "covers": "covers"}
        return {"folders": len(roots)} | {label: counts[kind] for label, kind in shown.items()}

    def _audit(self, fix: bool) -> list[Finding]:
        advice = "is indexed but no longer there; `hardwon code forget` removes its graph"
        missing = (root for root in self.roots() if not os.path.isdir(root))
        return [Finding("code", "notice", f"{root} {advice}") for root in missing]

    def _choose(self, root: Folder | None) -> Tables:
        roots = self.roots()
        if root is not None:
            if _real_path(root) not in roots:
                raise NotFoundError(f"{root} is not indexed: run `hardwon code index` on it")
            return Tables(self._db, _real_path(root))
        if not roots:
            raise NotFoundError("no code is indexed: run `hardwon code index FOLDER`")
        here = os.path.join(_real_path("."), "")
        around = [root for root in roots if here.startswith(os.path.join(root, ""))]
        if not around and len(roots) > 1:
            raise InputError(f"several folders are indexed; choose a root from {', '.join(roots)}")
        return Tables(self._db, max(around or roots, key=len))

    def _current(self, root: Folder | None) -> tuple[Tables, Network]:
        rows = self._choose(root)
        self._update(rows, None)
        return rows, self._network(rows)

    def _update(self, rows: Tables, progress: Callable[[int, int], None] | None) -> IndexReport:
        from hardwon.code.indexer import update

        report = update(rows, progress)
        if gone := rows.embedded_but_gone():
            self._search(rows).drop(gone)
        return report

    def _network(self, rows: Tables) -> Network:
        network = self._loaded
        if network is None or network.version != rows.version():
            network = self._loaded = Network(rows)
        return network

    def _search(self, rows: Tables) -> Search:
        from hardwon.code.search import Search

        return Search(self._context, rows)


def _path_text(path: object, what: str) -> str:
    return check_name(os.fspath(path) if isinstance(path, os.PathLike) else path, what)


def _real_path(folder: Folder) -> str:
    return os.path.realpath(os.path.expanduser(_path_text(folder, "the folder")))


def _optional_count(value: int | None, what: str) -> int | None:
    return None if value is None else check_count(value, what, 1)
