"""One agent's learner."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from hardwon.errors import InputError, InputTypeError, LimitError, NotFoundError
from hardwon.parts import Context
from hardwon.qlearning import reports, steps
from hardwon.qlearning.discovery import Discoverer
from hardwon.qlearning.keys import key_of
from hardwon.qlearning.results import Discovery, Entry, HistoryPoint, Option, Recommendation, Stats
from hardwon.qlearning.steps import MAX_REWARD
from hardwon.qlearning.store import HISTORY_BLOCK, Cell, Cells, Store, Transition, unpack
from hardwon.values import check_count, check_number, from_json

MAX_REPLAYS = 1_000_000

Action = TypeVar("Action")


class QLearner:
    """States and actions are strings, numbers or JSON values. Every call goes to the file."""

    def __init__(self, context: Context, store: Store, discoverer: Discoverer) -> None:
        self._context = context
        self._db = context.db
        self._store = store
        self._discoverer = discoverer

    def __repr__(self) -> str:
        return f"<hardwon.QLearner {self.agent!r}>"

    @property
    def agent(self) -> str:
        return self._store.name

    @property
    def epsilon(self) -> float:
        """The present chance that `choose` picks at random."""
        return self._store.agent().epsilon

    def update(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any = None,
        next_action: Any = None,
    ) -> float:
        """Learn from one step, and give the new value. With no `next_state` the episode ended."""
        step = Transition(
            key_of(state, "state"),
            key_of(action, "action"),
            check_number(reward, "reward", -MAX_REWARD, MAX_REWARD),
            None if next_state is None else key_of(next_state, "next_state"),
            None if next_action is None else key_of(next_action, "next_action"),
        )
        store = self._store
        with self._db.write():
            agent, states = store.agent(), steps.Workspace(store)
            if agent.algorithm == "sarsa" and step.next_state and not step.next_action:
                raise InputError("SARSA needs next_action when there is a next_state")
            number = agent.updates
            error = steps.apply(agent, states, step)
            store.save_agent(agent)
            store.save_cells(step.state, states[step.state])
            store.remember([(number, error, step)])
            sums = (step.reward, abs(error), agent.epsilon)
            store.add_history(number, 1, sums, self._context.clock())
            if number % HISTORY_BLOCK == 0:
                store.trim_history()
            if agent.discover and self._discoverer.watches(step.state):
                self._discoverer.review(step.state, states[step.state])
        return states[step.state][step.action].estimate

    def update_many(
        self,
        states: Any,
        actions: Any,
        rewards: Any,
        next_states: Any = None,
        next_actions: Any = None,
        *,
        terminal: Any = None,
    ) -> int:
        """The same as `update` on each row in turn, in one transaction. Gives the count.

        Columns are lists or arrays; arrays of small integers are the fastest. An episode ends
        where `terminal` is true or the next state is None.
        """
        from hardwon.qlearning.batches import apply_batch
        from hardwon.qlearning.columns import read_batch

        batch = read_batch(states, actions, rewards, next_states, next_actions, terminal)
        if batch is None:
            return 0
        with self._db.write():
            agent = self._store.agent()
            changed = apply_batch(self._store, agent, batch, self._context.clock())
            if agent.discover and self._discoverer.watches(" ".join(changed.states)):
                for state, keys, cells in zip(*changed, strict=True):
                    if self._discoverer.watches(state):
                        self._discoverer.review(state, unpack(keys, cells))
        return len(batch.steps.rewards)

    def replay(self, count: int = 32) -> int:
        """Learn again from recent steps, mostly the surprising ones. Gives how many were drawn."""
        if check_count(count, "count", 1) > MAX_REPLAYS:
            raise LimitError(f"count is {count:,}; the limit is {MAX_REPLAYS:,}")
        with self._db.write():
            return steps.replay(self._store, count, self._context.rng)

    def value(self, state: Any, action: Any) -> float:
        """The expected discounted reward, which is 0 for an action not yet tried."""
        return self._cell(state, action).estimate

    def visits(self, state: Any, action: Any) -> int:
        return int(self._cell(state, action).visits)

    def choose(self, state: Any, actions: Iterable[Action], *, explore: bool = True) -> Action:
        """The best of `actions`, or with chance `epsilon` any of them.

        Ties are broken at random. Without `explore`, the first of the best is always given.
        """
        options, rng = self._options(state, actions), self._context.rng
        if explore and rng.random() < self.epsilon:
            return rng.choice(options)[0]
        best = max(cell.estimate for _, cell in options)
        tied = [action for action, cell in options if cell.estimate == best]
        return rng.choice(tied) if explore else tied[0]

    def recommend(self, state: Any, actions: Iterable[Any] | None = None) -> Recommendation:
        """The best of `actions`, or of those tried in this state, and the rest in order."""
        if actions is not None:
            options = self._options(state, actions)
        elif cells := self._store.cells(key_of(state, "state")):
            options = [(from_json(key), cell) for key, cell in cells.items()]
        else:
            raise NotFoundError(f"{self.agent!r} has tried no action in the state {state!r}")
        options.sort(key=lambda option: -option[1].estimate)
        sure = reports.confidences([cell for _, cell in options], self._store.agent().alpha)
        best, *others = (
            Option(action, cell.estimate, confidence, int(cell.visits))
            for (action, cell), confidence in zip(options, sure, strict=True)
        )
        return Recommendation(best.action, best.value, best.confidence, best.visits, others)

    def entries(self, state: Any = None) -> list[Entry]:
        """Every stored value, or those of one state."""
        rows = self._store.packed_states(None if state is None else [key_of(state, "state")])
        return [
            Entry(from_json(key), from_json(action), cell.estimate, int(cell.visits))
            for key, actions, cells in rows
            for action, cell in unpack(actions, cells).items()
        ]

    def set_values(
        self, entries: Iterable[Entry | tuple[Any, Any, float, int]], *, overwrite: bool = True
    ) -> int:
        """Store each (state, action, value, visits) as given. Gives how many were stored."""
        given: dict[str, Cells] = defaultdict(dict)
        for entry in entries:
            match entry:
                case Entry(state, action, value, visits) | (state, action, value, visits):
                    value = check_number(value, "value", -MAX_REWARD, MAX_REWARD)
                    # With no record of its errors, a value is taken to be as unsure as it is large.
                    cell = Cell(value, value, check_count(visits, "visits"), spread=value * value)
                    given[key_of(state, "state")][key_of(action, "action")] = cell
                case _:
                    raise InputTypeError(f"{entry!r} is not (state, action, value, visits)")
        count = 0
        with self._db.write():
            self._store.save_agent(self._store.agent())
            for key, cells in given.items():
                stored = self._store.cells(key)
                count += len(cells) if overwrite else len(cells.keys() - stored.keys())
                self._store.save_cells(key, stored | cells if overwrite else cells | stored)
        return count

    def history(self) -> list[HistoryPoint]:
        """Oldest first: a point for every 100 updates, and up to 33 for a batch."""
        with self._db.read():
            rows, updates = self._store.history(), self._store.agent().updates
        points = []
        for count, reward, error, epsilon, at in reversed(rows):
            points.append(HistoryPoint(updates, reward / count, error / count, epsilon, at))
            updates -= count
        return points[::-1]

    def stats(self) -> Stats:
        with self._db.read():
            return reports.stats(self._store)

    def discover(self) -> list[Discovery]:
        """Store in the bank each state and action that keeps paying off, and list them.

        Updates do this unasked for states that hold words. This call takes in the others too.
        """
        self._discoverer.review_all()
        return self.discoveries()

    def discoveries(self) -> list[Discovery]:
        rows = self._store.discoveries()
        return [Discovery(from_json(state), from_json(action), id) for state, action, id in rows]

    def _cell(self, state: Any, action: Any) -> Cell:
        return self._store.cells(key_of(state, "state")).get(key_of(action, "action"), Cell())

    def _options(self, state: Any, actions: Iterable[Action]) -> list[tuple[Action, Cell]]:
        if isinstance(actions, str | bytes | Mapping) or not isinstance(actions, Iterable):
            raise InputTypeError(f"actions must be a list, not {type(actions).__name__}")
        by_key = {key_of(action, "each action"): action for action in actions}
        if not by_key:
            raise InputError("actions must not be empty")
        keys = sorted(by_key) if isinstance(actions, set | frozenset) else by_key  # For the seed.
        cells, untried = self._store.cells(key_of(state, "state")), Cell()
        return [(by_key[key], cells.get(key, untried)) for key in keys]
