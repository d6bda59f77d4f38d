"""The swarm's rows. All of its SQL is here, but for the logs'."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from hardwon.db import Row
from hardwon.errors import NotFoundError
from hardwon.parts import Context
from hardwon.swarm.log import Log
from hardwon.swarm.records import (
    Agent,
    Belief,
    Event,
    Failure,
    Link,
    Resolution,
    Snapshot,
    Task,
    Thresholds,
)
from hardwon.values import check_name, from_json, new_id

_decode_agent = msgspec.json.Decoder(Agent).decode
_TASK = (
    "SELECT id, payload, status, group_name, agent, token, lease_until, attempts, failures, "
    "result, error, submitted_at, finished_at FROM swarm_tasks"
)


class Store:
    def __init__(self, context: Context) -> None:
        self.db = context.db
        self.clock = context.clock
        self.events = Log(self.db, "swarm_events", Event)
        self.failures = Log(self.db, "swarm_failures", Failure)
        self.snapshots = Log(self.db, "swarm_snapshots", Snapshot)

    def note(self, kind: str, subject: str, message: str) -> Event:
        return self.events.put(Event(new_id(), self.clock(), kind, subject, message))

    def thresholds(self) -> Thresholds:
        stored = self.db.rows("SELECT name, value FROM swarm_settings")
        return msgspec.convert(dict(stored), Thresholds, strict=False)

    def save_thresholds(self, thresholds: Thresholds) -> None:
        self.db.execute_many(
            "INSERT INTO swarm_settings (name, value) VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            msgspec.structs.asdict(thresholds).items(),
        )

    def find_agent(self, agent: str) -> Agent | None:
        sql = "SELECT body FROM swarm_agents WHERE id = ?"
        body = self.db.value(sql, (check_name(agent, "agent"),))
        return None if body is None else _decode_agent(body)

    def agent(self, agent: str) -> Agent:
        if found := self.find_agent(agent):
            return found
        raise NotFoundError(f"no agent {agent!r} is registered")

    def agents(self) -> list[Agent]:
        return list(map(_decode_agent, self.db.column("SELECT body FROM swarm_agents ORDER BY id")))

    def agent_counts(self) -> dict[str, int]:
        return dict(self.db.rows("SELECT status, count(*) FROM swarm_agents GROUP BY status"))

    def save_agent(self, agent: Agent, **changes: Any) -> Agent:
        if changes.get("status", agent.status) != agent.status:
            changes["changed_at"] = self.clock()
        agent = msgspec.structs.replace(agent, **changes)
        self.db.execute(
            "INSERT INTO swarm_agents (id, group_name, role, status, body) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET group_name = excluded.group_name, "
            "role = excluded.role, status = excluded.status, body = excluded.body",
            (agent.id, agent.group, agent.role, agent.status, msgspec.json.encode(agent).decode()),
        )
        return agent

    def delete_agent(self, agent: str) -> None:
        self.db.execute("DELETE FROM swarm_agents WHERE id = ?", (agent,))

    def links(self, agent: str | None = None) -> list[Link]:
        only = "" if agent is None else "AND (a = ? OR b = ?)"
        rows = self.db.rows(
            "SELECT a, b, weight, automatic FROM swarm_links "
            f"WHERE weight > 0 {only} ORDER BY a, b",
            () if agent is None else (agent, agent),
        )
        return [Link(a, b, weight, bool(automatic)) for a, b, weight, automatic in rows]

    def barred_links(self) -> list[tuple[str, str]]:
        return self.db.rows("SELECT a, b FROM swarm_links WHERE barred_until > ?", (self.clock(),))

    def save_link(self, link: Link, barred_until: float | None = None) -> None:
        self.db.execute(
            "INSERT INTO swarm_links (a, b, weight, automatic, barred_until) "
            "VALUES (?, ?, ?, ?, ?) ON CONFLICT (a, b) DO UPDATE SET weight = excluded.weight, "
            "automatic = excluded.automatic, barred_until = excluded.barred_until",
            (*sorted((link.a, link.b)), link.weight, int(link.automatic), barred_until),
        )

    def delete_link(self, a: str, b: str) -> bool:
        sql = "DELETE FROM swarm_links WHERE a = ? AND b = ? AND weight > 0"
        return self.db.execute(sql, sorted((a, b))) > 0

    def add_tasks(
        self, tasks: Iterable[tuple[str, str]], group: str, agent: str, max_failures: int
    ) -> None:
        first = self.db.value("SELECT coalesce(max(seq), 0) + 1 FROM swarm_tasks")
        shared = (group, agent, max_failures, self.clock())
        self.db.execute_many(
            "INSERT INTO swarm_tasks (seq, id, payload, group_name, agent, max_failures, "
            "submitted_at, status) VALUES (?, ?, ?, ?, ?, ?, ?, 'queued')",
            ((seq, *task, *shared) for seq, task in enumerate(tasks, first)),
        )

    def task(self, task: str) -> Task | None:
        row = self.db.row(f"{_TASK} WHERE id = ?", (task,))
        return _task(row) if row else None

    def tasks(self, status: str | None, limit: int) -> list[Task]:
        where, values = ("WHERE status = ?", [status]) if status else ("", [])
        rows = self.db.rows(f"{_TASK} {where} ORDER BY seq LIMIT ?", (*values, limit))
        return list(map(_task, rows))

    def next_task(self, agent: Agent) -> str | None:
        """A lapsed lease, else the oldest task of its own queue, else of the shared one."""
        now = self.clock()
        lapsed: str | None = self.db.value(
            "SELECT id FROM swarm_tasks WHERE status = 'leased' AND lease_until <= ? "
            "AND group_name IN ('', ?) LIMIT 1",
            (now, agent.group),
        )
        if lapsed:
            return lapsed
        for queue in (agent.id, ""):
            heads = [
                head
                for group in (agent.group, "")
                for head in self.db.rows(
                    "SELECT seq, id FROM swarm_tasks WHERE status = 'queued' AND agent = ? "
                    "AND group_name = ? AND (failed_by != ? OR retry_at <= ?) ORDER BY seq LIMIT 1",
                    (queue, group, agent.id, now),
                )
            ]
            if heads:
                return str(min(heads)[1])
        return None

    def max_failures(self, task: str) -> int:
        return int(self.db.value("SELECT max_failures FROM swarm_tasks WHERE id = ?", (task,)))

    def update_task(self, task: str, **columns: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        sql = f"UPDATE swarm_tasks SET {assignments} WHERE id = ?"
        self.db.execute(sql, (*columns.values(), task))

    def queue(self, agent: str) -> list[str]:
        sql = "SELECT id FROM swarm_tasks WHERE status = 'queued' AND agent = ? ORDER BY seq"
        return self.db.column(sql, (agent,))

    def tasks_by_agent(self, status: str) -> dict[str, int]:
        sql = "SELECT agent, sum(tasks) FROM swarm_task_counts WHERE status = ? GROUP BY agent"
        return dict(self.db.rows(sql, (status,)))

    def task_counts(self) -> dict[str, int]:
        sql = "SELECT status, sum(tasks) FROM swarm_task_counts GROUP BY status"
        return dict(self.db.rows(sql))

    def unfinished_tasks(self) -> list[Row]:
        return self.db.rows(
            "SELECT status, agent, group_name FROM swarm_task_counts "
            "WHERE status IN ('queued', 'leased')"
        )

    def release_tasks(self, agent: str, *, leased: bool = True) -> int:
        """Put an agent's tasks on the shared queue, which voids their leases."""
        statuses = "'queued', 'leased'" if leased else "'queued'"
        return self.db.execute(
            "UPDATE swarm_tasks SET status = 'queued', agent = '', token = NULL, "
            f"lease_until = NULL WHERE status IN ({statuses}) AND agent = ?",
            (agent,),
        )

    def delete_finished_tasks(self) -> int:
        return self.db.execute("DELETE FROM swarm_tasks WHERE status IN ('done', 'failed')")

    def save_belief(self, subject: str, agent: str, value: str, confidence: float) -> None:
        self.db.execute(
            "INSERT INTO swarm_beliefs (subject, agent, value, confidence, at) "
            "VALUES (?, ?, ?, ?, ?) ON CONFLICT (subject, agent) DO UPDATE SET "
            "value = excluded.value, confidence = excluded.confidence, at = excluded.at",
            (subject, agent, value, confidence, self.clock()),
        )

    def beliefs(self, subject: str | None = None) -> list[Belief]:
        rows = self._by_subject("subject, agent, value, confidence, at", "swarm_beliefs", subject)
        return [Belief(row[0], row[1], from_json(row[2]), *row[3:]) for row in rows]

    def disputed_subjects(self) -> list[str]:
        return self.db.column(
            "SELECT subject FROM swarm_beliefs GROUP BY subject "
            "HAVING min(value) != max(value) ORDER BY subject"
        )

    def delete_beliefs(self, subject: str) -> None:
        self.db.execute("DELETE FROM swarm_beliefs WHERE subject = ?", (subject,))

    def save_resolution(self, subject: str, value: str, method: str) -> None:
        self.db.execute(
            "INSERT INTO swarm_resolutions (subject, value, method, at) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (subject) DO UPDATE SET value = excluded.value, "
            "method = excluded.method, at = excluded.at",
            (subject, value, method, self.clock()),
        )

    def resolutions(self, subject: str | None = None) -> list[Resolution]:
        rows = self._by_subject("subject, value, method, at", "swarm_resolutions", subject)
        return [Resolution(row[0], from_json(row[1]), *row[2:]) for row in rows]

    def _by_subject(self, columns: str, table: str, subject: str | None) -> Sequence[Row]:
        where, values = ("", []) if subject is None else ("WHERE subject = ?", [subject])
        return self.db.rows(f"SELECT {columns} FROM {table} {where} ORDER BY 1, 2", values)


def _task(row: Row) -> Task:
    task, payload, status, group, agent, token, until, attempts, failures, result, *rest = row
    return Task(
        task, from_json(payload), status, group or None, agent or None, token, until,
        attempts, failures, from_json(result), *rest,
    )  # fmt: skip
