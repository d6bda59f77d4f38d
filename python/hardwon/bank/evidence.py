"""Each pattern's bounded record of outcomes, with the tasks that they were on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardwon.bank import tiers
from hardwon.bank.records import Pattern
from hardwon.bank.tables import OWN_TASK, Outcome, OutcomeTable, PatternTable, Task
from hardwon.db import Row
from hardwon.engine.contract import Vectors
from hardwon.outcomes import WORKS_FROM, wording_key
from hardwon.parts import Context

KEPT_TASKS = 32
"""For each pattern; as many again can come from patterns merged into it."""
KEPT_CHARS = 1200
RETENTION = 1 - 1 / tiers.RECENT_OUTCOMES
"""What an outcome's weight is multiplied by with each later outcome of the same pattern."""


class Observations(NamedTuple):
    """The outcomes of some patterns, one entry for each pattern and task."""

    owner: NDArray[np.intp]
    weight: NDArray[np.float64]
    gain: NDArray[np.float64]
    turn: NDArray[np.float64]
    similarity: NDArray[np.float64]


def imported(id: str, successes: float, failures: float, at: float) -> Outcome:
    """Bare counts stand as outcomes on the pattern's own task."""
    weight = min(successes + failures, tiers.RECENT_OUTCOMES)
    gain = weight * successes / (successes + failures)
    return Outcome(id, "", OWN_TASK, weight, gain, 0.0, at, None, None, None)


class Evidence:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._patterns = PatternTable(context.db)
        self.table = OutcomeTable(context.db)

    def task(self, text: str, vector: Vectors | None = None) -> Task:
        embeddings = self._context.embeddings
        vector = embeddings.query(text) if vector is None else vector
        # A cosine needs no scale, so none is kept.
        code = np.rint(vector * (127 / np.abs(vector).max())).astype(np.int8)
        return Task(wording_key(text), embeddings.name, code.tobytes(), text[:KEPT_CHARS])

    def record(
        self, shares: dict[str, float], task: Task, reward: float, now: float
    ) -> dict[str, float]:
        """Call inside a write. Gives the shares by the patterns that took them."""
        tallies = self._patterns.tallies(shares)
        credited: dict[str, float] = {}
        for id, tally in tallies.items():
            heir = self.lineage(id)[-1] if tally.merged_into else id
            credited[heir] = credited.get(heir, 0.0) + shares[id]
        if credited.keys() != tallies.keys():
            tallies = self._patterns.tallies(credited)
        outcomes, changes = [], []
        for id, known in self.table.own(credited).items():
            tally, share = tallies[id], credited[id]
            on = Task() if task.key == wording_key(tally.task) else task
            turn, weight, gain = known.pop(on.key, (tally.turns, 0.0, 0.0))
            kept = RETENTION ** (tally.turns + share - turn)
            record = (weight * kept + share, gain * kept + share * reward, tally.turns + share, now)
            outcomes.append(Outcome(id, "", on.key, *record, on.model, on.vector, on.text))
            if len(known) >= KEPT_TASKS:
                self._make_room(id, tally.turns, known)
            rate = tiers.recent_rate(tally.recent_rate, tally.outcomes, reward, share)
            changes.append((id, share, rate))
        self.table.put(outcomes)
        self._patterns.add_outcomes(changes, reward, now)
        return credited

    def lineage(self, id: str | None) -> list[str]:
        """A pattern, the one that it was merged into, and so on. Empty if it is gone."""
        found: list[str] = []
        while id and id not in found and (tally := self._patterns.tallies([id]).get(id)):
            found.append(id)
            id = tally.merged_into
        return found

    def observe(
        self, ids: Sequence[str], similarities: NDArray[np.float64], query: Vectors
    ) -> Observations | None:
        rows = self.table.evidence(ids, self._context.embeddings.name)
        if not rows:
            return None
        owners, weight, gain, turn, vectors, stale = zip(*rows, strict=True)
        if any(stale):  # Rows can be imported from a store that has another model.
            fresh = {task.key: task.vector for task in self._embedded_again(ids)}
            vectors = tuple(map(fresh.get, stale, vectors))
        position = {id: row for row, id in enumerate(ids)}
        owner = np.array([position[id] for id in owners])
        similarity = similarities[owner]
        if copies := [row for row, vector in enumerate(vectors) if vector]:
            codes = np.frombuffer(b"".join(filter(None, vectors)), np.int8)
            matrix = codes.reshape(len(copies), -1).astype(np.float32)
            lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix) * (query @ query))
            similarity[copies] = np.einsum("ij,j->i", matrix, query) / lengths
        return Observations(owner, np.array(weight), np.array(gain), np.array(turn), similarity)

    def inherit(self, survivor: str, merged: Sequence[tuple[Pattern, Task]]) -> None:
        """Copy the outcomes of merged patterns, given with their own tasks, to the survivor."""
        tallies = self._patterns.tallies([survivor, *(pattern.id for pattern, _ in merged)])
        heir = tallies[survivor]
        copies = [outcome for outcome in self.table.of(survivor) if outcome.origin]
        earlier = [(copy.origin, copy.task_key) for copy in copies]
        for pattern, own in merged:
            id, tally = pattern.id, tallies[pattern.id]
            outcomes = self.table.of(id)
            if all(outcome.task_key != OWN_TASK for outcome in outcomes):
                # That the pattern was stored at all is evidence about its task.
                worked = float(tiers.prior(pattern.success_score) >= WORKS_FROM)
                stored = imported(id, worked, 1 - worked, pattern.created_at)
                outcomes.append(stored._replace(turn=tally.turns))
            for outcome in outcomes:
                turn = heir.turns - (tally.turns - outcome.turn)
                copy = outcome._replace(pattern_id=survivor, origin=outcome.origin or id, turn=turn)
                copies.append(copy if copy.task_key != OWN_TASK else _on(own, copy))
        copies.sort(key=lambda copy: -copy.weight * RETENTION ** (heir.turns - copy.turn))
        self.table.drop(survivor, earlier)
        self.table.put(copies[:KEPT_TASKS])

    def disinherit(self, heirs: Sequence[str], origins: set[str]) -> None:
        for heir in heirs:
            copies = [outcome for outcome in self.table.of(heir) if outcome.origin in origins]
            self.table.drop(heir, [(copy.origin, copy.task_key) for copy in copies])

    def reembed(self) -> None:
        ids = self.table.patterns_unlike(self._context.embeddings.name)
        for start in range(0, len(ids), 256):
            self.table.set_vectors(self._embedded_again(ids[start : start + 256]))

    def _embedded_again(self, ids: Sequence[str]) -> list[Task]:
        embeddings = self._context.embeddings
        stale: dict[int, str] = dict(self.table.texts(ids, embeddings.name))
        vectors = embeddings.queries(list(stale.values()))
        return [
            self.task(text, vector)._replace(key=key)
            for (key, text), vector in zip(stale.items(), vectors, strict=True)
        ]

    def _make_room(self, id: str, turns: float, known: dict[int, Row]) -> None:
        worth = {
            key: weight * RETENTION ** (turns - turn) for key, (turn, weight, _) in known.items()
        }
        faded = sorted(worth, key=worth.__getitem__)[: len(known) - KEPT_TASKS + 1]
        self.table.drop(id, [("", key) for key in faded])


def _on(task: Task, outcome: Outcome) -> Outcome:
    return outcome._replace(task_key=task.key, model=task.model, vector=task.vector, task=task.text)
