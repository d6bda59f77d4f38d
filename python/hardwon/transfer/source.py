"""A text file to import, which can be read line by line as often as needed."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hardwon.engine.contract import Progress
from hardwon.errors import InputError, LimitError
from hardwon.transfer.compression import is_gzipped, through

MAX_LINE_CHARS = 128 * 2**20
MAX_DOCUMENT_CHARS = 256 * 2**20
_LINES_PER_REPORT = 256
_UNDECODED = re.compile("[\udc80-\udcff]")
_ADVICE = "save it as UTF-8, or name its `encoding`, such as cp1252 or utf-16"


@dataclass(frozen=True)
class Source:
    path: Path
    encoding: str = "utf-8"

    @property
    def plain_name(self) -> Path:
        return Path(self.path.stem if is_gzipped(self.path) else self.path.name)

    def lines(self, progress: Progress | None = None) -> Iterator[str]:
        size, number = self.path.stat().st_size, 0
        try:
            with self.path.open("rb") as raw, through(raw, self.path, "rb") as stream:
                text = io.TextIOWrapper(stream, self.encoding, "surrogateescape", newline="")
                while line := text.readline(MAX_LINE_CHARS + 1):
                    number += 1
                    if len(line) > MAX_LINE_CHARS:
                        limit = f"over the limit of {MAX_LINE_CHARS:,} characters"
                        raise LimitError(f"{self.path}, line {number}: it is {limit}")
                    is_wide = number == 1 and "\0" in line
                    if is_wide or (not line.isascii() and _UNDECODED.search(line)):
                        raise UnicodeError
                    if progress and number % _LINES_PER_REPORT == 0:
                        progress(raw.tell(), size)
                    yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise InputError(
                f"{self.path}, line {number or 1}: it is not {self.encoding} text; {_ADVICE}"
            ) from None
        except LookupError:
            raise InputError(f"there is no text encoding named {self.encoding!r}") from None
        if progress:
            progress(size, size)

    def filled_lines(self, progress: Progress | None = None) -> Iterator[tuple[int, str]]:
        return (
            pair for pair in enumerate(self.lines(progress), 1) if not pair[1].isspace() and pair[1]
        )

    def document(self) -> Any:
        """The whole file as one JSON value."""
        text = io.StringIO()
        for line in self.lines():
            if text.tell() + text.write(line) > MAX_DOCUMENT_CHARS:
                raise LimitError(
                    f"{self.path} is one JSON value of over {MAX_DOCUMENT_CHARS:,} characters; "
                    "JSON Lines has no such limit"
                )
        with self.blaming(""):
            return json.loads(text.getvalue())

    @contextmanager
    def blaming(self, place: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            raise self.fault(place, error) from None

    def fault(self, place: str, error: Exception) -> InputError:
        kind = type(error) if isinstance(error, InputError) else InputError
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        return kind(f"{self.path}{', ' if place else ''}{place}: {cause}")
