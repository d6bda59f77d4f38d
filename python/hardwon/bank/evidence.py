"""Each pattern's bounded record of outcomes, with the tasks that they were on."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardwon.bank import tiers
from hardwon.bank.packs import FIRST_HAND, TALLY_FIELDS, Outcome, OutcomeTable, origin_key
from hardwon.bank.records import Pattern
from hardwon.bank.tables import OWN_TASK, PatternTable, Task
from hardwon.engine.contract import Vectors
from hardwon.outcomes import WORKS_FROM, wording_key
from hardwon.parts import Context

KEPT_TASKS = 32
"""For each pattern; as many again can come from patterns merged into it."""
KEPT_CHARS = 1200
RETENTION = 1 - 1 / tiers.RECENT_OUTCOMES
"""What an outcome's weight is multiplied by with each later outcome of the same pattern."""
_TALLY = np.dtype(TALLY_FIELDS)


class Observations(NamedTuple):
    """The outcomes of some patterns, one entry for each pattern and task."""

    owner: NDArray[np.intp]
    weight: NDArray[np.float64]
    gain: NDArray[np.float64]
    turn: NDArray[np.float64]
    similarity: NDArray[np.float64]


def imported(successes: float, failures: float, at: float) -> Outcome:
    """Bare counts stand as outcomes on the pattern's own task."""
    weight = min(successes + failures, tiers.RECENT_OUTCOMES)
    gain = weight * successes / (successes + failures)
    return Outcome(FIRST_HAND, Task(), weight, gain, 0.0, at)


class Evidence:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._patterns = PatternTable(context.db)
        self.table = OutcomeTable(context.db)
        self._stale: set[str] = set()

    def task(self, text: str, vector: Vectors | None = None) -> Task:
        embeddings = self._context.embeddings
        vector = embeddings.query(text) if vector is None else vector
        code = np.rint(vector * (127 / np.abs(vector).max()))
        packed = struct.pack("<f", (code @ code) ** -0.5) + code.astype(np.int8).tobytes()
        return Task(wording_key(text), embeddings.name, packed, text[:KEPT_CHARS])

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
        changes = []
        for id, share in credited.items():
            tally = tallies[id]
            on = Task() if task.key == wording_key(tally.task) else task
            self._add(id, Outcome(FIRST_HAND, on, share, share * reward, tally.turns + share, now))
            rate = tiers.recent_rate(tally.recent_rate, tally.outcomes, reward, share)
            changes.append((id, share, rate))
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
        rows = self.table.packed(ids)
        if not rows:
            return None
        owners, models, packed, vectors = map(list, zip(*rows, strict=True))
        current = (None, self._context.embeddings.name)
        for row, model in enumerate(models):
            if model not in current:  # An import or a late report can bring another model's.
                self._stale.add(owners[row])
                renewed = self._embedded_again(owners[row])
                vectors[row] = b"".join(each.task.vector or b"" for each in renewed)
        tallies = np.frombuffer(b"".join(packed), _TALLY)
        position = {id: row for row, id in enumerate(ids)}
        counts = [len(each) // _TALLY.itemsize for each in packed]
        owner = np.repeat([position[id] for id in owners], counts)
        similarity = similarities[owner]
        codes = np.frombuffer(b"".join(vectors), [("scale", "<f4"), ("code", "i1", len(query))])
        products = np.einsum("ij,j->i", codes["code"].astype(np.float32), query)
        similarity[tallies["key"] != OWN_TASK] = products * codes["scale"] / (query @ query) ** 0.5
        return Observations(owner, tallies["weight"], tallies["gain"], tallies["turn"], similarity)

    def renew(self) -> None:
        """Call inside a write: keep the vectors that `observe` had to make again."""
        while self._stale:
            id = self._stale.pop()
            self.table.replace(id, self._embedded_again(id))

    def inherit(self, survivor: str, merged: Sequence[tuple[Pattern, Task]]) -> None:
        """Copy the outcomes of merged patterns, given with their own tasks, to the survivor."""
        tallies = self._patterns.tallies([survivor, *(pattern.id for pattern, _ in merged)])
        turns, earlier = tallies[survivor].turns, self.table.of(survivor, with_texts=False)
        copies = [each for each in earlier if each.origin != FIRST_HAND]
        for pattern, own in merged:
            tally, outcomes = tallies[pattern.id], self.table.of(pattern.id)
            if all(outcome.task.key != OWN_TASK for outcome in outcomes):
                # That the pattern was stored at all is evidence about its task.
                worked = float(tiers.prior(pattern.success_score) >= WORKS_FROM)
                stored = imported(worked, 1 - worked, pattern.created_at)
                outcomes.append(stored._replace(turn=tally.turns))
            copies += [
                outcome._replace(
                    origin=outcome.origin or origin_key(pattern.id),
                    task=own if outcome.task.key == OWN_TASK else outcome.task,
                    turn=turns - (tally.turns - outcome.turn),
                )
                for outcome in outcomes
            ]
        first_hand = [each for each in earlier if each.origin == FIRST_HAND]
        self.table.replace(survivor, first_hand + _heaviest(copies, turns, KEPT_TASKS))

    def disinherit(self, heirs: Sequence[str], origins: set[str]) -> None:
        keys = set(map(origin_key, origins))
        for heir in heirs:
            outcomes = self.table.of(heir, with_texts=False)
            self.table.replace(heir, [each for each in outcomes if each.origin not in keys])

    def reembed(self) -> None:
        embeddings = self._context.embeddings
        ids = self.table.patterns_unlike(embeddings.name)
        for start in range(0, len(ids), 32):
            batch = ids[start : start + 32]
            embeddings.queries([text for _, text in self.table.texts(batch)])  # Cached for below.
            with self._context.db.write():
                self._stale.update(batch)
                self.renew()

    def _embedded_again(self, id: str) -> list[Outcome]:
        outcomes = self.table.of(id)
        texts = {each.task.key: each.task.text for each in outcomes if each.task.text}
        vectors = self._context.embeddings.queries([*texts.values()])
        tasks = {
            key: self.task(text, vector)._replace(key=key)
            for (key, text), vector in zip(texts.items(), vectors, strict=True)
        }
        return [each._replace(task=tasks.get(each.task.key, each.task)) for each in outcomes]

    def _add(self, id: str, new: Outcome) -> None:
        copies, others = [], []
        for old in self.table.of(id, with_texts=False):
            if old.origin != FIRST_HAND:
                copies.append(old)
            elif old.task.key != new.task.key:
                others.append(old)
            else:
                kept = RETENTION ** (new.turn - old.turn)
                weight, gain = new.weight + kept * old.weight, new.gain + kept * old.gain
                new = new._replace(weight=weight, gain=gain)
        self.table.replace(id, [*_heaviest(others, new.turn, KEPT_TASKS - 1), new, *copies])


def _heaviest(outcomes: list[Outcome], turns: float, count: int) -> list[Outcome]:
    if len(outcomes) <= count:
        return outcomes
    return sorted(outcomes, key=lambda each: -each.weight * RETENTION ** (turns - each.turn))[
        :count
    ]
