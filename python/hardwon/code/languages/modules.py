"""Where a language keeps its modules."""

import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hardwon.code.lookups import Lookups, Value, Watched


class Modules(ABC):
    """A module's location is a path that stands for all of the files that share its names.

    Answers must rest only on `packages` and on tables from `watch`, or links would go stale.
    """

    manifest = ""
    """The name of the files that say what a folder is called in imports."""
    are_values = True
    """Whether a program can hold a module and fetch from it by a computed name."""
    default_exports: tuple[str, ...] = ()
    """What is called where the module itself seems to be."""

    def __init__(self, root_name: str, paths: Iterable[str], manifests: Mapping[str, str]) -> None:
        self.root_name = root_name
        self.lookups = Lookups()
        self.tables: list[Watched[Any]] = []
        self.packages = {
            name: posixpath.dirname(path)
            for path, name in sorted(manifests.items())
            if name and posixpath.basename(path) == self.manifest
        }
        """The folder of each package that a manifest declares."""
        files = defaultdict(list)
        for path in sorted(paths):
            files[self.location(path)].append(path)
        self.files = self.watch("files", files)
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """Make the further tables that the language needs."""

    def watch(self, name: str, entries: Mapping[str, Value]) -> Watched[Value]:
        self.tables.append(table := Watched(self.lookups, f"::{name}", entries))
        return table

    @abstractmethod
    def location(self, path: str) -> str:
        """The module that a file belongs to."""

    def locate(self, module: str, importer: str) -> list[str]:
        """The modules of the project that an import in the file `importer` may mean."""
        return []

    def children(self, location: str, name: str) -> list[str]:
        """The modules that `name` means as an attribute of a module."""
        return []

    def loaded_with(self, path: str) -> list[str]:
        """Files that run before this one, although it does not import them."""
        return []


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, down to the root, which is ""."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))
