"""Reads unified diffs, and asks Git for one."""

import codecs
import re
import subprocess
from dataclasses import dataclass, field

from hardwon.errors import InputError

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_GIT_HEADER = re.compile(r'diff --git ("?)a/(.+?)\1 ("?)b/(.+)\3$')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class Edit:
    """A run of changed lines."""

    line: int
    """Where it starts in the new file."""
    added: list[int] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


@dataclass
class FileChange:
    edits: list[Edit] | None = None
    """None if all of the file counts as changed."""
    new_text: dict[int, str] = field(default_factory=dict)
    """The lines that the diff shows, by which to tell that it fits the file on disk."""


def parse_diff(diff: str) -> dict[str, FileChange]:
    changes: dict[str, FileChange] = {}
    change, old_path = None, ""
    # In a series of patches, a file's earlier line numbers no longer hold.
    patched: set[str] = set()
    repeated: set[str] = set()
    lines = iter(re.split(r"\r?\n", _COLOUR.sub("", diff).lstrip("\ufeff")))
    for text in lines:
        if header := _GIT_HEADER.match(text):
            # A rename, a change of mode or a binary file has no other header.
            sides = (header.group(1, 2), header.group(3, 4))
            paths = {_unquote(f"{quote}{path}{quote}") for quote, path in sides}
            repeated |= changes.keys() & paths
            changes |= {path: FileChange() for path in paths}
        elif text.startswith("--- "):
            old_path = _path(text, "a/")
        elif text.startswith("+++ ") and old_path:
            change, new_path = FileChange(), _path(text, "b/")
            repeated |= patched & {new_path}
            patched.add(new_path)
            changes[old_path] = FileChange()
            changes[new_path] = change
        elif (hunk := _HUNK.match(text)) and change:
            # Only now: a file with no hunk that can be read, as in a merge, is changed throughout.
            change.edits = change.edits or []
            old_left, new_left = int(hunk[1] or 1), int(hunk[3] or 1)
            line, edit = int(hunk[2]) + (new_left == 0), None
            while (old_left > 0 or new_left > 0) and (row := next(lines, None)) is not None:
                mark, content = row[:1], row[1:]
                if mark in ("+", "-"):
                    if edit is None:
                        change.edits.append(edit := Edit(line))
                    if mark == "+":
                        edit.added.append(line)
                    else:
                        edit.removed.append(content)
                elif mark in (" ", ""):
                    edit = None
                old_left -= mark not in ("+", "\\")
                if mark not in ("-", "\\"):
                    change.new_text[line] = content
                    line, new_left = line + 1, new_left - 1
    if diff.strip() and not changes:
        raise InputError("this is not a unified diff, such as `git diff` prints")
    for path in repeated:
        changes[path] = FileChange()
    changes.pop("/dev/null", None)
    return changes


def changes_since(root: str, revision: str) -> dict[str, FileChange]:
    """What differs between a revision and the files now in the folder, untracked ones included."""
    options = "--relative --no-color --no-ext-diff --no-textconv --no-renames --unified=0"
    prefixes = ["--src-prefix=a/", "--dst-prefix=b/"]
    diff = _git(root, "diff", *options.split(), *prefixes, "--end-of-options", revision, "--")
    untracked = _git(root, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    return parse_diff(diff) | {path: FileChange() for path in untracked if path}


def _git(root: str, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", "-C", root, *arguments], capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"cannot run git: {error}") from error
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(f"git {arguments[0]} failed in {root}: {reason}")
    return done.stdout.decode(errors="replace")


def _path(header: str, prefix: str) -> str:
    return _unquote(header[4:].partition("\t")[0].rstrip()).removeprefix(prefix)


def _unquote(path: str) -> str:
    """Git writes unusual names as C strings of UTF-8 bytes."""
    if not path.startswith('"'):
        return path
    return codecs.escape_decode(path[1:-1].encode())[0].decode(errors="replace")
