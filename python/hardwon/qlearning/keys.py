"""The one way that states and actions are keyed: canonical JSON."""

from typing import Any

import msgspec

from hardwon.errors import InputError, InputTypeError
from hardwon.values import check_text, plain

MAX_KEY_CHARS = 65_536

_encode = msgspec.json.Encoder(order="sorted").encode


def key_of(value: object, what: str) -> str:
    """1 and 1.0 share a key, as do a tuple and a list, and dicts in any order. 1 and "1" do not."""
    if type(value) is int and value.bit_length() < 64:
        return str(value)
    if value is None:
        raise InputTypeError(f"{what} must be a string, a number or a JSON value, not None")
    canonical = _whole_numbers(plain(value, what))
    try:
        key = _encode(canonical).decode()
    except ValueError as error:
        raise InputError(f"{what} cannot be stored as JSON: {error}") from None
    return check_text(key, what, limit=MAX_KEY_CHARS)


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    return value
