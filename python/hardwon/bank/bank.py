"""Recalls patterns, and learns from how they do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

from hardwon.bank import drafts, tiers
from hardwon.bank.records import (
    Credit,
    Match,
    Pattern,
    Recall,
    Recommendation,
    TaskOutcome,
    pattern_ids,
    summary,
)
from hardwon.bank.shelf import Shelf
from hardwon.bank.tables import KEPT_RECALLS, Task
from hardwon.errors import InputError, LimitError, NotFoundError
from hardwon.indexed import credible
from hardwon.outcomes import (
    RELEVANCE_FLOOR,
    WORKS_FROM,
    check_floor,
    check_names,
    check_reward,
    clean_text,
    wording_key,
)
from hardwon.parts import Candidate
from hardwon.values import check_count, check_name, check_number, new_id

if TYPE_CHECKING:
    from hardwon.bank.ranking import Ranked, Ranking
    from hardwon.engine.contract import Vectors

Patterns = str | Match | Pattern | Iterable[str | Match | Pattern]

NEAREST = 20
REAL_SHARE = 0.25
FARTHEST = 320
MOST_MATCHES = 1000


class Bank(Shelf):
    """Strategies with the tasks that they were learned on: `mem.bank`."""

    def recall(
        self,
        task: str,
        k: int = 3,
        category: str | None = None,
        *,
        tags: Sequence[str] = (),
        min_similarity: float = RELEVANCE_FLOOR,
    ) -> Recall:
        """Up to `k` strategies for a task, and up to `k` pitfalls. Pass its id to `feedback`."""
        task, k = clean_text(task, "task"), check_count(k, "k", 1)
        if k > MOST_MATCHES:
            raise LimitError(f"k is {k:,}; a recall gives at most {MOST_MATCHES:,} matches")
        where, floor = _filter(category, tags), check_floor(min_similarity)
        vector = self._context.embeddings.query(task)
        ranking, id = self._rank(task, vector, k, where, floor), new_id()
        advice, pitfalls = ranking.advice[:k], ranking.pitfalls[:k]
        if not self._db.read_only:
            scores, now = {each.id: each.score for each in advice}, self._context.clock()
            with self._db.write():
                self._recalls.add(id, self._evidence.task(task, vector), scores, now)
                self._patterns.mark_used(scores, now)
                self._evidence.renew()
        return Recall(id, task, self._matches(advice), self._matches(pitfalls))

    def feedback(
        self,
        recall_id: str,
        success: bool | None = None,
        *,
        reward: float | None = None,
        used: Patterns | None = None,
    ) -> Credit:
        """Say how a recall's task went. Only the first report on a recall counts.

        Each match named in `used` gets the whole outcome. Without `used`, the first match, by far
        the likeliest to have been followed, gets all of a failure and most of a success.
        """
        value = check_reward(success, reward)
        earned = None if used is None else dict.fromkeys(pattern_ids(used), value)
        return self._answer(recall_id, value, earned)

    def credit(
        self,
        ids: Patterns,
        task: str | None = None,
        success: bool | None = None,
        *,
        reward: float | None = None,
    ) -> Credit:
        """Give patterns an outcome with no recall: on `task`, or else on their own tasks."""
        value, wanted = check_reward(success, reward), pattern_ids(ids)
        on = Task() if task is None else self._evidence.task(clean_text(task, "task"))
        with self._db.write():
            if absent := set(wanted) - self._patterns.present(wanted):
                raise NotFoundError(f"there is no pattern {min(absent)!r}")
            due = dict.fromkeys(wanted, 1.0)
            return Credit(value, self._evidence.record(due, on, value, self._context.clock()), True)

    def recommend(
        self,
        task: str | None = None,
        category: str | None = None,
        *,
        time_weight: float = 0.1,
        token_weight: float = 0.1,
        min_similarity: float = RELEVANCE_FLOOR,
    ) -> Recommendation | None:
        """The strategy with the best record for a task, a category or both, if any works.

        A weight is the part of its score that the slowest, or the dearest, strategy loses.
        """
        from hardwon.bank import recommending

        if task is None and category is None:
            raise InputError("give a task, a category or both")
        time_weight = check_number(time_weight, "time_weight", 0, 1)
        token_weight = check_number(token_weight, "token_weight", 0, 1)
        if task is None:
            groups: dict[int, list[Pattern]] = {}
            for pattern in self.list(category):
                groups.setdefault(wording_key(pattern.strategy), []).append(pattern)
            records = [recommending.pooled(group) for group in groups.values()]
        else:
            task = clean_text(task, "task")
            vector = self._context.embeddings.query(task)
            advice = self._rank(
                task, vector, 1, _filter(category, ()), check_floor(min_similarity)
            ).advice
            records = [
                recommending.for_task(ranked, [*found.values()])
                for ranked in advice
                if (found := self._get_many([ranked.id, *ranked.agreeing]))
            ]
        return recommending.recommend(records, time_weight, token_weight)

    def rewards(self, limit: int = KEPT_RECALLS) -> list[tuple[float, float]]:
        """The time and reward of the latest recalls that had feedback, oldest first."""
        return self._recalls.rewards(check_count(limit, "limit"))

    def outcomes(self, id: str) -> list[TaskOutcome]:
        """The tasks that a pattern remembers outcomes on, heaviest first."""
        with self._db.read():
            [pattern], kept = self._require([id]), self._outcomes.of(id)
        return [
            TaskOutcome(task.text or pattern.task, weight, gain / weight, at)
            for _, task, weight, gain, _, at in sorted(kept, key=lambda each: -each.weight)
            if weight
        ]

    def extremes(self, k: int = 10) -> tuple[list[Pattern], list[Pattern]]:
        """Of the patterns with outcomes: the best that work, and the worst that do not."""
        k, now = check_count(k, "k"), self._context.clock()
        with self._db.read():
            ranked = sorted(
                (tiers.standing(score, won, lost, rate, now - (last or now))[1], id)
                for id, score, won, lost, rate, last in self._patterns.standings()
            )
            best = [id for confidence, id in ranked[::-1][:k] if confidence >= WORKS_FROM]
            worst = [id for confidence, id in ranked[:k] if confidence < WORKS_FROM]
            return self._require(best), self._require(worst)

    def _answer(self, recall_id: str, reward: float, earned: dict[str, float] | None) -> Credit:
        """`earned` is the reward of each match that was used, where that is known."""
        from hardwon.bank.ranking import shares

        with self._db.write():
            logged = self._recalls.get(check_name(recall_id, "recall_id"))
            if logged is None:
                raise NotFoundError(f"there is no recall {recall_id!r}, or it has left the log")
            if logged.reward is not None:
                return Credit(logged.reward, logged.credited, counted=False)
            if strangers := [id for id in earned or () if id not in logged.shown]:
                raise InputError(
                    f"pattern {strangers[0]!r} was not a match of this recall; `credit` takes any"
                )
            due = {reward: shares(logged.shown, reward)} if earned is None else {}
            for id, value in (earned or {}).items():
                due.setdefault(value, {})[id] = 1.0
            credited: dict[str, float] = {}
            now = self._context.clock()
            for value, portions in due.items():
                credited |= self._evidence.record(portions, logged.task, value, now)
            self._recalls.answer(recall_id, reward, credited)
        return Credit(reward, credited, counted=True)

    def _rank(
        self, task: str, vector: Vectors, k: int, where: dict[str, Any] | None, floor: float
    ) -> Ranking:
        import numpy as np

        from hardwon.bank.ranking import Ranking, rank

        reach = max(NEAREST, 2 * k)
        while True:
            hits = self._index.search(vector, reach, where)
            hits = credible(self._context.embeddings.embedder, task, hits)
            hits = [hit for hit in hits if hit.score >= floor - 1e-6]
            with self._db.read():
                facts = self._patterns.ranking_facts([hit.id for hit in hits])
                ids = [hit.id for hit in hits if hit.id in facts]
                if not ids:
                    return Ranking([], [])
                similarity = np.array([hit.score for hit in hits if hit.id in facts])
                seen = self._evidence.observe(ids, similarity, vector)
            ranking = rank(ids, similarity, [facts[id] for id in ids], seen, self._context.clock())
            # Pitfalls must not crowd out the advice behind them.
            if ranking.advice or len(hits) < reach or reach >= FARTHEST:
                return ranking
            reach *= 4

    def _matches(self, ranked: Sequence[Ranked]) -> list[Match]:
        if not ranked:
            return []
        patterns = self._get_many([each.id for each in ranked])
        return [each.match(patterns[each.id]) for each in ranked if each.id in patterns]

    def _used_together(self) -> Counter[tuple[str, str]]:
        """How often each pair of patterns has been credited with one success."""
        return Counter(
            pair
            for shares in self._recalls.successes()
            for pair in combinations(
                sorted(id for id in shares if shares[id] >= REAL_SHARE)[:10], 2
            )
        )

    def _candidates(self, text: str, k: int) -> list[Candidate]:
        if not len(self._index):
            return []
        near = {hit.id: hit.score for hit in self._index.search(text, k, mode="vector")}
        # Only tasks are indexed, but a word of a strategy should find it too.
        with self._db.read():
            named = self._mentions.find(text, k)
        return [
            Candidate(
                id,
                summary(pattern, pattern.confidence >= WORKS_FROM),
                None if id in named else near[id],
                {name: getattr(pattern, name) for name in ("category", "tier", "confidence")},
            )
            for id, pattern in self._get_many({*near, *named}).items()
        ]


def _filter(category: object, tags: object) -> dict[str, Any] | None:
    conditions: list[dict[str, Any]] = [
        {"tags": {"$contains": tag}} for tag in check_names(tags or (), "tags")
    ]
    if category is not None:
        conditions.append({"category": drafts.column("category", category)})
    return {"$and": conditions} if conditions else None
