"""Turns what users type, as arguments or in TOML files, into checked structs."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec

from hardwon.errors import InputError, LimitError, MissingFileError

T = TypeVar("T")

MAX_FILE_BYTES = 2**20
Word: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z")]
Command: TypeAlias = Annotated[list[Word], msgspec.Meta(min_length=1)]


def convert(value: object, kind: type[T] | Any, what: str) -> T:
    """`value` as a struct or literal of that kind, or an error that says what is wrong."""
    try:
        converted: T = msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        is_command = "Expected `array`, got `str`" in str(error)
        hint = '; write a list, such as ["program", "argument"]' if is_command else ""
        raise InputError(f"{what}: {error}{hint}") from None
    return converted


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise LimitError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise MissingFileError(f"there is no file {path}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
