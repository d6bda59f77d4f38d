"""One self-contained HTML page that shows what a store has learned."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.db.files import replacing
from hardwon.errors import InputError, InputTypeError
from hardwon.files import check_path
from hardwon.memory import Memory

if TYPE_CHECKING:
    from hardwon.memory import FilePath

__all__ = ["write"]

DEFAULT_PATH = "hardwon-report.html"
_OPENING = b"<!doctype html>\n<!-- Written by hardwon report. -->\n"


def write(
    mem: Memory, path: FilePath = DEFAULT_PATH, *, audit: bool = False, overwrite: bool = False
) -> Path:
    """Write the page, whole or not at all, and give its absolute path.

    An earlier report is replaced; any other file only with `overwrite`, and the store never.
    `audit` reads the whole store, to add `doctor`'s findings and each index's measured recall.
    """
    from hardwon.report.page import render

    if not isinstance(mem, Memory):
        raise InputTypeError(f"mem must be what hardwon.open gives, not {type(mem).__name__}")
    target = check_path(path, "the report's path")
    with replacing(target, mem.path, overwrite=True) as temporary:
        if target.exists() and not overwrite and not _is_report(target):
            raise InputError(
                f"{target} exists and is not a report; name another, or `overwrite` (--overwrite)"
            )
        Path(temporary).write_bytes(_OPENING + render(mem, audit).encode())
    return target.absolute()


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING
