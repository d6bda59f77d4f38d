"""Stores trajectories, and replays them as guidance."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from hardwon.errors import NotFoundError
from hardwon.experiences.guiding import Near, failure, guide
from hardwon.experiences.records import Application, Experience, Guidance, Step, check_steps
from hardwon.experiences.tables import ExperienceTable
from hardwon.indexed import adding, credible
from hardwon.outcomes import (
    RELEVANCE_FLOOR,
    check_each,
    check_fields,
    check_floor,
    check_names,
    check_reward,
    clean_json,
    clean_text,
    optional,
    reward_if_given,
)
from hardwon.parts import Candidate, Context, Part
from hardwon.values import check_count, check_name, check_number, new_id, to_json

if TYPE_CHECKING:
    from hardwon.collections import Collection
    from hardwon.engine.contract import Progress

NEAREST = 20
MOST_TOKENS = 10**12
_FIELDS = (
    *("task", "strategy", "steps", "success", "reward", "agent", "category", "error"),
    *("duration", "tokens", "metadata", "id", "created_at"),
)


class Experiences(Part):
    """Attempts at tasks, step by step: `mem.experiences`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._table = ExperienceTable(context.db)

    @property
    def _index(self) -> Collection:
        return self._context.collections.internal("experiences", keywords=False)

    def __len__(self) -> int:
        return self._table.count()

    def __bool__(self) -> bool:
        return True

    def record(
        self,
        task: str,
        strategy: str | None = None,
        steps: Sequence[str | Step | Mapping[str, Any]] = (),
        *,
        success: bool | None = None,
        reward: float | None = None,
        agent: str | None = None,
        category: str | None = None,
        error: str | None = None,
        duration: float | None = None,
        tokens: int | None = None,
        metadata: Any = None,
        id: str | None = None,
        created_at: float | None = None,
    ) -> Experience:
        """Store a trajectory. One with no outcome is kept, but is not offered as guidance.

        If `id` is taken, nothing changes and the stored experience is returned.
        """
        given = (task, strategy, steps, success, reward, agent, category, error)
        fields = zip(_FIELDS, (*given, duration, tokens, metadata, id, created_at), strict=True)
        return self.record_many([dict(fields)])[0]

    def record_many(
        self, experiences: Iterable[Mapping[str, Any]], *, progress: Progress | None = None
    ) -> builtins.list[Experience]:
        """Store all or none. Each is a dict of `record`'s arguments."""
        rows = check_each(experiences, "experience", self._row)
        with adding(
            self._context.db, self._index, rows, self._table.present, _labels, progress
        ) as new:
            self._table.insert(new)
            stored = self._table.get(row["id"] for row in rows)
        return [stored[row["id"]] for row in rows]

    def get(self, id: str) -> Experience | None:
        return self._table.get([check_name(id, "id")]).get(id)

    def list(
        self,
        *,
        agent: str | None = None,
        category: str | None = None,
        success: bool | None = None,
        limit: int | None = None,
    ) -> builtins.list[Experience]:
        """Newest first."""
        most = 2**62 if limit is None else check_count(limit, "limit")
        return self._table.newest(_only(agent, category), success, most)

    def delete(self, ids: str | Iterable[str]) -> int:
        """Erase experiences with their applications, and say how many there were."""
        with self._context.db.write():
            gone = self._table.get(check_names(ids, "ids"))
            if gone:
                self._table.delete(gone)
                self._index.delete([*gone])
                self._context.embeddings.forget(each.approach for each in gone.values())
        return len(gone)

    def guidance(
        self,
        task: str,
        category: str | None = None,
        *,
        agent: str | None = None,
        min_similarity: float = RELEVANCE_FLOOR,
    ) -> Guidance:
        """The strategy and steps that did best on similar tasks, and what went wrong on them."""
        where = _only(agent, category)
        task, floor = clean_text(task, "task"), check_floor(min_similarity)
        guidance = guide(self._near(task, NEAREST, where, floor))
        if guidance.strategy is None and guidance.pitfalls:
            # Many failures must not hide the one success behind them.
            return guide(self._near(task, 16 * NEAREST, where, floor))
        return guidance

    def applied(
        self,
        experience_id: str,
        success: bool | None = None,
        *,
        reward: float | None = None,
        task: str | None = None,
        tokens_saved: int | None = None,
        id: str | None = None,
        at: float | None = None,
    ) -> bool:
        """Say how following an experience went. False if `id` has been reported before."""
        saved = optional(check_count, tokens_saved, "tokens_saved", -MOST_TOKENS)
        application = Application(
            optional(check_name, id, "id") or new_id(),
            check_name(experience_id, "experience_id"),
            check_reward(success, reward),
            optional(clean_text, task, "task"),
            saved and int(check_number(saved, "tokens_saved", -MOST_TOKENS, MOST_TOKENS)),
            self._context.clock() if at is None else check_number(at, "at", 0),
        )
        with self._context.db.write():
            if not self._table.present([experience_id]):
                raise NotFoundError(f"there is no experience {experience_id!r}")
            return self._table.apply(application)

    def applications(self, experience_id: str) -> builtins.list[Application]:
        """The latest applications of an experience, newest first."""
        return self._table.applications(check_name(experience_id, "experience_id"))

    def rewards(self, limit: int = 50_000) -> builtins.list[tuple[float, float]]:
        """The time and reward of the latest experiences that have an outcome, oldest first."""
        return self._table.rewards(check_count(limit, "limit"))

    def status(self) -> dict[str, Any]:
        return self._table.totals()

    def _candidates(self, text: str, k: int) -> builtins.list[Candidate]:
        return [
            Candidate(
                each.id,
                _summary(each),
                similarity,
                {"success": each.success, "agent": each.agent, "category": each.category},
            )
            for each, similarity in (self._near(text, k, {}, None) if len(self._index) else [])
        ]

    def _near(
        self, task: str, k: int, where: dict[str, str], floor: float | None
    ) -> builtins.list[Near]:
        hits = self._index.search(task, k, where or None, mode="vector")
        hits = credible(self._context.embeddings.embedder, task, hits)
        hits = [hit for hit in hits if floor is None or hit.score >= floor - 1e-6]
        found = self._table.get(hit.id for hit in hits)
        return [Near(found[hit.id], hit.score) for hit in hits if hit.id in found]

    def _row(self, experience: object) -> dict[str, Any]:
        given = check_fields(experience, "an experience", _FIELDS, ["task"]).get
        created_at = optional(check_number, given("created_at"), "created_at", 0)
        steps = check_steps(() if given("steps") is None else given("steps"))
        return {
            "id": optional(check_name, given("id"), "id") or new_id(),
            "task": clean_text(given("task"), "task"),
            "steps": to_json(msgspec.to_builtins(steps), "steps"),
            "reward": reward_if_given(given("success"), given("reward")),
            "duration": optional(check_number, given("duration"), "duration", 0),
            "tokens": optional(check_count, given("tokens"), "tokens"),
            "metadata": optional(clean_json, given("metadata"), "metadata"),
            "created_at": self._context.clock() if created_at is None else created_at,
            **{name: optional(check_name, given(name), name) for name in ("agent", "category")},
            **{
                name: optional(clean_text, given(name) or None, name)
                for name in ("strategy", "error")
            },
        }


def _only(agent: str | None, category: str | None) -> dict[str, str]:
    given = {"agent": agent, "category": category}
    return {name: check_name(value, name) for name, value in given.items() if value is not None}


def _labels(row: dict[str, Any]) -> dict[str, Any]:
    return {"agent": row["agent"], "category": row["category"]}


def _summary(experience: Experience) -> str:
    approach, failed = experience.approach, experience.success is False
    return f"{experience.task}\n{failure(approach, experience.error) if failed else approach}"
