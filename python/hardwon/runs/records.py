"""What goes into learning from a run, and what comes of it."""

from collections.abc import Callable
from typing import TypeAlias

import msgspec

from hardwon.bank import Credit, Pattern
from hardwon.experiences import Experience, Step
from hardwon.experiences.records import check_steps
from hardwon.outcomes import WORKS_FROM, check_fields, clean_text, optional, reward_if_given
from hardwon.values import check_count, check_number

Model: TypeAlias = Callable[[str], str]
"""Any language model, as a function from a prompt to a reply."""


class Rollout(msgspec.Struct, frozen=True):
    """One attempt at a task. With no `reward`, its outcome is for a judge to find."""

    steps: list[Step] = []
    reward: float | None = None
    strategy: str | None = None
    error: str | None = None
    duration: float | None = None
    tokens: int | None = None

    @property
    def success(self) -> bool | None:
        return None if self.reward is None else self.reward >= WORKS_FROM


class Verdict(msgspec.Struct, frozen=True):
    success: bool
    reason: str


class Lesson(msgspec.Struct, frozen=True):
    text: str
    reward: float
    """Under 0.5, the lesson is a pitfall."""


class Learned(msgspec.Struct, frozen=True):
    """What was stored."""

    experiences: list[Experience]
    """One for each attempt, in order."""
    lessons: list[Pattern]
    credit: Credit | None
    best: int | None
    """Which attempt had the highest reward, if any succeeded."""
    notes: list[str]
    """What did not go to plan, such as a model's reply that was of no use."""

    @property
    def success(self) -> bool | None:
        known = any(experience.reward is not None for experience in self.experiences)
        return self.best is not None if known else None


def check_rollout(rollout: object) -> Rollout:
    """A scrubbed rollout, from a `Rollout` or from a dict, which may also say `success`."""
    if isinstance(rollout, Rollout):
        rollout = msgspec.structs.asdict(rollout)
    given = check_fields(rollout, "a rollout", ("success", *Rollout.__struct_fields__), ()).get
    return Rollout(
        check_steps(given("steps", ())),
        reward_if_given(given("success"), given("reward")),
        optional(clean_text, given("strategy"), "strategy"),
        optional(clean_text, given("error"), "error"),
        optional(check_number, given("duration"), "duration", 0),
        optional(check_count, given("tokens"), "tokens"),
    )
