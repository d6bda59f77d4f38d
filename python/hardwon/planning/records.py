"""What the planner gives back."""

from typing import Literal, TypeAlias

import msgspec

from hardwon.planning.model import State

RunStatus: TypeAlias = Literal["running", "succeeded", "failed"]
StepStatus: TypeAlias = Literal[
    "running", "succeeded", "failed", "timed out", "ineffective", "interrupted"
]


class Plan(msgspec.Struct, frozen=True):
    id: str
    goal: str
    steps: list[str]
    """The names of the actions, in order."""
    cost: float
    """Expected: each action's cost over its chance of success."""
    states_searched: int = 0
    reused: bool = False


class PlanCheck(msgspec.Struct, frozen=True):
    valid: bool
    fault: str | None


class PlanFeedback(msgspec.Struct, frozen=True):
    counted: bool
    """False if the plan has had its report since `plan` last gave it."""
    pattern_id: str | None
    """The bank's pattern for it. A plan of no steps has none."""


class Step(msgspec.Struct, frozen=True):
    """One attempt at an action. It is `ineffective` if it ran but its effects were not seen."""

    number: int
    action: str
    attempt: int
    status: StepStatus
    started_at: float
    finished_at: float | None
    error: str | None


class Run(msgspec.Struct, frozen=True):
    id: str
    goal: str
    status: RunStatus
    state: State
    steps: list[Step]
    replans: int
    error: str | None
    started_at: float
    finished_at: float | None
    pattern_id: str | None
    """The bank's pattern that this run became or credited."""

    @property
    def succeeded(self) -> bool:
        return self.status == "succeeded"


class ActionRecord(msgspec.Struct, frozen=True):
    name: str
    successes: int
    failures: int
    success_rate: float
    """The planner divides the action's cost by this."""
