"""What agents believe about the swarm, and the settling of their disagreements."""

from __future__ import annotations

import builtins
import json
from collections import defaultdict
from typing import Any

from hardwon.parsing import convert
from hardwon.swarm.records import Belief, Method, Resolution
from hardwon.swarm.store import Store
from hardwon.values import check_name, check_number, from_json, to_json


class Beliefs:
    def __init__(self, store: Store) -> None:
        self._store = store

    def state(self, agent: str, subject: str, value: Any, confidence: float = 1.0) -> None:
        """Record what an agent holds true, such as ("w1", "coordinator", "w3")."""
        check_name(subject, "subject")
        text, weight = _canonical(value), check_number(confidence, "confidence", 0, 1)
        with self._store.db.write():
            self._store.save_belief(subject, self._store.agent(agent).id, text, weight)

    def get(self, subject: str, default: Any = None) -> Any:
        """The value that agents agree on, else the one last settled on."""
        with self._store.db.read():
            held = self._store.beliefs(check_name(subject, "subject"))
            if len({_canonical(belief.value) for belief in held}) == 1:
                return held[0].value
            settled = [r for r in self._store.resolutions(subject) if r.method != "escalated"]
        return settled[0].value if settled else default

    def list(self) -> builtins.list[Belief]:
        return self._store.beliefs()

    def conflicts(self) -> dict[str, builtins.list[Belief]]:
        with self._store.db.read():
            return {name: self._store.beliefs(name) for name in self._store.disputed_subjects()}

    def resolutions(self) -> builtins.list[Resolution]:
        """The latest outcome for each subject, escalations included."""
        return self._store.resolutions()

    def reconcile(self, method: Method = "vote") -> builtins.list[Resolution]:
        """Settle each conflict, or escalate it where the method gives no clear winner.

        Only live agents have a say. A vote needs over half of the weight, which is confidence
        times authority. Under "authority", coordinators outrank workers.
        """
        convert(method, Method, "method")
        if not self._store.disputed_subjects():
            return []
        with self._store.db.write():
            outcomes = []
            for subject, held in self.conflicts().items():
                winner = self._winner(held, method)
                if winner is None:
                    outcomes.append(self._escalate(subject, held))
                else:
                    outcomes.append(self._settle(subject, winner, method))
            return outcomes

    def settle(self, subject: str, value: Any) -> Resolution:
        """Decide a subject by hand, as after an escalation."""
        with self._store.db.write():
            return self._settle(check_name(subject, "subject"), _canonical(value), "manual")

    def _winner(self, held: builtins.list[Belief], method: Method) -> str | None:
        votes: dict[str, float] = defaultdict(float)
        ranks: dict[tuple[float, float], set[str]] = defaultdict(set)
        for belief in held:
            agent, value = self._store.agent(belief.agent), _canonical(belief.value)
            if agent.live:
                votes[value] += belief.confidence * agent.authority
                standing = (float(agent.role == "coordinator"), agent.authority)
                ranks[standing if method == "authority" else (belief.at, 0.0)].add(value)
        if not votes:
            return None
        if method == "vote":
            leader = max(votes, key=votes.__getitem__)
            return leader if 2 * votes[leader] > sum(votes.values()) + 1e-9 else None
        top = ranks[max(ranks)]
        return top.pop() if len(top) == 1 else None

    def _settle(self, subject: str, value: str, method: str) -> Resolution:
        # Left in place, the old majority would outvote the first agent to see a real change.
        self._store.delete_beliefs(subject)
        self._store.save_resolution(subject, value, method)
        self._store.note("settled", subject, f"{subject} was settled ({method})")
        return self._store.resolutions(subject)[0]

    def _escalate(self, subject: str, held: builtins.list[Belief]) -> Resolution:
        if not any(known.method == "escalated" for known in self._store.resolutions(subject)):
            self._store.save_resolution(subject, "null", "escalated")
            message = f"{len(held)} agents disagree about {subject}, with no clear winner"
            self._store.note("escalated", subject, message)
        return self._store.resolutions(subject)[0]


def _canonical(value: Any) -> str:
    return json.dumps(from_json(to_json(value, "value")), sort_keys=True)
