"""The rows of users' JSON files."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from hardwon.engine.contract import Progress
from hardwon.transfer.source import Source
from hardwon.values import from_json

Reader: TypeAlias = Callable[[Progress | None], Iterator[tuple[str, Any]]]
"""Gives each row after its place in the file, such as "line 7". Every call starts afresh."""


def json_lines(source: Source) -> Reader:
    def rows(progress: Progress | None) -> Iterator[tuple[str, Any]]:
        for number, line in source.filled_lines(progress):
            try:
                row = from_json(line)
            except (ValueError, RecursionError) as error:
                raise source.fault(f"line {number}", error) from None
            yield f"line {number}", row

    return rows


def json_items(document: Any) -> Reader:
    items = document if isinstance(document, list) else [document]

    def rows(progress: Progress | None) -> Iterator[tuple[str, Any]]:
        for number, item in enumerate(items, 1):
            if progress:
                progress(number, len(items))
            yield f"item {number}", item

    return rows
