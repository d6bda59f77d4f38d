"""A task while it is under way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

from hardwon.bank import Match, Pattern, Recall
from hardwon.bank.records import pattern_ids
from hardwon.errors import InputError
from hardwon.experiences import Guidance, Step
from hardwon.experiences.records import MAX_STEPS, check_step, numbered
from hardwon.outcomes import MAX_CHARS, check_reward, clean_text, optional
from hardwon.privacy import scrub
from hardwon.prompts import Section, render
from hardwon.runs.records import Learned, Rollout
from hardwon.runs.teacher import describe_failure
from hardwon.values import check_count


class Attempt:
    """What memory offers for a task, and the record of one try at it."""

    def __init__(
        self,
        recall: Recall,
        guidance: Guidance,
        clock: Callable[[], float],
        earlier: Sequence[Rollout] = (),
    ) -> None:
        self.task = recall.task
        self.recall = recall
        self.guidance = guidance
        self.earlier = list(earlier)
        """The attempts before this one, when they are made in sequence."""
        self.steps: list[Step] = []
        self._clock = clock
        self._started = clock()
        self._used: list[str] | None = None
        self._reward: float | None = None
        self._strategy: str | None = None
        self._error: str | None = None
        self._tokens: int | None = None
        self._over = False

    def prompt(
        self, max_tokens: int = 1000, count_tokens: Callable[[str], int] | None = None
    ) -> str:
        """The advice, steps and pitfalls that memory has for this task, within `max_tokens`."""
        advice, pitfalls = self.recall._sections()
        steps = numbered(self.guidance.steps)
        known = " ".join([*advice.items, *pitfalls.items])
        more = [pitfall for pitfall in self.guidance.pitfalls if pitfall not in known]
        failed = [describe_failure(each, set()) for each in self.earlier[::-1] if not each.success]
        sections = [
            Section("Your earlier attempts at this task:", [text for text in failed if text]),
            advice,
            Section("Steps that worked on a similar task:", [] if steps in known else [steps]),
            Section(pitfalls.heading, [*pitfalls.items, *more]),
        ]
        return render(sections, max_tokens, count_tokens)

    def step(
        self, action: str, result: Any = None, *, ok: bool = True, tokens: int | None = None
    ) -> None:
        """Record a step. A very long result keeps its two ends."""
        self._check_open()
        if len(self.steps) >= MAX_STEPS:
            raise InputError(f"a trajectory has at most {MAX_STEPS:,} steps")
        spent = optional(check_count, tokens, "tokens")
        self.steps.append(check_step(Step(action, _fitted(result), ok)))
        if spent is not None:
            self._tokens = (self._tokens or 0) + spent

    def use(self, *matches: Match | Pattern | str) -> None:
        """Say which matches were followed, so that only they are credited; `use()` says none."""
        self._check_open()
        ids = pattern_ids(matches)
        shown = [match.pattern.id for match in self.recall.matches]
        if strangers := [id for id in ids if id not in shown]:
            raise InputError(f"{strangers[0]!r} is not one of this run's matches")
        self._used = [*(self._used or ()), *ids]

    def succeed(self, strategy: str | None = None) -> None:
        self.report(1.0, strategy)

    def fail(self, error: str | None = None, strategy: str | None = None) -> None:
        self.report(0.0, strategy, error)

    def report(self, reward: float, strategy: str | None = None, error: str | None = None) -> None:
        """A graded outcome, from 0 to 1. `strategy` says in your own words what was tried."""
        self._check_open()
        self._reward, self._strategy, self._error = (
            check_reward(None, reward),
            optional(clean_text, strategy, "strategy") or self._strategy,
            optional(clean_text, _fitted(error), "error"),
        )

    def _end(self, raised: BaseException | None, has_judge: bool) -> Rollout:
        self._over = True
        reward, error = self._reward, self._error
        if isinstance(raised, Exception):
            reward, error = 0.0, _fitted(f"{type(raised).__name__}: {raised}")
        elif reward is None and raised is None and not has_judge:
            reward = 1.0
        duration = max(0.0, self._clock() - self._started)
        return Rollout(self.steps, reward, self._strategy, error, duration, self._tokens)

    def _check_open(self) -> None:
        if self._over:
            raise InputError("this run is over, and has been stored")


class Run(Attempt):
    """An attempt that is learned from when its `with` block ends."""

    learned: Learned | None = None
    _learn: Callable[[BaseException | None], Learned]

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, _kind: object, raised: BaseException | None, _trace: object) -> None:
        try:
            self.learned = self._learn(raised)
        except Exception as error:
            if raised is None:
                raise
            raised.add_note(f"Hardwon could not store this run: {error}")

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, _kind: object, raised: BaseException | None, _trace: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, None, raised, None)


def _fitted(value: Any) -> Any:
    """What a tool printed must not be what makes a run fail."""
    if not isinstance(value, str):
        return value
    # Scrubbed whole, since half of a secret would not be recognised.
    text, end = scrub(value.encode(errors="replace").decode()), MAX_CHARS // 2 - 10
    return text if len(text) <= MAX_CHARS else f"{text[:end]} [...] {text[-end:]}"
