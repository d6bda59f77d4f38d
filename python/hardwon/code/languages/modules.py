"""Where a language keeps its modules."""

import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping


class Modules(ABC):
    """A module's location is a path that stands for all of the files that share its names."""

    are_values = True
    """Whether a program can hold a module and fetch from it by a computed name."""
    default_exports: tuple[str, ...] = ()
    """What is called where the module itself seems to be."""

    def __init__(self, root_name: str, paths: Iterable[str], manifests: Mapping[str, str]) -> None:
        self.root_name = root_name
        self.manifests = manifests
        files = defaultdict(list)
        for path in sorted(paths):
            files[self.location(path)].append(path)
        self.files = dict(files)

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

    def packages(self, manifest: str) -> dict[str, str]:
        """The folder of each package that a manifest of this file name declares."""
        split = ((posixpath.split(path), name) for path, name in self.manifests.items())
        return {name: folder for (folder, file), name in split if file == manifest and name}


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, down to the root, which is ""."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))
