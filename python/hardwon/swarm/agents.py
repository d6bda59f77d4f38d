"""Agents and their links: joining, beating, changing state and leaving."""

import os
from typing import Any

from hardwon.errors import InputError
from hardwon.parsing import convert
from hardwon.parts import Context, Part
from hardwon.privacy import mask_secrets
from hardwon.processes import identify
from hardwon.swarm import checks, model
from hardwon.swarm.records import Agent, Failure, Link, Role, Sample
from hardwon.swarm.store import Store
from hardwon.swarm.tasks import share_out
from hardwon.values import check_count, check_name, check_number, check_text, new_id


class Membership(Part):
    """The half of `Swarm` that changes it."""

    def __init__(self, context: Context) -> None:
        self._store = Store(context)
        self._db = context.db
        self._clock = context.clock
        self._checker = checks.Checker()

    def register(
        self,
        agent: str,
        *,
        group: str = "default",
        role: Role = "worker",
        check: str | checks.Probe = "heartbeat",
        pid: int | None = None,
        authority: float = 1.0,
        memory_limit: int | None = None,
    ) -> Agent:
        """Join the swarm, or join it again. Links, queued tasks and a quarantine carry over.

        `check` is "heartbeat", "process", a URL, or a callable that returns true when all is
        well. With a `pid`, the end of that process is noticed at the next check.
        """
        now, kind = self._clock(), checks.check_kind(check)
        if kind == "process" and pid is None:
            pid = os.getpid()
        process = None if pid is None else identify(check_count(pid, "pid", 1))
        if pid is not None and process is None:
            raise InputError(f"no process has the pid {pid}")
        if memory_limit is not None:
            memory_limit = check_count(memory_limit, "memory_limit", 1)
        joined = Agent(
            id=check_name(agent, "agent"),
            group=check_name(group, "group"),
            role=convert(role, Role, "role"),
            status="active",
            check=kind,
            started_at=now,
            seen_at=now,
            changed_at=now,
            authority=check_number(authority, "authority", 0, 1e9),
            memory_limit=memory_limit,
            pid=pid,
            process=process,
        )
        with self._db.write():
            earlier = self._store.find_agent(agent)
            changes: dict[str, Any] = {}
            if earlier:
                changes = {"managed": earlier.managed, "quick_restarts": earlier.quick_restarts}
                if earlier.status == "isolated":
                    changes |= {"status": "isolated", "release_at": earlier.release_at}
                if earlier.group != group:
                    self._store.release_tasks(agent)
            joined = self._store.save_agent(joined, **changes)
            self._store.note("registered", agent, f"{agent} joined as a {role}")
        if callable(check):
            self._checker.callables[agent] = check
        return joined

    def unregister(self, agent: str) -> None:
        """Leave for good. Its tasks go to the shared queue, and its links are removed."""
        with self._db.write():
            self._store.release_tasks(self._store.agent(agent).id)
            self._store.delete_agent(agent)
            self._store.note("left", agent, f"{agent} left")
        self._checker.callables.pop(agent, None)

    def heartbeat(
        self,
        agent: str,
        *,
        load: float | None = None,
        memory: float | None = None,
        cpu: float | None = None,
    ) -> Agent:
        """Report life, and the shares of capacity in use. The reply has its role and status."""
        given = {"load": load, "memory": memory, "cpu": cpu}
        with self._db.write():
            known = self._store.agent(agent)
            shares = [
                getattr(known, name) if share is None else check_number(share, name, 0, 1e6)
                for name, share in given.items()
            ]
            changes = checks.measured(known, Sample(self._clock(), *shares))
            if known.status == "starting":
                changes |= {"status": "active", "available": True, "failed_checks": 0}
            return self._store.save_agent(known, **changes)

    def agent(self, agent: str) -> Agent:
        return self._store.agent(agent)

    def agents(self) -> list[Agent]:
        return self._store.agents()

    def link(self, a: str, b: str, weight: float = 1.0, *, automatic: bool = False) -> None:
        """Connect two agents, both ways, or change the weight of their link."""
        weight = check_number(weight, "weight", 1e-6, 1e9)
        with self._db.write():
            self._check_pair(a, b)
            self._store.save_link(Link(a, b, weight, automatic))

    def unlink(self, a: str, b: str, *, bar: float = 0.0) -> bool:
        """Remove a link, and say if there was one. Healing leaves it out for `bar` seconds."""
        check_number(bar, "bar", 0)
        with self._db.write():
            self._check_pair(a, b)
            removed = self._store.delete_link(a, b)
            if bar:
                self._store.save_link(Link(a, b, 0.0), barred_until=self._clock() + bar)
        return removed

    def links(self) -> list[Link]:
        return self._store.links()

    def peers(self, agent: str) -> list[str]:
        """The live agents that this one is linked to. None while it is in quarantine."""
        with self._db.read():
            if self._store.agent(agent).status == "isolated":
                return []
            ends = [link.b if link.a == agent else link.a for link in self._store.links(agent)]
            return [peer for peer in ends if self._store.agent(peer).live]

    def report_failure(self, agent: str, cause: str, error: str = "") -> None:
        """Record that `agent` failed because of what it got from `cause`."""
        error = mask_secrets(check_text(error, "error", allow_blank=True))[:1000]
        with self._db.write():
            self._check_pair(agent, cause)
            self._store.failures.put(Failure(new_id(), self._clock(), agent, cause, error))

    def failures(self, limit: int = 100) -> list[Failure]:
        return self._store.failures.latest(limit)

    def set_role(self, agent: str, role: Role) -> None:
        self._change(agent, "role", f"is now a {role}", role=convert(role, Role, "role"))

    def isolate(self, agent: str, seconds: float | None = None) -> int:
        """Quarantine: it keeps running, without tasks or peers. Gives the tasks moved.

        It lasts until `release`, or until healing finds that `seconds` have passed.
        """
        until = None if seconds is None else self._clock() + check_number(seconds, "seconds", 0)
        return self._withdraw(agent, "isolated", "is in quarantine", release_at=until)

    def drain(self, agent: str) -> int:
        """It finishes the tasks that it holds, and gets no more. Gives the tasks moved."""
        return self._withdraw(agent, "draining", "is draining", leased=False)

    def fail_over(self, agent: str) -> int:
        """Declare it dead until it passes checks again. Gives the tasks moved."""
        return self._withdraw(agent, "dead", "is dead", available=False)

    def release(self, agent: str) -> None:
        """End a quarantine or a drain."""
        with self._db.write():
            if self._store.agent(agent).status not in ("isolated", "draining"):
                raise InputError(f"{agent!r} is neither in quarantine nor draining")
            fresh = {"error_rate": 0.0, "release_at": None, "retiring": False}
            self._change(agent, "released", "is back at work", status="active", **fresh)

    def delegate(self, agent: str) -> int:
        """Hand queued tasks to peers that have room, and say how many.

        A coordinator, or an agent short of memory or CPU, hands over all. Others keep a share.
        """
        with self._db.write():
            giver, limits = self._store.agent(agent), self._store.thresholds()
            strained = giver.memory > limits.memory or giver.cpu > limits.cpu
            keep_share = giver.role == "worker" and not strained
            peers = model.receivers(giver, self._store.agents(), limits)
            if moved := share_out(self._store, giver, peers, keep_share=keep_share):
                self._store.note("delegated", agent, f"{agent} handed over {moved} tasks")
        return moved

    def _check_pair(self, a: str, b: str) -> None:
        if self._store.agent(a).id == self._store.agent(b).id:
            raise InputError(f"two different agents are needed, not {a!r} twice")

    def _withdraw(
        self, agent: str, status: str, message: str, *, leased: bool = True, **changes: Any
    ) -> int:
        with self._db.write():
            self._change(agent, status, message, status=status, **changes)
            return self._store.release_tasks(agent, leased=leased)

    def _change(self, agent: str, kind: str, message: str, **changes: Any) -> None:
        with self._db.write():
            self._store.save_agent(self._store.agent(agent), **changes)
            self._store.note(kind, agent, f"{agent} {message}")
