"""Matches the paths that reports, diffs and users write to the indexed files."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection


class Paths:
    def __init__(self, root: str, files: Collection[str]) -> None:
        self._root = root
        self._files = files
        self._by_name = defaultdict(list)
        for path in files:
            self._by_name[posixpath.basename(path)].append(path)

    def relative(self, name: str) -> str:
        if os.path.isabs(name):
            real, inside = os.path.realpath(name), os.path.join(self._root, "")
            name = f"{real}{os.sep}".removeprefix(inside)
        return posixpath.normpath(name.replace("\\", "/"))

    def below(self, folder: str) -> list[str]:
        prefix = f"{self.relative(folder)}/".removeprefix("./")
        return [path for path in self._files if path.startswith(prefix)]

    def match(self, name: str) -> str | None:
        """The one file whose path ends with `name`, or with which `name` ends.

        Reports name files from a source root below the folder, or from a checkout elsewhere.
        """
        name = self.relative(name)
        if name in self._files:
            return name
        if os.path.exists(os.path.join(self._root, name)) and "site-packages" not in name:
            return None
        alike = self._by_name[posixpath.basename(name)]
        if endings := [path for path in alike if name.endswith(f"/{path}")]:
            return max(endings, key=len)
        name = name.rpartition("site-packages/")[2]
        longer = [path for path in alike if path.endswith(f"/{name}")]
        return longer[0] if len(longer) == 1 else None

    def of_diff(self, name: str) -> str:
        """Git names files from the top of the repository, which may be above the folder."""
        name, root = self.relative(name), self._root.replace(os.sep, "/")
        if os.path.exists(os.path.join(self._root, name)):
            return name
        parts = name.split("/")
        for count in range(len(parts) - 1, 0, -1):
            if root.endswith("/" + "/".join(parts[:count])):
                return "/".join(parts[count:])
        shorter = "/".join(parts[1:])
        return shorter if shorter in self._files and parts[0] in ("c", "i", "w", "o") else name
