"""The rows of a CSV file, as spreadsheets and people save it."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from hardwon.engine.contract import Progress
from hardwon.errors import InputError
from hardwon.transfer.cells import Column, Form
from hardwon.transfer.loading import Options, Roles, folded
from hardwon.transfer.source import Source
from hardwon.transfer.tally import Tally
from hardwon.values import MAX_JSON_BYTES

_SEPARATORS = ",;\t|"
_LINES_ABOVE_THE_HEADER = 30


class Sheet:
    def __init__(self, source: Source, options: Options, tally: Tally) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_JSON_BYTES))
        self._source = source
        self._first_short_line: int | None = None
        self._header_line, self._separator, self._names = self._find_header(options)
        roles = Roles.among(self._names, options)
        self._id = roles.id
        self._readers: dict[str | None, Form] = {
            roles.id: str,
            roles.text: str,
            roles.vector: _vector,
        }
        numbers, texts = self._named(options.as_number), self._named(options.as_text)
        if clash := numbers & {*texts, *roles}:
            raise InputError(f"the column {min(clash)!r} has another use, so it cannot be a number")
        self._readers = dict.fromkeys(texts, str) | self._readers
        columns = {
            name: Column(name, self._separator, as_number=name in numbers)
            for name in self._names
            if name not in self._readers
        }
        for line, cells in self._cells(None) if columns else ():
            for name, cell in cells.items():
                if name in columns:
                    columns[name].see(cell, line)
        if self._first_short_line:
            tally.notes.append(
                f"Line {self._first_short_line} is the first with fewer cells than the header. "
                "Check that the file is whole, and that texts of several lines are in quotes."
            )
        for name, column in columns.items():
            self._readers[name] = column.read
            if name in numbers and column.why_text:
                raise source.fault(
                    f"column {name!r}", InputError(f"not numbers: {column.why_text}")
                )
            if column.remark:
                tally.notes.append(f"The column {name!r} was kept as text: {column.remark}.")

    def rows(self, progress: Progress | None) -> Iterator[tuple[str, Any]]:
        for line, cells in self._cells(progress):
            row: dict[str, Any] = {} if self._id is None else {self._id: None}
            try:
                row |= {n: self._readers[n](cell) for n, cell in cells.items()}
            except InputError as error:
                raise self._source.fault(f"line {line}", error) from None
            yield f"line {line}", row

    def _named(self, wanted: tuple[str, ...]) -> set[str]:
        spelled = {folded(name): name for name in self._names}
        if absent := [name for name in wanted if folded(name) not in spelled]:
            raise InputError(f"{self._source.path} has no column {absent[0]!r}, only {self._names}")
        return {name if name in self._names else spelled[folded(name)] for name in wanted}

    def _find_header(self, options: Options) -> tuple[int, str, list[str]]:
        """The first line that, under some separator, names a column that we need."""
        wanted = {*options.text_names, *options.vector_names}
        wanted |= set(options.id_names) if options.vectors else set()
        top = list(itertools.islice(self._source.lines(), _LINES_ABOVE_THE_HEADER))
        found = None
        for number, line in enumerate(top, 1):
            splits = {separator: _split(line, separator) for separator in _SEPARATORS}
            fitting = [one for one, cells in splits.items() if wanted & {*map(folded, cells)}]
            separator = max(fitting or splits, key=lambda one: len(splits[one]))
            # One word, such as "Content", may be a title: the next line of several cells decides.
            has_several = any(cell.strip() for cell in splits[separator][1:])
            if fitting and (has_several or not found):
                found = number, separator, splits[separator]
            if found and has_several:
                break
        if not found:
            raise InputError(
                f"{self._source.path} has no header row with a column named "
                f"{options.text_names[0]!r} or {options.vector_names[0]!r}; its first line is "
                f"{top[0].strip()[:200]!r}. "
                "Name the column of texts with `text_field` (--text-field)"
            )
        number, separator, cells = found
        names = [cell.strip() or f"column {n}" for n, cell in enumerate(cells, 1)]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            error = InputError(f"two columns are named {twice[0]!r}")
            raise self._source.fault(f"line {number}", error)
        return number, separator, names

    def _cells(self, progress: Progress | None) -> Iterator[tuple[int, dict[str, str]]]:
        below = itertools.islice(self._source.lines(progress), self._header_line, None)
        reader = csv.reader(below, delimiter=self._separator, skipinitialspace=True, strict=True)
        width, line = len(self._names), self._header_line + 1
        try:
            for cells in reader:
                filled = [cell.strip() for cell in cells]
                if any(filled[width:]):
                    raise csv.Error(
                        f"it has {len(cells)} cells, but the header has {width}; "
                        f"put quotes around a text that holds {self._separator!r}"
                    )
                if any(filled) and filled != self._names:
                    if len(cells) < width:
                        self._first_short_line = self._first_short_line or line
                    yield (
                        line,
                        {n: cell for n, cell in zip(self._names, filled, strict=False) if cell},
                    )
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            if "expected" in str(error):
                error.args = ('a cell that starts with " must end with one, and double any inside',)
            raise self._source.fault(f"line {line}", error) from None


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:MAX_JSON_BYTES]], delimiter=separator, skipinitialspace=True), [])


def _vector(cell: str) -> list[float]:
    """As JSON, Python and NumPy print a list."""
    parts = cell.strip("[]{}() \t\r\n").split("," if "," in cell else None)
    try:
        return [float(part) for part in parts]
    except ValueError as error:
        raise InputError(f"the vector is not a list of numbers: {error}") from None
