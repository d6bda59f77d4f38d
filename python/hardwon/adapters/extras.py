"""Turns a missing optional package into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from hardwon.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(f'{error}; run: pip install "hardwon[{extra}]"') from error
