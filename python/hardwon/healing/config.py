"""swarm.toml: the processes of a swarm, and how they are healed."""

import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from hardwon.errors import InputError
from hardwon.healing.records import Policy
from hardwon.parsing import Command, Word, convert, read_toml
from hardwon.swarm import Thresholds
from hardwon.swarm.checks import check_kind
from hardwon.swarm.records import Count, Seconds
from hardwon.values import check_name


class Group(Struct, frozen=True, forbid_unknown_fields=True):
    """Agents that run one command. `{agent}` and `{port}` are filled in for each."""

    command: Command
    count: Count = 1
    min: Count | None = None
    max: Count | None = None
    coordinators: Annotated[int, Meta(ge=0)] = 0
    check: str = "heartbeat"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    """That of the first agent. The others count up from it."""
    memory_mb: Count | None = None
    grace: Seconds = 5.0
    """Between the request to stop and the kill."""
    cwd: Word = "."
    env: dict[Word, Word] = {}

    def __post_init__(self) -> None:
        least, most = self.sizes
        if not least <= self.count <= most:
            raise ValueError(f"count is {self.count}, which is not from min {least} to max {most}")
        if self.coordinators > self.count:
            raise ValueError("there are more coordinators than agents")
        if self.port is None and "{port}" in " ".join(
            [*self.command, self.check, *self.env.values()]
        ):
            raise ValueError("{port} is used, but port is not set")
        if self.check == "callable":
            raise ValueError('check must be "heartbeat", "process" or a URL')
        check_kind(self.fill(self.check, "agent-1"))

    @property
    def sizes(self) -> tuple[int, int]:
        return self.min or self.count, self.max or self.count

    def fill(self, text: str, agent: str) -> str:
        number = agent.rpartition("-")[2]
        if self.port is not None and number.isdecimal():
            text = text.replace("{port}", str(self.port + int(number) - 1))
        return text.replace("{agent}", agent)


class _File(Struct, frozen=True, forbid_unknown_fields=True):
    groups: Annotated[dict[str, dict[str, Any]], Meta(min_length=1)]
    healing: Policy = Policy()
    thresholds: Thresholds = Thresholds()


class Config(Struct, frozen=True):
    groups: dict[str, Group]
    policy: Policy
    thresholds: Thresholds


def read_config(path: str | os.PathLike[str]) -> Config:
    written: _File = convert(read_toml(path), _File, str(path))
    groups = {}
    for name, fields in written.groups.items():
        group: Group = convert(fields, Group, f"{path}: [groups.{check_name(name, 'a group')}]")
        folder = Path(path).resolve().parent / group.cwd
        if not folder.is_dir():
            raise InputError(f"{path}: [groups.{name}]: cwd {folder} is not a folder")
        groups[name] = msgspec.structs.replace(group, cwd=str(folder))
    policy = written.healing
    for field, limit in (("count", "max_agents"), ("coordinators", "max_coordinators")):
        total = sum(getattr(group, field) for group in groups.values())
        if total > getattr(policy, limit):
            raise InputError(
                f"{path}: the groups' {field} comes to {total}, "
                f"but {limit} under [healing] is {getattr(policy, limit)}"
            )
    sizes = {name: group.sizes for name, group in groups.items()} | policy.group_sizes
    return Config(groups, msgspec.structs.replace(policy, group_sizes=sizes), written.thresholds)
