"""Applies a batch: loads the states that it touches, runs the engine, and saves them."""

from __future__ import annotations

from functools import cache
from itertools import compress, pairwise
from typing import TYPE_CHECKING

import numpy as np

from hardwon.engine import qtable
from hardwon.engine.qtable import UNTRIED, Steps, Table
from hardwon.errors import InputError
from hardwon.qlearning.columns import Batch
from hardwon.qlearning.store import HISTORY_BLOCK, Agent, Cell, Packed, Store, Transition

if TYPE_CHECKING:
    from hardwon.engine.qtable import Codes

KEPT_FOR_REPLAY = 256
_HISTORY_POINTS = 32
_WIDTH = len(Cell._fields)


def apply_batch(store: Store, agent: Agent, batch: Batch, now: float) -> Packed:
    """Call inside a write. Gives the changed states as they were stored."""
    count = len(batch.steps.rewards)
    if agent.algorithm == "sarsa" and not (batch.has_next_actions or batch.steps.terminal.all()):
        raise InputError("SARSA needs next_actions")
    layout = _Layout(store, batch, agent.algorithm == "sarsa")
    # Pieces end where the history's blocks do.
    width = HISTORY_BLOCK * -(-count // (HISTORY_BLOCK * _HISTORY_POINTS))
    bounds = list(pairwise([0, *range(width - agent.updates % HISTORY_BLOCK, count, width), count]))
    first_kept = max(0, count - KEPT_FOR_REPLAY)
    errors = np.empty(count - first_kept)
    sums = qtable.learn(
        agent.rule,
        agent.epsilon,
        layout.table,
        [_piece(layout.steps, start, end) for start, end in bounds],
        [errors[max(0, start - first_kept) : max(0, end - first_kept)] for start, end in bounds],
    )
    earlier = agent.updates
    agent.epsilon, agent.updates = sums[-1][2], earlier + count
    store.save_agent(agent)
    changed = layout.changed_rows(agent.algorithm == "double-q")
    store.save_packed(changed)
    for (start, end), piece_sums in zip(bounds, sums, strict=True):
        store.add_history(earlier + start, end - start, piece_sums, now)
    store.trim_history()
    numbers = range(earlier + first_kept, agent.updates)
    store.remember(zip(numbers, errors.tolist(), _transitions(batch, first_kept), strict=True))
    return changed


def _piece(steps: Steps, start: int, end: int | None) -> Steps:
    return Steps._make([*(column[start:end] for column in steps[:-1]), steps.stride])


def _transitions(batch: Batch, start: int) -> list[Transition]:
    state_key, action_key = batch.states.key, batch.actions.key
    columns = (column.tolist() for column in _piece(batch.steps, start, None)[:-1])
    return [
        Transition(
            state_key(state),
            action_key(action),
            reward,
            None if ends else state_key(after),
            action_key(next_action) if batch.has_next_actions and not ends else None,
        )
        for state, action, reward, after, next_action, ends in zip(*columns, strict=True)
    ]


def _sparse(steps: Steps, sarsa: bool) -> tuple[Steps, Codes]:
    """Number the pairs that occur, for when a slot for every possible pair would be too many."""
    pairs = steps.states * steps.stride + steps.actions
    if sarsa:
        pairs = np.concatenate([pairs, steps.next_states * steps.stride + steps.next_actions])
    distinct, codes = np.unique(pairs, return_inverse=True)
    count = len(steps.states)
    return steps._replace(actions=codes[:count], next_actions=codes[-count:], stride=0), distinct


class _Layout:
    """The engine's table for one batch: stored cells, and an untried one for each new pair.

    Cells are ordered by state code and then by action key, as they are in a stored row.
    """

    def __init__(self, store: Store, batch: Batch, sarsa: bool) -> None:
        self.steps = batch.steps
        slots, distinct = batch.states.size * batch.actions.size, None
        if slots > 4 * len(self.steps.states) + 65_536:
            self.steps, distinct = _sparse(self.steps, sarsa)
            slots = len(distinct)
        seen_states, seen_pairs = qtable.survey(self.steps, batch.states.size, slots, sarsa)
        used = np.flatnonzero(seen_pairs)
        states, actions = np.divmod(
            used if distinct is None else distinct[used], batch.steps.stride
        )
        seen_states[states] = True
        codes = np.flatnonzero(seen_states)
        keys = list(map(batch.states.key, codes.tolist()))
        # SQLite reads and writes rows fastest in the order of their keys.
        order = sorted(range(len(keys)), key=keys.__getitem__)
        self._keys, self._codes = [keys[at] for at in order], codes[order]
        rows = store.packed_states(self._keys)
        code_of = dict(zip(self._keys, self._codes.tolist(), strict=True)) if rows else {}

        action_codes = np.flatnonzero(np.bincount(actions))
        action_keys = [batch.actions.key(code) for code in action_codes.tolist()]
        stored_keys = {text: text.split("\n") for text in {row[1] for row in rows}}
        self._actions = sorted(set(action_keys).union(*stored_keys.values()))
        rank = {key: place for place, key in enumerate(self._actions)}
        rank_of_code = np.zeros(batch.actions.size, np.int64)
        rank_of_code[action_codes] = [rank[key] for key in action_keys]
        ranks = {
            text: np.array([rank[key] for key in listed], np.int64).tobytes()
            for text, listed in stored_keys.items()
        }

        wanted = states * len(rank) + rank_of_code[actions]
        stored = np.repeat(
            np.array([code_of[row[0]] * len(rank) for row in rows], np.int64),
            np.array([len(stored_keys[row[1]]) for row in rows], np.int64),
        ) + np.frombuffer(b"".join([ranks[row[1]] for row in rows]), np.int64)
        pairs, cell_of = np.unique(np.concatenate([wanted, stored]), return_inverse=True)
        self._states, self._ranks = np.divmod(pairs, len(rank))

        cells = np.zeros((len(pairs), _WIDTH))
        cells[:, :2] = UNTRIED
        packed = b"".join([row[2] for row in rows])
        cells[cell_of[len(wanted) :]] = np.frombuffer(packed, "<f8").reshape(-1, _WIDTH)
        self._cells = cells
        cell_of_pair = np.zeros(slots, np.int64)
        cell_of_pair[used] = cell_of[: len(wanted)]
        starts = np.bincount(self._states + 1, minlength=batch.states.size + 1).cumsum()
        columns = (cells[:, 0].copy(), cells[:, 1].copy(), cells[:, 2:].copy())
        self.table = Table(starts, cell_of_pair, *columns)

    def changed_rows(self, double: bool) -> Packed:
        table, cells = self.table, self._cells
        visited = table.tallies[:, 0] != cells[:, 2]
        cells[:, 0], cells[:, 2:] = table.values, table.tallies
        cells[:, 1] = table.twins if double else np.where(visited, table.values, table.twins)
        changed = np.zeros(len(table.starts), np.bool_)
        changed[self._states[visited]] = True
        kept = changed[self._states] & (table.values != UNTRIED)
        packed = (cells if kept.all() else cells[kept]).astype("<f8", copy=False).tobytes()
        ranks, owners = self._ranks[kept].tobytes(), self._states[kept]
        wanted = changed[self._codes]
        starts = np.bincount(owners + 1, minlength=len(changed)).cumsum()
        bounds = np.array([starts[self._codes[wanted]], starts[self._codes[wanted] + 1]])

        @cache
        def listed(actions: bytes) -> str:
            return "\n".join([self._actions[place] for place in memoryview(actions).cast("q")])

        return Packed(
            list(compress(self._keys, wanted.tolist())),
            [listed(ranks[start:end]) for start, end in zip(*(8 * bounds).tolist(), strict=True)],
            [packed[start:end] for start, end in zip(*(8 * _WIDTH * bounds).tolist(), strict=True)],
        )
