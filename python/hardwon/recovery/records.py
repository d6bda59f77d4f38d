"""What a run under `hardwon heal` found and did."""

from typing import Literal, TypeAlias

from msgspec import Struct

Outcome: TypeAlias = Literal["passed", "recovered", "failed", "unrecovered", "diagnosed"]


class Diagnosis(Struct, frozen=True):
    """A failure of the environment, and not of the code."""

    kind: str
    service: str | None
    evidence: str
    """The line that shows it, scrubbed of secrets."""

    @property
    def label(self) -> str:
        return f"{self.kind} ({self.service})" if self.service else self.kind


class Attempt(Struct, frozen=True):
    """One step of the playbook, tried on one diagnosis."""

    step: str
    diagnosis: Diagnosis
    result: Literal["recovered", "not_needed", "failed"]
    """"not_needed" where the step's check found nothing wrong."""
    tries: int
    seconds: float
    error: str | None = None
    worked: bool | None = None
    """Whether the failure was then gone. None if the step changed nothing, or nothing showed."""


class Report(Struct, frozen=True):
    id: str
    at: float
    command: str | None
    """For reading only. None where a log was treated."""
    outcome: Outcome
    """"failed" is the code's own failure. "diagnosed" is the environment's, with no step for it."""
    exit_code: int
    seconds: float
    diagnoses: list[Diagnosis] = []
    attempts: list[Attempt] = []
    reruns: list[int | None] = []
    """How many tests each rerun ran, where a report says."""
    failed_tests: list[str] = []
    past_fixes: list[str] = []
    warnings: list[str] = []
