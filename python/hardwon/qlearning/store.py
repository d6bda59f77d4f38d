"""The SQL of Q-learning."""

import struct
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple, TypeAlias

import msgspec

from hardwon.db import IN_LIST, LIST, Database, Row, sql_list
from hardwon.engine.qtable import Rule

REPLAY_SLOTS = 5000
HISTORY_BLOCK = 100
HISTORY_POINTS = 2000

_CELL = struct.Struct("<5d")


class Cell(NamedTuple):
    """What is known of one action in one state."""

    value: float = 0.0
    twin: float = 0.0
    """The second table's value under double Q-learning, and otherwise equal to `value`."""
    visits: float = 0.0
    payoff: float = 0.0
    """The share of recent rewards that were positive."""
    spread: float = 0.0
    """The mean of recent squared errors."""

    @property
    def estimate(self) -> float:
        return (self.value + self.twin) / 2


Cells: TypeAlias = dict[str, Cell]


class Packed(NamedTuple):
    """Rows of `q_states` as columns, since a tuple for each would keep the collector busy."""

    states: list[str]
    actions: list[str]
    cells: list[bytes]


class Transition(NamedTuple):
    state: str
    action: str
    reward: float
    next_state: str | None
    next_action: str | None


class Agent(msgspec.Struct):
    name: str
    algorithm: str = "q"
    alpha: float = 0.1
    gamma: float = 0.95
    first_epsilon: float = 0.3
    epsilon_decay: float = 0.995
    min_epsilon: float = 0.01
    discover: bool = True
    epsilon: float = 0.3
    updates: int = 0

    @property
    def rule(self) -> Rule:
        # Decay towards exactly 0 would end in subnormal numbers, which are slow.
        floor = max(self.min_epsilon, 1e-12)
        return Rule(self.algorithm, self.alpha, self.gamma, self.epsilon_decay, floor)


_FIELDS = Agent.__struct_fields__
_SELECT_AGENT = f"SELECT {', '.join(_FIELDS)} FROM q_agents WHERE name = ?"
_SAVE_AGENT = (
    f"INSERT INTO q_agents ({', '.join(_FIELDS)}) VALUES ({', '.join('?' * len(_FIELDS))}) "
    f"ON CONFLICT (name) DO UPDATE SET {', '.join(f'{f} = excluded.{f}' for f in _FIELDS[1:])}"
)


def unpack(actions: str, cells: bytes) -> Cells:
    return dict(zip(actions.split("\n"), map(Cell._make, _CELL.iter_unpack(cells)), strict=True))


def agent_names(db: Database) -> list[str]:
    return db.column("SELECT name FROM q_agents ORDER BY name")


def totals(db: Database) -> dict[str, int]:
    agents, updates = db.rows("SELECT count(*), coalesce(sum(updates), 0) FROM q_agents")[0]
    return {
        "agents": agents,
        "updates": updates,
        "states": db.value("SELECT count(*) FROM q_states"),
        "discoveries": db.value("SELECT count(*) FROM q_discoveries"),
    }


