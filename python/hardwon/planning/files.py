"""Reads a goal and its actions from a TOML file."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from hardwon.errors import InputError
from hardwon.parsing import convert, read_toml
from hardwon.planning.calling import Command
from hardwon.planning.model import Action

OBSERVE_SECONDS = 600.0


class Problem(msgspec.Struct, frozen=True):
    goal: dict[str, Any]
    actions: list[Action]
    state: dict[str, Any]
    name: str | None
    observe: Callable[[], Any] | None


class _Action(msgspec.Struct, forbid_unknown_fields=True):
    requires: dict[str, Any] = {}
    sets: dict[str, Any] = {}
    adds: dict[str, Any] = {}
    cost: float = 1.0
    command: str | list[str] | None = None
    timeout: float | None = None
    retries: int = 2
    retry_delay: float = 0.0


class _File(msgspec.Struct, forbid_unknown_fields=True):
    goal: dict[str, Any]
    actions: dict[str, Any] | list[dict[str, Any]]
    state: dict[str, Any] = {}
    name: str | None = None
    observe: str | list[str] | None = None


def read_problem(path: str | os.PathLike[str]) -> Problem:
    """Reading runs nothing. Commands run later, in the folder of the file."""
    written: _File = convert(read_toml(path), _File, str(path))
    folder = str(Path(path).resolve().parent)
    if isinstance(written.actions, dict):
        tables = list(written.actions.items())
    elif all("name" in table for table in written.actions):
        tables = [(table.pop("name"), table) for table in written.actions]
    else:
        raise InputError(f"{path}: each [[actions]] table needs a name")
    actions = []
    for name, table in tables:
        fields = msgspec.structs.asdict(convert(table, _Action, f"{path}: action {name!r}"))
        command = fields.pop("command")
        actions.append(Action(name, run=Command(command, folder) if command else None, **fields))
    observer = Command(written.observe, folder) if written.observe else None
    observe = observer and partial(observer.observe, OBSERVE_SECONDS)
    return Problem(written.goal, actions, written.state, written.name, observe or None)
