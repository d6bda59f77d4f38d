"""The rows of a CSV file, as spreadsheets and people save it."""

import csv
import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from hardwon.engine.contract import Progress
from hardwon.errors import InputError
from hardwon.transfer.loading import Options, Roles, folded
from hardwon.transfer.source import Source
from hardwon.transfer.tally import Tally
from hardwon.values import MAX_JSON_BYTES, from_json

_SEPARATORS = ",;\t|"
_LINES_ABOVE_THE_HEADER = 30
# No leading zeros and at most 18 digits: postcodes and long serial numbers are text.
_WHOLE = r"-?(0|[1-9]\d{0,17})"
_POINT_NUMBER = re.compile(rf"{_WHOLE}(\.\d+)?([eE][-+]\d+)?", re.ASCII)
_COMMA_NUMBER = re.compile(rf"{_WHOLE}(,\d+)?([eE][-+]\d+)?", re.ASCII)
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_LOOKS_LIKE_A_NUMBER = re.compile(r"[-+(\u2212$\u20ac\u00a3]* ?\d[\d.,'\s]*[-%)$\u20ac\u00a3]?")


def _number(cell: str) -> int | float:
    return int(cell) if cell.lstrip("-").isdigit() else float(cell.replace(",", "."))


class _Column:
    """Settles on one type for all of a column's cells, so that filters can compare them."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._forms = [_POINT_NUMBER] if separator == "," else [_POINT_NUMBER, _COMMA_NUMBER]
        self._boolean = self._object = True
        self._numeric_looks = self._sure_of_decimals = False
        self._doubt: str | None = None
        self._obstacle = ""

    def see(self, cell: str, line: int) -> None:
        self._boolean = self._boolean and cell.lower() in ("true", "false")
        self._object = self._object and _is_object(cell)
        self._numeric_looks = self._numeric_looks or bool(_LOOKS_LIKE_A_NUMBER.fullmatch(cell))
        if self._forms:
            self._forms = [
                f for f in self._forms if f.fullmatch(cell) and math.isfinite(_number(cell))
            ]
            if not self._forms:
                self._obstacle = f"line {line} has {cell[:40]!r}, which is not a plain number"
            elif self._separator != "," and _MAY_BE_THOUSANDS.fullmatch(cell):
                self._doubt = self._doubt or f"{cell!r} on line {line} may be thousands or decimals"
            elif "." in cell or "," in cell:
                self._sure_of_decimals = True

    def reader(self) -> tuple[Callable[[str], Any], str | None]:
        """What converts a cell, and why a column that looks like numbers stays text."""
        if self._boolean:
            return lambda cell: cell.lower() == "true", None
        if self._object:
            return from_json, None
        if self._forms and (self._sure_of_decimals or not self._doubt):
            return _number, None
        return str, (self._obstacle or self._doubt) if self._numeric_looks else None


class Sheet:
    def __init__(self, source: Source, options: Options, tally: Tally) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_JSON_BYTES))
        self._source = source
        self._header_line, self._separator, self._names = self._find_header(options)
        roles = Roles.among(self._names, options)
        self._readers: dict[str | None, Callable[[str], Any]] = {
            roles.id: str.strip,
            roles.text: str,
            roles.vector: _vector,
        }
        columns = {n: _Column(self._separator) for n in self._names if n not in self._readers}
        for line, cells in self._cells(None) if columns else ():
            for name, column in columns.items():
                if cell := cells.get(name, "").strip():
                    column.see(cell, line)
        for name, column in columns.items():
            read, obstacle = column.reader()
            self._readers[name] = lambda cell, read=read: read(cell.strip())  # type: ignore[misc]
            if obstacle:
                tally.notes.append(f"The column {name!r} was kept as text: {obstacle}.")
        self._id = roles.id

    def rows(self, progress: Progress | None) -> Iterator[tuple[str, Any]]:
        for line, cells in self._cells(progress):
            row = {} if self._id is None else {self._id: None}
            try:
                row |= {n: self._readers[n](cell) for n, cell in cells.items() if cell.strip()}
            except InputError as error:
                raise self._source.fault(f"line {line}", error) from None
            yield f"line {line}", row

    def _find_header(self, options: Options) -> tuple[int, str, list[str]]:
        """The first line that, under some separator, names a column that we need."""
        wanted = {*options.text_names, *options.vector_names}
        wanted |= set(options.id_names) if options.vectors else set()
        top = list(itertools.islice(self._source.lines(), _LINES_ABOVE_THE_HEADER))
        for number, line in enumerate(top, 1):
            splits = {separator: _split(line, separator) for separator in _SEPARATORS}
            fitting = [one for one, cells in splits.items() if wanted & {*map(folded, cells)}]
            if fitting:
                separator = max(fitting, key=lambda one: len(splits[one]))
                names = [
                    cell.strip() or f"column {n}" for n, cell in enumerate(splits[separator], 1)
                ]
                if twice := [name for name in names if names.count(name) > 1]:
                    error = InputError(f"two columns are named {twice[0]!r}")
                    raise self._source.fault(f"line {number}", error)
                return number, separator, names
        raise InputError(
            f"{self._source.path} has no header row with a column named {options.text_names[0]!r} "
            f"or {options.vector_names[0]!r}; its first line is {top[0].strip()[:200]!r}. "
            "Name the column of texts with `text_field` (--text-field)"
        )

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
                    yield line, dict(zip(self._names, cells, strict=False))
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise self._source.fault(f"line {line}", error) from None


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:MAX_JSON_BYTES]], delimiter=separator, skipinitialspace=True), [])


def _is_object(cell: str) -> bool:
    try:
        return cell[0] == "{" and isinstance(from_json(cell), dict)
    except (ValueError, RecursionError):
        return False


def _vector(cell: str) -> list[float]:
    """As JSON, Python and NumPy print a list."""
    parts = cell.strip("[]{}() \t\r\n").split("," if "," in cell else None)
    try:
        return [float(part) for part in parts]
    except ValueError as error:
        raise InputError(f"the vector is not a list of numbers: {error}") from None
