"""Keeps patterns: adding, changing, retiring, merging and erasing them."""

from __future__ import annotations

import builtins
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from hardwon.bank import drafts, tiers
from hardwon.bank.drafts import Draft
from hardwon.bank.packs import OutcomeTable
from hardwon.bank.records import Pattern, Stats, summary
from hardwon.bank.tables import PatternTable, RecallTable
from hardwon.errors import InputError, InputTypeError, NotFoundError
from hardwon.indexed import adding
from hardwon.outcomes import check_each, check_names, optional, wording_key
from hardwon.parts import Context, Finding, Part
from hardwon.values import check_count, check_name, from_json

if TYPE_CHECKING:
    from hardwon.bank.evidence import Evidence
    from hardwon.bank.mentions import Mentions
    from hardwon.collections import Collection
    from hardwon.engine.contract import Progress

EDITABLE = Draft.__struct_fields__[: Draft.__struct_fields__.index("id")]


class Shelf(Part):
    """The half of `Bank` that stores. The rows are the truth; active tasks are also indexed."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._db = context.db
        self._patterns = PatternTable(context.db)
        self._outcomes = OutcomeTable(context.db)
        self._recalls = RecallTable(context.db)

    @property
    def _index(self) -> Collection:
        return self._context.collections.internal("bank", keywords=False)

    @cached_property
    def _evidence(self) -> Evidence:
        from hardwon.bank.evidence import Evidence

        return Evidence(self._context)

    @cached_property
    def _mentions(self) -> Mentions:
        from hardwon.bank.mentions import Mentions

        return Mentions(self._db)

    def __len__(self) -> int:
        """The number of active patterns."""
        return self._patterns.counts()[0]

    def __bool__(self) -> bool:
        return True

    def add(
        self,
        task: str,
        strategy: str,
        category: str | None = None,
        success_score: float | None = None,
        *,
        context: Any = None,
        tags: Sequence[str] = (),
        duration: float | None = None,
        tokens: int | None = None,
        id: str | None = None,
        usage_count: int = 0,
        successes: float = 0,
        failures: float = 0,
        created_at: float | None = None,
    ) -> Pattern:
        """Store what worked, or with a `success_score` under 0.5, what did not.

        If `id` is taken, nothing changes and the stored pattern is returned. The arguments after
        it bring a history from elsewhere.
        """
        details = (
            context,
            tags,
            duration,
            tokens,
            id,
            usage_count,
            successes,
            failures,
            created_at,
        )
        return self.add_many([Draft(task, strategy, category, success_score, *details)])[0]

    def add_many(
        self, patterns: Iterable[Draft | Mapping[str, Any]], *, progress: Progress | None = None
    ) -> builtins.list[Pattern]:
        """Add all or none. Each is a `Draft`, or a dict of `add`'s arguments."""
        rows = check_each(patterns, "pattern", drafts.columns)
        with adding(
            self._db, self._index, rows, self._patterns.present, _row_labels, progress
        ) as new:
            now = self._context.clock()
            self._insert(new, now)
            stored = self._patterns.get([row["id"] for row in rows], now)
        return [stored[row["id"]] for row in rows]

    def get(self, id: str) -> Pattern | None:
        return self._get_many([check_name(id, "id")]).get(id)

    def update(self, id: str, *, reset_outcomes: bool = False, **changes: Any) -> Pattern:
        """Change some of `add`'s fields. What was learned stays, unless `reset_outcomes`."""
        if unknown := set(changes) - set(EDITABLE):
            raise InputTypeError(f"cannot change {min(unknown)!r}; only {', '.join(EDITABLE)}")
        columns = {name: drafts.column(name, value) for name, value in changes.items()}
        if "strategy" in columns:
            columns["strategy_key"] = wording_key(columns["strategy"])
        if reset_outcomes:
            columns |= {"successes": 0, "failures": 0, "recent_rate": None, "last_outcome_at": None}
        if "task" in columns:
            self._context.embeddings.documents([columns["task"]])  # Cached for the write below.
        with self._db.write():
            [old] = self._require([id])
            if columns.keys() & {"task", "strategy"}:
                self._context.embeddings.forget(_wordings(old))
            if "strategy" in columns:
                self._mentions.erase([id])
                [columns["words_key"]] = self._mentions.enter([columns["strategy"]])
            self._patterns.update(id, **columns, updated_at=self._context.clock())
            if reset_outcomes:
                self._outcomes.replace(id, [])
            [pattern] = self._require([id])
            if pattern.retired_at is None and columns.keys() & {"task", "category", "tags"}:
                self._enter([pattern])
        return pattern

    def delete(self, ids: str | Iterable[str]) -> int:
        """Erase patterns with their outcomes, and say how many there were."""
        wanted = check_names(ids, "ids")
        with self._db.write():
            gone = self._get_many(wanted)
            if not gone:
                return 0
            texts = [text for _, text in self._outcomes.texts(gone)]
            for pattern in gone.values():
                self._unmerge(pattern)
            self._mentions.erase(gone)
            self._patterns.delete(gone)
            self._index.delete([*gone])
            # The same words may have been asked as a task, and so be kept with other patterns.
            tasks = {pattern.task for pattern in gone.values()}
            tasks -= set(self._patterns.tasks_in_use(tasks))
            keys = {wording_key(task) for task in tasks}
            self._outcomes.drop_tasks(keys)
            self._recalls.drop_tasks(keys)
            for pattern in gone.values():
                texts += _wordings(pattern)
            self._context.embeddings.forget([*tasks, *texts])
        return len(gone)

    def list(
        self,
        category: str | None = None,
        *,
        tag: str | None = None,
        tier: str | None = None,
        retired: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> builtins.list[Pattern]:
        """Active patterns, or else the retired ones, newest first."""
        if tier not in (None, *tiers.TIERS):
            raise InputError(f"tier must be one of {', '.join(tiers.TIERS)}, not {tier!r}")
        start = check_count(offset, "offset")
        stop = None if limit is None else start + check_count(limit, "limit")
        category, tag = drafts.column("category", category), optional(check_name, tag, "tag")
        newest = self._patterns.newest(category, tag, bool(retired), self._context.clock())
        with self._db.read(), closing(newest):
            return [*islice((each for each in newest if tier in (None, each.tier)), start, stop)]

    def retire(self, ids: str | Iterable[str], *, into: str | None = None) -> None:
        """Stop recalling patterns, but keep them. `into` names one that takes over their record."""
        wanted = check_names(ids, "ids")
        if into in wanted:
            raise InputError(f"pattern {into} cannot be merged into itself")
        with self._db.write():
            for pattern in self._require(wanted if into is None else [*wanted, into]):
                if pattern.retired_at is not None:
                    raise InputError(f"pattern {pattern.id} is already retired")
            self._withdraw(dict.fromkeys(wanted, into))

    def restore(self, ids: str | Iterable[str]) -> None:
        """Undo `retire`."""
        wanted = check_names(ids, "ids")
        tasks = [pattern.task for pattern in self._require(wanted)]
        self._context.embeddings.documents(tasks)  # Cached for the write below.
        with self._db.write():
            retired = [each.id for each in self._require(wanted) if each.retired_at is not None]
            for id in retired:
                self._unmerge(self._require([id])[0])
                self._patterns.update(id, retired_at=None)
            self._enter(self._require(retired))

    def stats(self) -> Stats:
        with self._db.read():
            census, retired = self._patterns.census(), self._patterns.counts()[1]
            recalls = self._recalls.counts()
        now = self._context.clock()
        by_tier = Counter(
            tiers.standing(score, won, lost, rate, now - (last or now))[0]
            for _, _, score, won, lost, rate, last in census
        )
        successes, failures = sum(row[3] for row in census), sum(row[4] for row in census)
        return Stats(
            len(census),
            retired,
            dict(Counter(row[0] for row in census if row[0] is not None).most_common()),
            {tier: by_tier[tier] for tier in tiers.TIERS},
            sum(row[1] for row in census),
            successes + failures,
            successes / (successes + failures) if successes + failures else None,
            *recalls,
        )

    def status(self) -> dict[str, Any]:
        names = ("patterns", "retired", "recalls", "recalls_with_feedback")
        return dict(zip(names, (*self._patterns.counts(), *self._recalls.counts()), strict=True))

    def _audit(self, fix: bool) -> builtins.list[Finding]:
        with self._db.read():
            active = set(self._patterns.active_ids())
            indexed = {record.id for record in self._index.list()}
            recalls, answered = self._recalls.counts()
            words_agree = self._mentions.agrees()
        findings = []
        if not words_agree:
            if fix:
                self._mentions.clear()
                self._mentions.catch_up_fully()
            message = "the keyword index of the strategies disagrees with the patterns"
            findings.append(Finding("bank", "problem", message, fixed=fix))
        if active != indexed:
            if fix:
                self._enter(self._require(sorted(active - indexed)))
                self._index.delete(sorted(indexed - active))
            message = f"{len(active ^ indexed)} patterns disagree with the bank's index"
            findings.append(Finding("bank", "problem", message, fixed=fix))
        if recalls >= 20 and not answered:
            message = f"none of {recalls} recalls has had feedback, so the bank is not learning"
            findings.append(Finding("bank", "notice", message))
        return findings

    def _trim(self) -> None:
        self._recalls.trim()
        self._mentions.catch_up_fully()

    def _reembed(self) -> None:
        self._evidence.reembed()

    def _get_many(self, ids: Iterable[str]) -> dict[str, Pattern]:
        return self._patterns.get(ids, self._context.clock())

    def _require(self, ids: Sequence[str]) -> builtins.list[Pattern]:
        found = self._get_many([check_name(id, "id") for id in ids])
        for id in ids:
            if id not in found:
                raise NotFoundError(f"there is no pattern {id!r}")
        return [found[id] for id in ids]

    def _enter(self, patterns: Sequence[Pattern]) -> None:
        if patterns:
            self._index.put(
                [pattern.id for pattern in patterns],
                [pattern.task for pattern in patterns],
                metadata=[_labels(pattern.category, pattern.tags) for pattern in patterns],
            )

    def _insert(self, rows: Sequence[dict[str, Any]], now: float) -> None:
        from hardwon.bank.evidence import imported

        self._mentions.catch_up()
        history, keys = {}, self._mentions.enter([row["strategy"] for row in rows])
        for row, key in zip(rows, keys, strict=True):
            row["words_key"] = key
            outcomes = row["successes"] + row["failures"]
            row["created_at"] = now if row["created_at"] is None else row["created_at"]
            row["recent_rate"] = row["successes"] / outcomes if outcomes else None
            row["last_outcome_at"] = now if outcomes else None
            row |= {"updated_at": now, "turns": 0, "strategy_key": wording_key(row["strategy"])}
            if outcomes:
                history[row["id"]] = imported(row["successes"], row["failures"], now)
        self._patterns.insert(rows)
        self._outcomes.begin(history)

    def _withdraw(self, survivors: Mapping[str, str | None]) -> None:
        """Inside a write: retire active patterns, each into its survivor if it has one."""
        now, patterns = self._context.clock(), self._require([*survivors])
        merged: dict[str, builtins.list[Any]] = {}
        for pattern, vector in zip(patterns, self._index.vectors([*survivors]), strict=True):
            survivor = survivors[pattern.id]
            self._patterns.update(pattern.id, retired_at=now, merged_into=survivor)
            if survivor is not None:
                self._patterns.add_counts(survivor, pattern, 1)
                task = self._evidence.task(pattern.task, vector)
                merged.setdefault(survivor, []).append((pattern, task))
        for survivor, members in merged.items():
            self._evidence.inherit(survivor, members)
        self._index.delete([*survivors])

    def _unmerge(self, pattern: Pattern) -> None:
        heirs = self._evidence.lineage(pattern.merged_into)
        origins, newest = set(), [pattern.id]
        while heirs and newest:
            origins.update(newest)
            newest = [id for id in self._patterns.merged_into(newest) if id not in origins]
        self._evidence.disinherit(heirs, origins)
        [current] = self._require([pattern.id])
        for heir in heirs:
            self._patterns.add_counts(heir, current, -1)
        self._patterns.update(pattern.id, merged_into=None)


def _wordings(pattern: Pattern) -> list[str]:
    """What may have been embedded of a pattern, besides its task."""
    return [pattern.strategy, summary(pattern, True), summary(pattern, False)]


def _labels(category: str | None, tags: Sequence[str]) -> dict[str, Any]:
    return {"category": category, "tags": tags}


def _row_labels(row: dict[str, Any]) -> dict[str, Any]:
    return _labels(row["category"], from_json(row["tags"]))
