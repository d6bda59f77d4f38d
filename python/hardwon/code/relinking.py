"""Links the files that changed, and those that looked up anything that the change alters."""

import os
from collections.abc import Iterator, Mapping
from functools import cache

from hardwon.code.facts import Facts, Node
from hardwon.code.languages import family_of, implementation
from hardwon.code.languages.modules import Modules
from hardwon.code.linker import link
from hardwon.code.symbols import Symbols
from hardwon.code.tables import FileState, Tables
from hardwon.errors import DamagedError


def relink(
    tables: Tables,
    version: str | None,
    before: Mapping[str, FileState],
    after: Mapping[str, FileState],
    parsed: Mapping[str, Facts],
) -> Iterator[tuple[str, list[Node], set[int]]]:
    """Each such file with its nodes and lookups. `before` is the files of the stored version."""

    @cache
    def stored(path: str) -> Facts:
        if facts := tables.facts(path):
            return facts
        tables.check(version)
        raise DamagedError(f"the graph has lost {path}: `hardwon code forget` it, and index again")

    def facts(path: str) -> Facts:
        return parsed.get(path) or stored(path)

    marked = cache(lambda: tables.marked("lookups", version))
    old_files, new_files = _by_family(before), _by_family(after)
    old_names = {path: before[path].package for path in old_files.pop(None, ())}
    new_names = {path: after[path].package for path in new_files.pop(None, ())}
    for family, paths in new_files.items():
        old_paths = old_files.get(family, set())
        stale, gone = paths.intersection(parsed), old_paths - paths
        same_layout = paths == old_paths and old_names == new_names
        if same_layout and not stale:
            continue
        new = Symbols(_layout(tables.root, family, paths, new_names), facts)
        if stale != paths:
            layout = (
                new.modules if same_layout else _layout(tables.root, family, old_paths, old_names)
            )
            if layout.packages != new.modules.packages:
                stale = paths
            else:
                altered = set(new.differences(Symbols(layout, stored), stale | gone))
                stale |= {path for each in altered for path in marked().files(each)} & paths
        for path in sorted(stale):
            new.modules.lookups.noted = set()
            yield path, link(path, facts(path), new), new.modules.lookups.noted


def _by_family(files: Mapping[str, FileState]) -> dict[str | None, set[str]]:
    """Manifests have none."""
    families: dict[str | None, set[str]] = {}
    for path in files:
        families.setdefault(family_of(path), set()).add(path)
    return families


def _layout(root: str, family: str | None, paths: set[str], names: dict[str, str]) -> Modules:
    return implementation(family)[1](os.path.basename(root), paths, names)