class Store:
    """One agent's rows."""

    def __init__(self, db: Database, name: str) -> None:
        self.db = db
        self.name = name

    def registered(self) -> Agent | None:
        row = self.db.row(_SELECT_AGENT, (self.name,))
        return Agent(*row) if row else None

    def agent(self) -> Agent:
        return self.registered() or Agent(self.name)

    def save_agent(self, agent: Agent) -> None:
        self.db.execute(_SAVE_AGENT, msgspec.structs.astuple(agent))

    def delete_agent(self) -> bool:
        return self.db.execute("DELETE FROM q_agents WHERE name = ?", (self.name,)) > 0

    def cells(self, state: str) -> Cells:
        row = self.db.row(
            "SELECT actions, cells FROM q_states WHERE agent = ? AND state = ?", (self.name, state)
        )
        return unpack(*row) if row else {}

    def packed_states(self, states: Sequence[str] | None = None) -> list[Row]:
        select = "SELECT state, actions, cells FROM"
        if states is None:
            return self.db.rows(f"{select} q_states WHERE agent = ? ORDER BY state", (self.name,))
        # For a long list, `IN` would first build an index of it.
        return self.db.rows(
            f"{select} {LIST} CROSS JOIN q_states WHERE agent = ? AND state = value",
            (sql_list(states), self.name),
        )

    def save_cells(self, state: str, cells: Cells) -> None:
        actions = sorted(cells)
        packed = b"".join([_CELL.pack(*cells[action]) for action in actions])
        self.save_packed(Packed([state], ["\n".join(actions)], [packed]))

    def save_packed(self, rows: Packed) -> None:
        self.db.execute_many(
            "INSERT INTO q_states (agent, state, actions, cells) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (agent, state) DO UPDATE "
            "SET actions = excluded.actions, cells = excluded.cells",
            zip(repeat(self.name), *rows),
        )

    def remember(self, transitions: Iterable[tuple[int, float, Transition]]) -> None:
        """Put each (update number, error, transition) in the ring that replay draws from."""
        self.db.execute_many(
            "INSERT INTO q_transitions "
            "(agent, slot, priority, state, action, reward, next_state, next_action) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (agent, slot) DO UPDATE "
            "SET (priority, state, action, reward, next_state, next_action) = (excluded.priority, "
            "excluded.state, excluded.action, excluded.reward, excluded.next_state, "
            "excluded.next_action)",
            [
                (self.name, number % REPLAY_SLOTS, abs(error), *transition)
                for number, error, transition in transitions
            ],
        )

    def priorities(self) -> list[Row]:
        return self.db.rows(
            "SELECT slot, priority FROM q_transitions WHERE agent = ? ORDER BY slot", (self.name,)
        )

    def transitions(self, slots: Iterable[int]) -> dict[int, Transition]:
        rows = self.db.rows(
            "SELECT slot, state, action, reward, next_state, next_action FROM q_transitions "
            f"WHERE agent = ? AND slot {IN_LIST}",
            (self.name, sql_list(slots)),
        )
        return {row[0]: Transition(*row[1:]) for row in rows}

    def add_history(self, first: int, count: int, sums: Sequence[float], at: float) -> None:
        """Add `count` updates from number `first` on: their reward, their error, and epsilon."""
        self.db.execute(
            "INSERT INTO q_history (agent, start, updates, reward_sum, error_sum, epsilon, at) "
            "VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (agent, start) DO UPDATE "
            "SET updates = q_history.updates + excluded.updates, "
            "reward_sum = q_history.reward_sum + excluded.reward_sum, "
            "error_sum = q_history.error_sum + excluded.error_sum, "
            "epsilon = excluded.epsilon, at = excluded.at",
            (self.name, first - first % HISTORY_BLOCK, count, *sums, at),
        )

    def trim_history(self) -> None:
        self.db.execute(
            "DELETE FROM q_history WHERE agent = ?1 AND start <= (SELECT start FROM q_history "
            "WHERE agent = ?1 ORDER BY start DESC LIMIT 1 OFFSET ?2)",
            (self.name, HISTORY_POINTS),
        )

    def history(self) -> list[Row]:
        return self.db.rows(
            "SELECT updates, reward_sum, error_sum, epsilon, at FROM q_history "
            "WHERE agent = ? ORDER BY start",
            (self.name,),
        )

    def discoveries(self, state: str | None = None) -> list[Row]:
        sql = "SELECT state, action, pattern_id FROM q_discoveries WHERE agent = ?"
        if state is None:
            return self.db.rows(f"{sql} ORDER BY state, action", (self.name,))
        return self.db.rows(f"{sql} AND state = ?", (self.name, state))

    def waiting(self) -> list[Row]:
        """The state and action of each discovery that the bank does not have yet."""
        return self.db.rows(
            "SELECT state, action FROM q_discoveries WHERE agent = ? AND pattern_id IS NULL",
            (self.name,),
        )

    def save_discovery(self, state: str, action: str, pattern_id: str | None) -> None:
        self.db.execute(
            "INSERT INTO q_discoveries (agent, state, action, pattern_id) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (agent, state, action) DO UPDATE SET pattern_id = excluded.pattern_id",
            (self.name, state, action, pattern_id),
        )

    def delete_discovery(self, state: str, action: str) -> None:
        self.db.execute(
            "DELETE FROM q_discoveries WHERE agent = ? AND state = ? AND action = ?",
            (self.name, state, action),
        )
