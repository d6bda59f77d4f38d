"""heal.toml: the only commands that recovery may run."""

import os
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from hardwon.parsing import Command, Word, convert, read_toml
from hardwon.recovery import signatures
from hardwon.recovery.records import Diagnosis
from hardwon.swarm.records import Seconds

CUSTOM = "custom"


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    recover: Command
    on: str | list[str] = []
    """Kinds of failure, or services."""
    match: str | None = None
    """A regular expression that a line of the output must match too, or instead."""
    check: Command | None = None
    """Exits with 0 when there is nothing to recover from."""
    verify: Command | None = None
    """Exits with 0 once the recovery has worked. It is `check` unless given."""
    attempts: Annotated[int, Meta(ge=1, le=100)] = 3
    backoff: Annotated[list[Annotated[float, Meta(ge=0, le=3600)]], Meta(min_length=1)] = (
        msgspec.field(default_factory=lambda: [2.0, 5.0, 10.0])
    )
    timeout: Seconds = 300.0

    def __post_init__(self) -> None:
        if not self.triggers and not self.match:
            raise ValueError("a step needs `on` or `match`")
        if unknown := self.triggers - set(signatures.NAMES):
            raise ValueError(f"`on` has {min(unknown)!r}; it takes {', '.join(signatures.NAMES)}")
        try:
            re.compile(self.match or "")
        except re.error as error:
            raise ValueError(f"`match` is not a regular expression: {error}") from None

    @property
    def triggers(self) -> set[str]:
        return {name.lower() for name in ([self.on] if isinstance(self.on, str) else self.on)}

    def matching_line(self, lines: list[str]) -> str | None:
        pattern = re.compile(self.match or "")
        return next(signatures.telling(filter(pattern.search, lines)), None)

    def answers(self, diagnosis: Diagnosis, lines: list[str]) -> bool:
        if diagnosis.kind == CUSTOM:
            return diagnosis.service == self.name
        named = bool(self.triggers & {diagnosis.kind, diagnosis.service})
        return named and (not self.match or self.matching_line(lines) is not None)


class Tests(Struct, frozen=True, forbid_unknown_fields=True):
    junit: Word | None = None
    """The report that the command writes, or a pattern for several. pytest needs none."""
    rerun: Command | None = None
    """Runs some tests: `{tests}` stands for their names, `{tests_file}` for a file of them."""
    test: str = "{name}"
    separator: str = ","
    reaches_every_test: bool = False
    """The command runs all its tests and does nothing after them, whichever of them fail."""
    only_failed: bool = True
    max_reruns: Annotated[int, Meta(ge=1, le=100)] = 3

    def __post_init__(self) -> None:
        if self.rerun and "{tests" in self.rerun[0]:
            raise ValueError("`rerun` must start with a program")


class Playbook(Struct, frozen=True, forbid_unknown_fields=True):
    steps: list[Step] = msgspec.field(name="step", default_factory=list)
    tests: Tests = Tests()

    def __post_init__(self) -> None:
        names = [step.name for step in self.steps]
        if len(set(names)) < len(names):
            raise ValueError(f"two steps are called {max(names, key=names.count)!r}")

    def diagnose(self, lines: list[str]) -> list[Diagnosis]:
        """The built-in diagnoses, and those of steps that are triggered by `match` alone."""
        custom = [
            Diagnosis(CUSTOM, step.name, signatures.evidence(line))
            for step in self.steps
            if not step.triggers and (line := step.matching_line(lines))
        ]
        return custom + signatures.diagnose(lines)


def read_playbook(path: str | os.PathLike[str] | None) -> tuple[Playbook, Path]:
    """The playbook, and the folder in which its steps run."""
    if path is None:
        return Playbook(), Path.cwd()
    playbook: Playbook = convert(read_toml(path), Playbook, str(path))
    return playbook, Path(path).resolve().parent
