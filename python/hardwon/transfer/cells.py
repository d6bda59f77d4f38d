"""Settles on one type for all the cells of a CSV column, so that filters can compare them."""

import datetime
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from hardwon.values import from_json

Form: TypeAlias = Callable[[str], Any]
"""Reads a cell, or raises ValueError."""

_NO_VALUE = frozenset({"n/a", "#n/a", "na", "nan", "null", "none", "-"})
_LOOKS_LIKE_A_NUMBER = re.compile(r"[-+(\u2212$\u20ac\u00a3]* ?\.?\d[\d.,'/\s]*[-%)$\u20ac\u00a3]?")
# As numbers, version 1.10 would equal 1.1, and a long id would be rounded wherever it met a float.
_LOSES_DIGITS = re.compile(r"\d+\.\d+0|\d{16,}")
# No version or id has a sign, a separator of thousands, an exponent, or decimals that are all 0.
_ONLY_AN_AMOUNT = re.compile(r"\d+\.00+|.*[^\d.].*")
_NAME_OF_AN_AMOUNT = re.compile(
    r"(?<![a-z])(amount|balance|cost|fee|price|rate|rating|salary|score|total|weight)s?(?![a-z])"
)
_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)


class Column:
    """Call `see` on every cell that is not empty. Then `read` converts them."""

    def __init__(self, name: str, separator: str, *, as_number: bool) -> None:
        # Where commas part the cells, points are decimal.
        self._forms = [_numbers(".", ","), _numbers(",", "" if separator == "," else ".")]
        if not as_number:
            self._forms += [_boolean, _object, *(partial(_date, form) for form in _DATES)]
        self._is_amount = as_number or bool(_NAME_OF_AN_AMOUNT.search(name.casefold()))
        self._has_values = self._looks_like_numbers = False
        self._doubt = self._obstacle = self._loss = ""

    def see(self, cell: str, line: int) -> None:
        if cell.lower() in _NO_VALUE:
            return
        self._has_values = True
        if not self._looks_like_numbers:
            self._looks_like_numbers = bool(_LOOKS_LIKE_A_NUMBER.fullmatch(cell))
        if not self._forms:
            return
        readings = {}
        for form in self._forms:
            try:
                readings[form] = form(cell)
            except (ValueError, RecursionError):
                continue
        if len(readings) < len(self._forms):
            self._forms, self._doubt = list(readings), self._doubt if len(readings) > 1 else ""
        values = list(readings.values())
        if not values:
            self._obstacle = f"line {line} has {cell[:40]!r}"
        elif not self._doubt and values[0] != values[-1]:
            self._doubt = f"{cell!r} on line {line} may be {values[0]} or {values[-1]}"
        if not self._is_amount:
            self._is_amount = bool(_ONLY_AN_AMOUNT.fullmatch(cell))
            if not self._loss and _LOSES_DIGITS.fullmatch(cell):
                self._loss = f"{cell!r} on line {line} may be a version or an id"

    @property
    def why_text(self) -> str:
        """What keeps the cells from being converted. Empty if nothing does."""
        if self._obstacle or self._doubt or self._is_amount or not self._loss:
            return self._obstacle or self._doubt
        return f"{self._loss}; if it is an amount, name the column in `as_number` (--as-number)"

    @property
    def remark(self) -> str:
        """Why a column that looks like numbers or dates stays text."""
        return self.why_text if self._looks_like_numbers or self._doubt else ""

    def read(self, cell: str) -> Any:
        if self.why_text or not self._has_values:
            return cell
        return None if cell.lower() in _NO_VALUE else self._forms[0](cell)


def _boolean(cell: str) -> bool:
    return bool(("false", "true").index(cell.lower()))


def _object(cell: str) -> Any:
    if not cell.startswith(("{", "[")):
        raise ValueError
    return from_json(cell)


def _date(form: str, cell: str) -> str:
    return datetime.datetime.strptime(cell, form).date().isoformat()


def _numbers(decimal: str, thousands: str) -> Form:
    """With leading zeros or over 18 digits, a cell is a postcode or a serial number: text."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}\u00a0\u202f']\d{{3}}){{1,5}}"
    whole, rest = rf"0|[1-9]\d{{0,17}}|{grouped}", rf"(?:[{decimal}]\d+)?(?:[eE][-+]\d+)?"
    pattern = re.compile(rf"([-\u2212]?)({whole})({rest})", re.ASCII)

    def read(cell: str) -> int | float:
        if not (match := pattern.fullmatch(cell)):
            raise ValueError
        sign, digits, fraction = match.groups()
        digits = ("-" if sign else "") + (digits if digits.isdigit() else re.sub(r"\D", "", digits))
        number = float(digits + fraction.replace(",", ".")) if fraction else int(digits)
        if not math.isfinite(number):
            raise ValueError
        return number

    return read
