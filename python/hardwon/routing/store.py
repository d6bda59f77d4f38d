"""The SQL of routing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hardwon.db import IN_LIST, Database, Row, sql_list
from hardwon.routing.results import DecisionRecord
from hardwon.values import from_json, to_json

OUTCOMES_PER_AGENT = 2000
DECISIONS = 10_000


class Profile(NamedTuple):
    capabilities: list[str]
    cost: float | None
    active: bool


class Lesson(NamedTuple):
    """A stored outcome, as the model reads it."""

    at: float
    position: int
    id: str
    agent: str
    reward: float
    cost: float | None
    estimate: float | None
    embedder: str
    vector: bytes


_SELECT_DECISION = (
    "SELECT id, at, task, advised, confidence, agent, reward, cost FROM routing_decisions"
)


def _decision(row: Row) -> DecisionRecord:
    return DecisionRecord(*row, None if row[5] is None else row[5] == row[3])  # type: ignore[call-arg]


class Store:
    def __init__(self, db: Database) -> None:
        self._db = db

    def profiles(self) -> dict[str, Profile]:
        rows = self._db.rows(
            "SELECT name, capabilities, cost, active FROM routing_agents ORDER BY name"
        )
        return {name: Profile(from_json(can), cost, bool(on)) for name, can, cost, on in rows}

    def agent_names(self) -> list[str]:
        """Those that are registered, have outcomes or were advised, in order."""
        return self._db.column(
            "SELECT name FROM routing_agents UNION SELECT DISTINCT agent FROM routing_outcomes "
            "UNION SELECT DISTINCT advised FROM routing_decisions WHERE agent IS NULL ORDER BY 1"
        )

    def save_profile(self, name: str, profile: Profile) -> None:
        self._db.execute(
            "INSERT INTO routing_agents (name, capabilities, cost, active) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (name) DO UPDATE SET capabilities = excluded.capabilities, "
            "cost = excluded.cost, active = excluded.active",
            (name, to_json(profile.capabilities, "capabilities"), profile.cost, profile.active),
        )

    def delete_agent(self, name: str) -> None:
        self._db.execute("DELETE FROM routing_agents WHERE name = ?", (name,))
        self._db.execute("DELETE FROM routing_outcomes WHERE agent = ?", (name,))
        self._db.execute(
            "DELETE FROM routing_decisions WHERE coalesce(agent, advised) = ?", (name,)
        )

    def add_decision(self, **columns: object) -> None:
        position = self._insert("routing_decisions", columns)
        self._db.execute(
            "DELETE FROM routing_decisions WHERE position <= ?", (position - DECISIONS,)
        )

    def decision(self, id: str) -> DecisionRecord | None:
        row = self._db.row(f"{_SELECT_DECISION} WHERE id = ?", (id,))
        return _decision(row) if row else None

    def decisions(self, limit: int) -> list[DecisionRecord]:
        rows = self._db.rows(
            f"{_SELECT_DECISION} ORDER BY at DESC, position DESC LIMIT ?", (limit,)
        )
        return [_decision(row) for row in rows]

    def settle(self, id: str, agent: str, reward: float, cost: float | None) -> Row:
        """Close a decision, and give the estimate, embedder and vector that it was made with."""
        sql = "SELECT estimate, embedder, vector FROM routing_decisions WHERE id = ?"
        basis = self._db.rows(sql, (id,))[0]
        self._db.execute(
            "UPDATE routing_decisions SET agent = ?, reward = ?, cost = ?, embedder = NULL, "
            "vector = NULL WHERE id = ?",
            (agent, reward, cost, id),
        )
        return basis

    def add_outcome(self, **columns: object) -> None:
        self._insert("routing_outcomes", columns)

    def trim_outcomes(self, agents: Iterable[str]) -> None:
        self._db.execute_many(
            "DELETE FROM routing_outcomes WHERE agent = ?1 AND (at, position) <= ("
            "SELECT at, position FROM routing_outcomes WHERE agent = ?1 "
            "ORDER BY at DESC, position DESC LIMIT 1 OFFSET ?2)",
            [(agent, OUTCOMES_PER_AGENT) for agent in agents],
        )

    def known_outcomes(self, ids: Sequence[str]) -> set[str]:
        sql = f"SELECT id FROM routing_outcomes WHERE id {IN_LIST}"
        return set(self._db.column(sql, (sql_list(ids),)))

    def lessons(self, from_position: int) -> list[Lesson]:
        rows = self._db.rows(
            f"SELECT {', '.join(Lesson._fields)} FROM routing_outcomes WHERE position >= ? "
            "ORDER BY position, id",
            (from_position,),
        )
        return list(map(Lesson._make, rows))

    def count(self, table: str) -> int:
        return int(self._db.value(f"SELECT count(*) FROM routing_{table}"))

    def pending(self) -> int:
        return int(self._db.value("SELECT count(*) FROM routing_decisions WHERE agent IS NULL"))

    def tasks_of_other_embedders(self, embedder: str) -> list[Row]:
        return self._db.rows(
            "SELECT id, task FROM routing_outcomes WHERE embedder <> ?", (embedder,)
        )

    def save_vectors(self, embedder: str, vectors: Iterable[tuple[str, bytes]]) -> None:
        self._db.execute_many(
            "UPDATE routing_outcomes SET embedder = ?, vector = ? WHERE id = ?",
            [(embedder, vector, id) for id, vector in vectors],
        )

    def results_by_agent(self) -> dict[str, Row]:
        """Each agent's number of outcomes, mean reward and mean cost."""
        rows = self._db.rows(
            "SELECT agent, count(*), avg(reward), avg(cost) FROM routing_outcomes GROUP BY agent"
        )
        return {row[0]: row[1:] for row in rows}

    def results_by_following(self) -> dict[bool, Row]:
        rows = self._db.rows(
            "SELECT agent = advised, count(*), avg(reward) FROM routing_outcomes "
            "WHERE advised IS NOT NULL GROUP BY 1"
        )
        return {bool(row[0]): row[1:] for row in rows}

    def _insert(self, table: str, columns: dict[str, object]) -> int:
        position = int(self._db.value(f"SELECT coalesce(max(position), 0) + 1 FROM {table}"))
        self._db.execute(
            f"INSERT INTO {table} (position, {', '.join(columns)}) "
            f"VALUES (?{', ?' * len(columns)})",
            (position, *columns.values()),
        )
        return position
