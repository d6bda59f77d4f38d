"""Checks for the texts, numbers and JSON values that callers hand to any part."""

import datetime
import math
import numbers
import uuid
from collections.abc import Mapping
from typing import Any

import msgspec

from hardwon.errors import InputError, InputTypeError, LimitError

MAX_NAME_CHARS = 1024
MAX_TEXT_CHARS = 1_000_000
MAX_JSON_BYTES = 16 * 2**20
MAX_JSON_DEPTH = 64

from_json = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_PLAIN = frozenset({str, bool, type(None)})
# JSON readers, ours too, give up on a number of some thousands of digits.
_MOST_INTEGER_BITS = 8192


def new_id() -> str:
    """An id that is unique across processes and stores, so that stores can be merged."""
    return uuid.uuid4().hex


def check_text(
    value: object, what: str, *, limit: int = MAX_TEXT_CHARS, allow_blank: bool = False
) -> str:
    if not isinstance(value, str):
        raise InputTypeError(f"{what} must be a string, not {type(value).__name__}")
    if len(value) > limit:
        raise LimitError(f"{what} has {len(value):,} characters; the limit is {limit:,}")
    if not allow_blank and (not value or value.isspace()):
        raise InputError(f"{what} must not be empty")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"{what} is not valid Unicode: {error}") from None
    return str.__str__(value)  # `str` gives the name of an Enum's member, not its text.


def check_name(value: object, what: str) -> str:
    """A short identifier: an id, key, namespace or category."""
    name = check_text(value, what, limit=MAX_NAME_CHARS)
    if "\0" in name:
        raise InputError(f"{what} must not contain a NUL character")
    return name


def check_number(value: object, what: str, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"{what} must be a number, not {value!r}")
    if not abs(value if isinstance(value, int) else float(value)) < 1e308:
        raise InputError(f"{what} must be finite, not {value!r}")
    if not low <= float(value) <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{what} must be {bounds}, not {value!r}")
    return float(value)


def check_count(value: object, what: str, low: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputTypeError(f"{what} must be an integer, not {value!r}")
    if not low <= int(value) < 2**63:
        raise InputError(f"{what} must be at least {low} and fit 64 bits, not {value!r}")
    return int(value)


def expiry(ttl: float | datetime.timedelta | None, now: float) -> float | None:
    """When something that lives for `ttl` (seconds or a timedelta) expires."""
    if ttl is None:
        return None
    seconds = ttl.total_seconds() if isinstance(ttl, datetime.timedelta) else ttl
    if check_number(seconds, "ttl") <= 0:
        raise InputError(f"ttl must be more than 0 seconds, not {ttl!r}")
    return now + float(seconds)


def to_json(value: object, what: str) -> str:
    """JSON text for `value`. What JSON would alter in silence, such as NaN, is refused."""
    try:
        encoded = _encode(plain(value, what))
    except ValueError as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{what} cannot be stored as JSON: {error}") from None
    if len(encoded) > MAX_JSON_BYTES:
        raise LimitError(f"{what} is {len(encoded):,} bytes; the limit is {MAX_JSON_BYTES:,}")
    return encoded.decode()


def plain(value: Any, what: str, depth: int = 0) -> Any:
    """`value` in JSON's own types: tuples and arrays become lists, dates ISO 8601 text."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, int):
        if value.bit_length() > _MOST_INTEGER_BITS:
            raise LimitError(f"{what} holds an integer of more than {_MOST_INTEGER_BITS:,} bits")
        return int(value)
    if depth >= MAX_JSON_DEPTH:
        raise LimitError(f"{what} is nested more than {MAX_JSON_DEPTH} levels deep")
    if isinstance(value, dict | Mapping):
        for key in value:
            if not isinstance(key, str):
                raise InputTypeError(f"{what} has the key {key!r}; JSON keys are strings")
        return {str.__str__(key): plain(item, what, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, what, depth + 1) for item in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InputError(f"{what} holds {value}, which JSON cannot store")
        return float(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":
        value = value.astype("datetime64[us]")  # NumPy gives finer dates as bare integers.
    if hasattr(value, "tolist"):
        return plain(value.tolist(), what, depth + 1)
    raise InputTypeError(f"{what} holds a {type(value).__name__}, which JSON cannot store")
