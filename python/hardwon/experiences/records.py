"""Trajectories, and what is drawn from them."""

from collections.abc import Callable
from typing import Any

import msgspec

from hardwon.errors import InputTypeError, LimitError
from hardwon.outcomes import WORKS_FROM, check_each, check_fields, clean_json, clean_text
from hardwon.prompts import Section, render

MAX_STEPS = 10_000


class Step(msgspec.Struct, frozen=True):
    action: str
    result: str | None = None
    ok: bool = True


class Experience(msgspec.Struct, frozen=True):
    """One attempt at a task."""

    id: str
    task: str
    strategy: str | None
    steps: list[Step]
    reward: float | None
    """From 0 to 1, or None where the outcome is not known."""
    agent: str | None
    category: str | None
    error: str | None
    duration: float | None
    tokens: int | None
    metadata: Any
    created_at: float
    applications: int
    """How often it has been followed since. The next two are sums over those times."""
    successes: float
    tokens_saved: int
    recent_weight: float
    """As `applications` and `successes`, with the older ones counting for less."""
    recent_gain: float

    @property
    def success(self) -> bool | None:
        return None if self.reward is None else self.reward >= WORKS_FROM

    @property
    def approach(self) -> str:
        """Its strategy, or else its steps."""
        return self.strategy or outline(self.steps)


class Application(msgspec.Struct, frozen=True):
    id: str
    experience_id: str
    reward: float
    task: str | None
    tokens_saved: int | None
    at: float


class Guidance(msgspec.Struct, frozen=True):
    """Where nothing like the task has worked, only `pitfalls` can have content."""

    experience_id: str | None
    """The experience to follow. Report to `applied` how that went."""
    strategy: str | None
    steps: list[str]
    pitfalls: list[str]
    confidence: float
    """The strategy's record, lowered by how far its tasks are from this one."""
    tokens_saved: float | None
    """The mean, over its applications."""
    experience_ids: list[str]
    """All the relevant experiences with this strategy."""

    def prompt(
        self, max_tokens: int = 1000, count_tokens: Callable[[str], int] | None = None
    ) -> str:
        sections = [
            Section("What worked on a similar task:", [self.strategy] if self.strategy else []),
            Section("Its steps:", [numbered(self.steps)] if self.steps else []),
            Section("Pitfalls met on similar tasks:", self.pitfalls),
        ]
        return render(sections, max_tokens, count_tokens)


def numbered(actions: list[str]) -> str:
    if len(actions) == 1:
        return actions[0]
    return " ".join(f"({number}) {action}" for number, action in enumerate(actions, 1))


def outline(steps: list[Step]) -> str:
    """The steps that went well, on one line."""
    return numbered([step.action for step in steps if step.ok])


def check_step(step: object) -> Step:
    """A scrubbed step, from a string, a dict or a `Step`."""
    if isinstance(step, str):
        step = Step(step)
    elif not isinstance(step, Step):
        step = Step(**check_fields(step, "a step", Step.__struct_fields__, ["action"]))
    if not isinstance(step.ok, bool):
        raise InputTypeError(f"a step's `ok` must be True or False, not {step.ok!r}")
    result: object = step.result
    if result is not None and not isinstance(result, str):
        result = clean_json(result, "a step's result")
    text = None if result is None else clean_text(result, "a step's result", allow_blank=True)
    return Step(clean_text(step.action, "a step's action"), text, step.ok)


def check_steps(steps: object) -> list[Step]:
    checked = check_each(steps, "step", check_step)
    if len(checked) > MAX_STEPS:
        raise LimitError(f"a trajectory has at most {MAX_STEPS:,} steps, not {len(checked):,}")
    return checked
