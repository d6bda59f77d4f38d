"""Leased tasks. One may run twice, when its agent is lost, but its result is recorded once."""

from __future__ import annotations

import builtins
import heapq
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from hardwon.errors import InputError, InputTypeError, MismatchError, NotFoundError
from hardwon.parsing import convert
from hardwon.privacy import mask_secrets
from hardwon.swarm.records import Agent, Task, TaskStatus
from hardwon.swarm.store import Store
from hardwon.values import (
    check_count,
    check_name,
    check_number,
    check_text,
    from_json,
    new_id,
    to_json,
)

LEASE = 30.0
# A task that keeps taking its agents down with it must not do so for ever.
MAX_LOST_LEASES = 10
# How long other agents get to retry a task before the one that failed it may.
RETRY_DELAY = 5.0
_ERROR_RATE_STEP = 0.1


class Tasks:
    def __init__(self, store: Store) -> None:
        self._store = store

    def submit(
        self,
        payload: Any,
        *,
        id: str | None = None,
        agent: str | None = None,
        group: str | None = None,
        max_failures: int = 3,
    ) -> str:
        """Queue a JSON value for `agent`, for a `group`, or for anyone, and give the task's id.

        Submitting the same id and payload again changes nothing.
        """
        task = new_id() if id is None else check_name(id, "id")
        text = to_json(payload, "payload")
        with self._store.db.write():
            if not (earlier := self._store.task(task)):
                self._add([(task, text)], agent, group, max_failures)
            elif earlier.payload != from_json(text):
                raise MismatchError(f"task {task!r} already exists, with another payload")
        return task

    def submit_many(
        self,
        payloads: Iterable[Any],
        *,
        agent: str | None = None,
        group: str | None = None,
        max_failures: int = 3,
    ) -> builtins.list[str]:
        if isinstance(payloads, str | bytes | Mapping) or not isinstance(payloads, Iterable):
            raise InputTypeError("payloads must be a list; `submit` takes a single one")
        tasks = [(new_id(), to_json(payload, "payload")) for payload in payloads]
        with self._store.db.write():
            self._add(tasks, agent, group, max_failures)
        return [task for task, _ in tasks]

    def take(self, agent: str, lease: float = LEASE) -> Task | None:
        """Lease the next task. None if there is none, or if the agent is not to work now."""
        check_number(lease, "lease", 0.001)
        # Idle agents poll, and must not queue up for the write lock to do so.
        if not self._next(agent):
            return None
        with self._store.db.write():
            while found := self._next(agent):
                task, now = self.get(found), self._store.clock()
                if task.attempts - task.failures < MAX_LOST_LEASES:
                    self._store.update_task(
                        found,
                        status="leased",
                        agent=agent,
                        token=new_id(),
                        lease_until=now + lease,
                        attempts=task.attempts + 1,
                    )
                    return self.get(found)
                self._finish(task, "failed", error=f"its agent was lost {MAX_LOST_LEASES} times")
        return None

    def renew(self, task: Task, lease: float = LEASE) -> bool:
        """Extend the lease. False if the task has passed to another agent."""
        check_number(lease, "lease", 0.001)
        with self._store.db.write():
            if held := self._held(task):
                self._store.update_task(task.id, lease_until=self._store.clock() + lease)
        return held is not None

    def complete(self, task: Task, result: Any = None) -> bool:
        """Record the result. False, with nothing recorded, if this lease is no longer current."""
        text = to_json(result, "result")
        with self._store.db.write():
            if held := self._held(task):
                self._finish(held, "done", result=text, error=None)
                self._count_outcome(held, failed=False)
        return held is not None

    def fail(self, task: Task, error: str) -> bool:
        """Give the task back for a retry, or fail it for good at its `max_failures`."""
        error = mask_secrets(check_text(error, "error", allow_blank=True))
        with self._store.db.write():
            if not (held := self._held(task)):
                return False
            self._count_outcome(held, failed=True)
            failures = held.failures + 1
            if failures >= self._store.max_failures(held.id):
                self._finish(held, "failed", error=error, failures=failures)
                return True
            self._store.update_task(
                held.id,
                status="queued",
                agent="",
                token=None,
                lease_until=None,
                error=error,
                failures=failures,
                failed_by=held.agent,
                retry_at=self._store.clock() + RETRY_DELAY * failures,
            )
        return True

    def get(self, id: str) -> Task:
        if task := self._store.task(check_name(id, "id")):
            return task
        raise NotFoundError(f"there is no task {id!r}")

    def list(
        self, status: TaskStatus | None = None, limit: int | None = None
    ) -> builtins.list[Task]:
        """Tasks in the order of their submission."""
        convert(status, TaskStatus | None, "status")
        return self._store.tasks(status, 2**62 if limit is None else check_count(limit, "limit"))

    def counts(self) -> dict[str, int]:
        return dict.fromkeys(get_args(TaskStatus), 0) | self._store.task_counts()

    def clear(self) -> int:
        """Delete the finished tasks and their results, which are otherwise kept for good."""
        return self._store.delete_finished_tasks()

    def _add(
        self,
        tasks: Iterable[tuple[str, str]],
        agent: str | None,
        group: str | None,
        max_failures: int,
    ) -> None:
        queue = ""
        if agent is not None:
            owner = self._store.agent(agent)
            if group not in (None, owner.group):
                raise InputError(f"{agent!r} is in group {owner.group!r}, not {group!r}")
            group = owner.group
            # An agent that is out of service would leave the task stranded.
            queue = agent if owner.status in ("starting", "active") else ""
        group = "" if group is None else check_name(group, "group")
        self._store.add_tasks(tasks, group, queue, check_count(max_failures, "max_failures", 1))

    def _next(self, agent: str) -> str | None:
        taker = self._store.agent(agent)
        return self._store.next_task(taker) if taker.status == "active" else None

    def _held(self, task: Task) -> Task | None:
        if not isinstance(task, Task):
            raise InputTypeError(f"pass the task that `take` returned, not {task!r}")
        stored = self._store.task(task.id)
        current = stored and stored.status == "leased" and stored.token == task.token
        return stored if current else None

    def _finish(self, task: Task, status: TaskStatus, **columns: object) -> None:
        now = self._store.clock()
        self._store.update_task(
            task.id, status=status, lease_until=None, finished_at=now, **columns
        )

    def _count_outcome(self, task: Task, *, failed: bool) -> None:
        if task.agent and (agent := self._store.find_agent(task.agent)):
            rate = agent.error_rate + _ERROR_RATE_STEP * (failed - agent.error_rate)
            self._store.save_agent(agent, error_rate=rate, tasks_run=agent.tasks_run + 1)


def share_out(store: Store, agent: Agent, receivers: list[str], *, keep_share: bool) -> int:
    """Move an agent's queued tasks to the shortest queues, and say how many moved."""
    lengths = store.tasks_by_agent("queued")
    shortest = sorted((lengths.get(receiver, 0), receiver) for receiver in receivers)
    queue = store.queue(agent.id)
    moved = 0
    while queue and shortest and not (keep_share and shortest[0][0] + 1 >= len(queue)):
        length, receiver = shortest[0]
        store.update_task(queue.pop(), agent=receiver)
        heapq.heapreplace(shortest, (length + 1, receiver))
        moved += 1
    return moved
