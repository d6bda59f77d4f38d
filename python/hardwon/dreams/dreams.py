"""Runs cycles, on a schedule or by hand, and keeps their insights."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from hardwon.bank import Bank
from hardwon.dreams import acting, concepts
from hardwon.dreams.records import KINDS, STATES, Cycle, Insight, Stored
from hardwon.dreams.tables import DreamTables
from hardwon.errors import BusyError, InputError, NotFoundError
from hardwon.experiences import Experiences
from hardwon.outcomes import check_names, optional
from hardwon.parts import Context, Finding, Part
from hardwon.values import check_count, check_number, new_id

if TYPE_CHECKING:
    from hardwon.engine.contract import Progress

JOB = "dreams"
HOUR = 3600.0
TIME_LIMIT = 60.0
LEASE = 300.0
FIRST_RETRY = 60.0
NEW_EXPERIENCES = 20

_log = logging.getLogger("hardwon")


class TestRuns(Protocol):
    def last_failed_run_at(self) -> float | None: ...


class Dreams(Part):
    """Consolidates the bank and the experiences: `mem.dreams`."""

    def __init__(
        self, context: Context, bank: Bank, experiences: Experiences, feedback: TestRuns
    ) -> None:
        self._context = context
        self._bank = bank
        self._experiences = experiences
        self._feedback = feedback
        self._tables = DreamTables(context.db)
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()

    def run(
        self,
        *,
        time_limit: float = TIME_LIMIT,
        seed: int = 0,
        apply: bool = False,
        progress: Progress | None = None,
    ) -> Cycle:
        """Dream now. What `time_limit` seconds leave unexamined waits for the next cycle."""
        settings = (check_number(time_limit, "time_limit", 0), check_count(seed, "seed"), apply)
        holder = self._context.jobs.acquire(JOB, LEASE)
        if holder is None:
            raise BusyError("another dream is under way in this store")
        return self._cycle(holder, "manual", HOUR, *settings, progress)

    def due(self, interval: float = HOUR, new_experiences: int = NEW_EXPERIENCES) -> str | None:
        """Why a cycle is due, if one is."""
        job, last = self._context.jobs.get(JOB), next(iter(self._tables.cycles(1)), None)
        if job is None or (job.due_at or 0) <= self._context.clock():
            return "schedule"
        if job.failures or last is None:
            return None
        if (job.succeeded_at or 0) + interval <= self._context.clock():
            return "schedule"
        if (self._feedback.last_failed_run_at() or 0) > (last.failed_run_at or 0):
            return "failed tests"
        if len(self._experiences) - last.experiences >= new_experiences:
            return "new experiences"
        return "unfinished" if last.remaining else None

    def tick(
        self,
        *,
        interval: float = HOUR,
        new_experiences: int = NEW_EXPERIENCES,
        time_limit: float = TIME_LIMIT,
        apply: bool = False,
    ) -> Cycle | None:
        """Run a cycle if one is due and nobody else is dreaming."""
        _check_schedule(interval, new_experiences, time_limit)
        if not self.due(interval, new_experiences):
            return None
        with self._context.db.write():
            cause = self.due(interval, new_experiences)
            holder = cause and self._context.jobs.acquire(JOB, LEASE)
        if not (cause and holder):
            return None
        return self._cycle(holder, cause, interval, time_limit, 0, apply, None)

    def start(
        self,
        *,
        interval: float = HOUR,
        new_experiences: int = NEW_EXPERIENCES,
        time_limit: float = TIME_LIMIT,
        apply: bool = False,
        poll: float = 5.0,
        on_cycle: Callable[[Cycle], object] | None = None,
    ) -> None:
        """`tick` every `poll` seconds on a thread, until `stop` or until the store is closed."""
        _check_schedule(interval, new_experiences, time_limit)
        poll = check_number(poll, "poll", 0.001, threading.TIMEOUT_MAX)
        if self._thread and self._thread.is_alive():
            raise InputError("the dream scheduler is already running")

        def watch() -> None:
            while not self._stopping.is_set():
                try:
                    cycle = self.tick(
                        interval=interval,
                        new_experiences=new_experiences,
                        time_limit=time_limit,
                        apply=apply,
                    )
                    if cycle and on_cycle:
                        on_cycle(cycle)
                except Exception:
                    _log.exception("a dream failed; it will be tried again")
                self._stopping.wait(poll)

        self._thread = threading.Thread(target=watch, name="hardwon-dreams", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """A cycle that is under way ends early, and keeps what it has found."""
        if self._thread is threading.current_thread():
            raise InputError("the dream scheduler cannot be stopped from its own thread")
        if self._thread:
            self._stopping.set()
            self._thread.join()
            self._thread = None
            self._stopping.clear()

    def history(self, limit: int = 20) -> list[Cycle]:
        """The latest cycles, newest first."""
        return self._tables.cycles(check_count(limit, "limit"))

    def insights(
        self, kind: str | None = None, *, state: str | None = "open", limit: int | None = None
    ) -> list[Insight]:
        """Strongest first. A `state` of None gives those of every state."""
        return self._described(self._of_kind(kind, state, optional(check_count, limit, "limit")))

    def apply(
        self, ids: str | Iterable[str] | None = None, *, kind: str | None = None
    ) -> list[Insight]:
        """Act on some insights, or on all open ones, and give those that were applied.

        Nothing is destroyed. An insight that has no action, or whose evidence has changed, is
        passed over, or is an error if it was named.
        """
        if ids is not None:
            with self._context.db.write():
                named = [each for each in self._named(ids) if each.state != "applied"]
                done = self._apply(named)
                if len(done) < len(named):
                    left = min({each.id for each in named} - {each.id for each in done})
                    raise InputError(f"insight {left} has no action, or its evidence has changed")
            return self._described(done)
        # Merges come last, since they would take away what the other kinds are about.
        waiting = sorted(
            self._of_kind(kind, "open"), key=lambda each: each.notion.kind == "duplicate"
        )
        done = []
        for start in range(0, len(waiting), 500):
            with self._context.db.write():
                current = self._tables.get(each.id for each in waiting[start : start + 500])
                chunk = [current.get(each.id) for each in waiting[start : start + 500]]
                done += self._apply([each for each in chunk if each and each.state == "open"])
            self._context.db.give_way()
        return self._described(done)

    def undo(self, ids: str | Iterable[str]) -> list[Insight]:
        """Reverse applied insights. They are not proposed again, but can be applied by id."""
        with self._context.db.write():
            named = self._named(ids, "applied")
            acting.undo(self._bank, named, self._concepts(named))
            return self._described(self._settle(named, "undone"))

    def dismiss(self, ids: str | Iterable[str]) -> list[Insight]:
        """Turn down open insights, so that they are not proposed again."""
        with self._context.db.write():
            return self._described(self._settle(self._named(ids, "open"), "dismissed"))

    def status(self) -> dict[str, Any]:
        job, last = self._context.jobs.get(JOB), next(iter(self._tables.cycles(1)), None)
        counts = self._tables.counts()
        return {
            **{f"{state}_insights": counts.get(state, 0) for state in ("open", "applied")},
            "last_cycle_at": last and last.started_at,
            "due_at": job and job.due_at,
            "failures": job.failures if job else 0,
            "error": job and job.error,
        }

    def _audit(self, fix: bool) -> list[Finding]:
        job = self._context.jobs.get(JOB)
        if job is None and len(self._experiences) >= NEW_EXPERIENCES:
            return [Finding(JOB, "notice", "this store has never dreamt: run `hardwon dream`")]
        return []

    def _close(self) -> None:
        self.stop()

    def _cycle(
        self,
        holder: str,
        cause: str,
        interval: float,
        time_limit: float,
        seed: int,
        apply: bool,
        progress: Progress | None,
    ) -> Cycle:
        jobs, clock = self._context.jobs, self._context.clock
        renewed = clock()

        def carry_on(done: int, total: int) -> bool:
            nonlocal renewed
            if clock() - renewed > LEASE / 10:
                renewed = clock()
                if jobs.acquire(JOB, LEASE, holder) is None:
                    raise BusyError("this dream stalled for so long that another has taken over")
            if progress:
                progress(done, total)
            return not self._stopping.is_set()

        try:
            cycle = self._dream(cause, time_limit, seed, carry_on)
            if apply:
                applied = {insight.id: insight for insight in self.apply()}
                insights = [applied.get(insight.id, insight) for insight in cycle.insights]
                cycle = msgspec.structs.replace(cycle, insights=insights)
            self._context.collections.upkeep()
            with self._context.db.write():
                jobs.succeeded(JOB)
                jobs.schedule(JOB, clock() + interval)
            return cycle
        except Exception as error:
            with self._context.db.write():
                earlier = job.failures if (job := jobs.get(JOB)) else 0
                jobs.failed(JOB, error)
                jobs.schedule(JOB, clock() + min(interval, FIRST_RETRY * 2 ** min(earlier, 20)))
            raise
        finally:
            jobs.release(JOB, holder)

    def _dream(
        self, cause: str, time_limit: float, seed: int, carry_on: Callable[[int, int], bool]
    ) -> Cycle:
        from hardwon.dreams.cycle import dream

        began, now = time.monotonic(), self._context.clock()
        marks = (len(self._experiences), self._feedback.last_failed_run_at())
        dreamt = dream(
            self._context, self._bank, self._experiences, began + time_limit, seed, carry_on
        )
        sizes = (len(dreamt.concepts), len(dreamt.examined), dreamt.remaining, dreamt.links)
        seconds = time.monotonic() - began
        cycle = Cycle(new_id(), cause, now, seconds, *sizes, len(dreamt.notions), *marks)
        with self._context.db.write():
            self._tables.drop_open(dreamt.outdated)
            self._tables.add(dreamt.notions, now)
            self._tables.unsee(dreamt.unseen)
            self._tables.see({concept.key: concept.stamp for concept in dreamt.examined})
            self._tables.log(cycle)
        insights = [
            acting.describe(Stored(id, notion, "open", now), dreamt.concepts)
            for id, notion in sorted(dreamt.notions.items(), key=lambda item: -item[1].strength)
        ]
        return msgspec.structs.replace(cycle, insights=insights)

    def _of_kind(
        self, kind: str | None, state: str | None, limit: int | None = None
    ) -> list[Stored]:
        for name, value, choices in (("kind", kind, KINDS), ("state", state, STATES)):
            if value not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        return self._tables.insights(state, kind, limit)

    def _named(self, ids: str | Iterable[str], state: str | None = None) -> list[Stored]:
        wanted = check_names(ids, "ids")
        found = self._tables.get(wanted)
        for id in wanted:
            if id not in found:
                raise NotFoundError(f"there is no insight {id!r}")
            if state not in (None, found[id].state):
                raise InputError(f"insight {id} is {found[id].state}, not {state}")
        return [found[id] for id in wanted]

    def _apply(self, insights: Sequence[Stored]) -> list[Stored]:
        return self._settle(acting.apply(self._bank, insights, self._concepts(insights)), "applied")

    def _settle(self, insights: Sequence[Stored], state: Any) -> list[Stored]:
        self._tables.settle([each.id for each in insights], state)
        return [each._replace(state=state) for each in insights]

    def _concepts(self, insights: Sequence[Stored]) -> dict[str, concepts.Concept]:
        keys = (key for each in insights for key in each.notion.keys)
        return concepts.load(self._bank, self._experiences, keys)

    def _described(self, insights: Sequence[Stored]) -> list[Insight]:
        current = self._concepts(insights)
        return [acting.describe(each, current) for each in insights]


def _check_schedule(interval: object, new_experiences: object, time_limit: object) -> None:
    check_number(interval, "interval", 0)
    check_count(new_experiences, "new_experiences", 1)
    check_number(time_limit, "time_limit", 0)
