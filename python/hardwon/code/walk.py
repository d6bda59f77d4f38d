"""Lists a folder's source files as Git would see them."""

import os
import re
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from pathspec import GitIgnoreSpec

from hardwon.code.languages import MANIFESTS, language_of

MAX_FILE_BYTES = 2 * 2**20
MAX_FILES = 200_000
# A file can change again within one tick of its file system's clock.
_SETTLED_NS = 2 * 10**9
_NOT_THE_PROJECT = frozenset({".git", ".hg", "node_modules", "__pycache__", "site-packages"})
_MARKS_OF_A_TOOL = frozenset({"pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"})

Rules: TypeAlias = list[tuple[int, GitIgnoreSpec]]
"""Each ignore file, nearest first, with how much of an absolute path is above it."""


@dataclass
class Listing:
    stamps: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def walk(root: str, store: str) -> Listing:
    """Follows no links. Leaves out the store, since opening it would drop this process's locks."""
    listing = Listing()
    store_file = os.stat(store) if os.path.exists(store) else None
    pending = [(root, _rules_above(Path(root)))]
    while pending and len(listing.stamps) <= MAX_FILES:
        folder, rules = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
            if ".gitignore" in entries:
                rules = _rules(Path(folder), ".gitignore") + rules
        except OSError as error:
            listing.skipped[_relative(folder, root)] = error.strerror or str(error)
            continue
        if folder != root and not _MARKS_OF_A_TOOL.isdisjoint(entries):
            continue
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if name not in _NOT_THE_PROJECT and not _ignored(f"{entry.path}/", rules):
                    pending.append((entry.path, rules))
            elif _is_source(entry) and not _ignored(entry.path, rules):
                _add(listing, entry, _relative(entry.path, root), store_file)
    return listing


def _is_source(entry: os.DirEntry[str]) -> bool:
    wanted = language_of(entry.name) or entry.name in MANIFESTS
    return bool(wanted) and entry.is_file(follow_symlinks=False)


def _add(
    listing: Listing, entry: os.DirEntry[str], path: str, store_file: os.stat_result | None
) -> None:
    try:
        stat = os.stat(entry)
    except FileNotFoundError:
        return
    if stat.st_size > MAX_FILE_BYTES:
        listing.skipped[path] = f"larger than {MAX_FILE_BYTES:,} bytes"
    elif "::" in path or not path.isprintable():
        listing.skipped[ascii(path)] = "its name is not printable text, or contains ::"
    elif not (store_file and os.path.samestat(stat, store_file)):
        settled = abs(time.time_ns() - stat.st_mtime_ns) > _SETTLED_NS
        stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        listing.stamps[path] = stamp if settled else ""


def _relative(path: str, root: str) -> str:
    return path[len(root) :].replace(os.sep, "/").lstrip("/")


def _rules(folder: Path, name: str) -> Rules:
    if not (folder / name).is_file():
        return []
    lines = (folder / name).read_text("utf-8-sig", errors="replace").splitlines()
    return [(len(os.path.join(folder, "")), GitIgnoreSpec.from_lines(filter(_valid, lines)))]


@lru_cache(maxsize=4096)
def _valid(rule: str) -> bool:
    """To Git, a malformed rule such as `build\\` matches nothing."""
    try:
        GitIgnoreSpec.from_lines([rule])
    except (ValueError, re.error):
        return False
    return True


def _rules_above(root: Path) -> Rules:
    """Those of the repository around the folder, unless they hide the very folder asked for."""
    rules: Rules = []
    for folder in (root, *root.parents):
        rules += _rules(folder, ".gitignore") if folder != root else []
        if (folder / ".git").exists():
            rules += _rules(folder, ".git/info/exclude")
            return [] if folder != root and _ignored(f"{root}/", rules) else rules
    return []


def _ignored(path: str, rules: Rules) -> bool:
    for above, spec in rules:
        if (verdict := spec.check_file(path[above:]).include) is not None:
            return verdict
    return False
