"""Closes the loop around a task: recall, attempt, judge, credit, distil, store."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import msgspec

from hardwon.bank import Bank, Credit, Draft, Pattern
from hardwon.errors import InputError, InputTypeError, NotFoundError
from hardwon.experiences import Experiences, Step
from hardwon.experiences.records import outline
from hardwon.outcomes import check_each, check_names, clean_text, natural_id, optional, wording_key
from hardwon.parts import Context
from hardwon.runs.records import Learned, Lesson, Model, Rollout, Verdict, check_rollout
from hardwon.runs.run import Attempt, Run
from hardwon.runs.teacher import Teacher, check_model
from hardwon.values import check_count, check_name

MOST_THREADS = 16
Steps = Sequence[str | Step | Mapping[str, Any]]


class _Occasion(msgspec.Struct, frozen=True):
    """A task, and what it was attempted with."""

    task: str
    category: str | None
    agent: str | None
    recall_id: str | None = None
    earned: dict[str, float] | None = None
    """The reward of each match that is known to have been used."""
    used: list[str] | None = None
    """Matches that were used in every attempt."""
    followed: tuple[str, float] | None = None
    """The experience that gave the guidance, and the reward of following it."""
    own_recall: bool = False


class Runs:
    """`mem.task`. Every `llm` is a function from a prompt to a reply."""

    def __init__(self, context: Context, bank: Bank, experiences: Experiences) -> None:
        self._context = context
        self._bank = bank
        self._experiences = experiences

    def __call__(
        self,
        task: str,
        category: str | None = None,
        *,
        k: int = 3,
        agent: str | None = None,
        llm: Model | None = None,
    ) -> Run:
        """Recall for a task, and learn from it when the `with` block ends.

        An exception is a failure. A block that ends without reporting is judged by `llm`, and
        with no `llm` is a success. One that is interrupted is stored with no outcome.
        """
        occasion, teacher = _occasion(task, category, agent), Teacher(llm)
        recall = self._bank.recall(task, k, category)
        run = Run(recall, self._experiences.guidance(task, category), self._context.clock)

        def learn(raised: BaseException | None) -> Learned:
            rollout = run._end(raised, has_judge=llm is not None)
            interrupted = raised is not None and not isinstance(raised, Exception)
            tutor = Teacher(None) if interrupted else teacher
            judged = [tutor.judged(occasion.task, rollout)]
            return self._store(_after(occasion, [run], judged), judged, tutor, False)

        run._learn = learn
        return run

    def learn(
        self,
        task: str,
        steps: Steps = (),
        success: bool | None = None,
        *,
        reward: float | None = None,
        strategy: str | None = None,
        error: str | None = None,
        duration: float | None = None,
        tokens: int | None = None,
        category: str | None = None,
        agent: str | None = None,
        recall_id: str | None = None,
        used: Iterable[str] | None = None,
        llm: Model | None = None,
    ) -> Learned:
        """Learn from a run that is already over. `recall_id` names the recall that it had."""
        rollout = {"steps": steps, "success": success, "reward": reward, "strategy": strategy}
        rollout |= {"error": error, "duration": duration, "tokens": tokens}
        return self.contrast(
            task, [rollout], category=category, agent=agent, recall_id=recall_id, used=used, llm=llm
        )

    def contrast(
        self,
        task: str,
        rollouts: Iterable[Rollout | Mapping[str, Any]],
        *,
        sequential: bool = False,
        category: str | None = None,
        agent: str | None = None,
        recall_id: str | None = None,
        used: Iterable[str] | None = None,
        llm: Model | None = None,
    ) -> Learned:
        """Learn from several attempts at one task, made side by side or one after another."""
        checked = check_each(rollouts, "rollout", check_rollout)
        if not checked:
            raise InputError("there are no rollouts to learn from")
        if llm is None and any(rollout.reward is None for rollout in checked):
            raise InputError("give `success` or `reward`, or an `llm` to judge the outcome")
        if used is not None and recall_id is None:
            raise InputError("`used` names matches of a recall, so it needs `recall_id`")
        occasion = msgspec.structs.replace(
            _occasion(task, category, agent),
            recall_id=optional(check_name, recall_id, "recall_id"),
            used=optional(check_names, used, "used"),
        )
        teacher = Teacher(llm)
        judged = [teacher.judged(occasion.task, rollout) for rollout in checked]
        return self._store(occasion, judged, teacher, sequential)

    def explore(
        self,
        task: str,
        attempt: Callable[[Attempt], object],
        n: int = 3,
        *,
        sequential: bool = False,
        category: str | None = None,
        k: int = 3,
        agent: str | None = None,
        llm: Model | None = None,
    ) -> Learned:
        """Call `attempt` `n` times, on threads, and learn from the contrast.

        In sequence, each attempt's prompt has the earlier failures, and the first success ends it.
        """
        from concurrent.futures import ThreadPoolExecutor

        occasion, teacher, n = (
            _occasion(task, category, agent),
            Teacher(llm),
            check_count(n, "n", 1),
        )
        if not callable(attempt):
            raise InputError(f"attempt must be a function, not {attempt!r}")
        recall = self._bank.recall(task, k, category)
        guidance = self._experiences.guidance(task, category)
        attempts: list[Attempt] = []
        rollouts: list[Rollout] = []

        def once(_: object = None) -> tuple[Attempt, Rollout]:
            current, raised = Attempt(recall, guidance, self._context.clock, rollouts), None
            try:
                result = attempt(current)
            except Exception as error:
                raised = error
            else:
                _refuse_coroutine(result)
            return current, teacher.judged(occasion.task, current._end(raised, llm is not None))

        with ThreadPoolExecutor(min(n, MOST_THREADS)) as pool:
            made = map(once, range(n)) if sequential else list(pool.map(once, range(n)))
            for current, rollout in made:
                attempts.append(current)
                rollouts.append(rollout)
                if sequential and rollout.success:
                    break
        return self._store(_after(occasion, attempts, rollouts), rollouts, teacher, sequential)

    def judge(self, task: str, steps: Steps, llm: Model) -> Verdict | None:
        """Whether the steps completed the task; None if the model gave no usable verdict."""
        if check_model(llm) is None:
            raise InputError("judging needs an `llm`")
        return Teacher(llm).judge(clean_text(task, "task"), check_rollout({"steps": steps}))

    def distill(
        self, task: str, steps: Steps, success: bool, llm: Model | None = None
    ) -> list[Lesson]:
        """The lessons of a trajectory, without storing them."""
        rollout = check_rollout({"steps": steps, "success": success})
        return Teacher(llm).distil(clean_text(task, "task"), [rollout], sequential=False)

    def _store(
        self, occasion: _Occasion, rollouts: list[Rollout], teacher: Teacher, sequential: bool
    ) -> Learned:
        task, notes = occasion.task, teacher.notes
        lessons = teacher.distil(task, rollouts, sequential)
        rewards = [rollout.reward for rollout in rollouts if rollout.reward is not None]
        worked = [row for row, rollout in enumerate(rollouts) if rollout.success]
        best = max(worked, key=lambda row: rollouts[row].reward or 0.0, default=None)
        about = {"task": task, "category": occasion.category, "agent": occasion.agent}
        self._context.embeddings.documents([task])  # Cached for the write below.
        with self._context.db.write():
            credit = self._credit(occasion, fmean(rewards), notes) if rewards else None
            experiences = self._experiences.record_many(
                [about | msgspec.structs.asdict(rollout) for rollout in rollouts]
            )
            source = rollouts[best or 0]
            patterns = [self._keep(occasion, lesson, source, credit) for lesson in lessons]
        return Learned(experiences, patterns, credit, best, notes)

    def _credit(self, occasion: _Occasion, reward: float, notes: list[str]) -> Credit | None:
        if occasion.followed and self._experiences.get(occasion.followed[0]):
            self._experiences.applied(occasion.followed[0], reward=occasion.followed[1])
        if occasion.recall_id is None:
            return None
        earned = occasion.earned if occasion.used is None else dict.fromkeys(occasion.used, reward)
        try:
            return self._bank._answer(occasion.recall_id, reward, earned)
        except NotFoundError:
            if not occasion.own_recall:
                raise
            notes.append("the run outlasted the log of recalls, so its matches were not credited")
            return None

    def _keep(
        self, occasion: _Occasion, lesson: Lesson, source: Rollout, credit: Credit | None
    ) -> Pattern:
        """A lesson that is learned again strengthens its pattern, instead of adding another."""
        id = natural_id(occasion.category, wording_key(occasion.task), wording_key(lesson.text))
        known = self._bank.get(id)
        if known and not (credit and (known.merged_into or id) in credit.shares):
            self._bank.credit(id, reward=lesson.reward)
        # One run is too little for certainty either way.
        score = round(0.2 + 0.6 * lesson.reward, 6)
        costs: dict[str, Any] = {"duration": source.duration, "tokens": source.tokens}
        draft = Draft(occasion.task, lesson.text, occasion.category, score, id=id, **costs)
        return self._bank.add_many([draft])[0]


def _occasion(task: object, category: object, agent: object) -> _Occasion:
    return _Occasion(
        clean_text(task, "task"),
        optional(check_name, category, "category"),
        optional(check_name, agent, "agent"),
    )


def _after(occasion: _Occasion, attempts: list[Attempt], rollouts: list[Rollout]) -> _Occasion:
    """Adds what each attempt followed: what it said so of, or else repeated word for word."""
    recall, guidance = attempts[0].recall, attempts[0].guidance
    shown = {match.pattern.id: wording_key(match.pattern.strategy) for match in recall.matches}
    rewards: dict[str, list[float]] = {}
    guided = []
    for attempt, rollout in zip(attempts, rollouts, strict=True):
        if rollout.reward is None:
            continue
        tried, used = wording_key(rollout.strategy or outline(rollout.steps)), attempt._used
        used = [id for id, key in shown.items() if key == tried] if used is None else used
        for id in used:
            rewards.setdefault(id, []).append(rollout.reward)
        if guidance.strategy and wording_key(guidance.strategy) in (tried, *map(shown.get, used)):
            guided.append(rollout.reward)
    known = rewards or any(attempt._used is not None for attempt in attempts)
    source = guidance.experience_id
    return msgspec.structs.replace(
        occasion,
        recall_id=recall.id,
        earned={id: fmean(each) for id, each in rewards.items()} if known else None,
        followed=(source, fmean(guided)) if source and guided else None,
        own_recall=True,
    )


def _refuse_coroutine(result: object) -> None:
    """An attempt that never ran would otherwise count as a success."""
    if inspect.iscoroutine(result):
        result.close()
        raise InputTypeError("the attempt is async: call `explore` through `hardwon.aio`")
