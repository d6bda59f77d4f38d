"""All the learners of a store."""

from collections.abc import Callable
from typing import Any

import msgspec

from hardwon.errors import InputError, InputTypeError
from hardwon.parts import Context, Finding, Part
from hardwon.qlearning.discovery import Discoverer, PatternBank
from hardwon.qlearning.learner import QLearner
from hardwon.qlearning.store import Store, agent_names, totals
from hardwon.values import check_name, check_number

ALGORITHMS = ("q", "sarsa", "expected-sarsa", "double-q")


class QLearners(Part):
    def __init__(self, context: Context, bank: Callable[[], PatternBank]) -> None:
        self._context = context
        self._bank = bank

    def __call__(
        self,
        agent: str,
        alpha: float | None = None,
        gamma: float | None = None,
        *,
        algorithm: str | None = None,
        epsilon: float | None = None,
        epsilon_decay: float | None = None,
        min_epsilon: float | None = None,
        discover: bool | None = None,
    ) -> QLearner:
        """The agent's learner. Settings that are given are stored; the rest stay as they were.

        A new agent has `alpha` 0.1, `gamma` 0.95, `algorithm` "q" and `discover` on. Its `epsilon`
        of 0.3 is multiplied by `epsilon_decay`, 0.995, at each update, down to `min_epsilon`, 0.01.
        """
        store = Store(self._context.db, check_name(agent, "agent"))
        fractions = {
            "alpha": alpha,
            "gamma": gamma,
            "epsilon": epsilon,
            "epsilon_decay": epsilon_decay,
            "min_epsilon": min_epsilon,
        }
        given: dict[str, Any] = {
            name: check_number(value, name, 0, 1)
            for name, value in fractions.items()
            if value is not None
        }
        if alpha == 0:
            raise InputError("alpha must be more than 0, or nothing would be learned")
        if algorithm is not None:
            if algorithm not in ALGORITHMS:
                raise InputError(f"algorithm must be one of {ALGORITHMS}, not {algorithm!r}")
            given["algorithm"] = algorithm
        if discover is not None:
            if not isinstance(discover, bool):
                raise InputTypeError(f"discover must be True or False, not {discover!r}")
            given["discover"] = discover
        if given:
            _configure(store, given)
        return QLearner(self._context, store, Discoverer(store, self._bank))

    def agents(self) -> list[str]:
        return agent_names(self._context.db)

    def delete(self, agent: str) -> bool:
        """Forget the agent's settings, values and history. Patterns in the bank stay."""
        return Store(self._context.db, check_name(agent, "agent")).delete_agent()

    def status(self) -> dict[str, Any]:
        return totals(self._context.db)

    def _audit(self, fix: bool) -> list[Finding]:
        findings = []
        for agent in self.agents():
            store = Store(self._context.db, agent)
            if waiting := len(store.waiting()):
                if fix:
                    Discoverer(store, self._bank).publish()
                message = f"{waiting} discoveries of {agent!r} have not reached the bank"
                findings.append(Finding("qlearner", "problem", message, fixed=fix))
        return findings


def _configure(store: Store, given: dict[str, Any]) -> None:
    if "epsilon" in given:
        given["first_epsilon"] = given.pop("epsilon")
    known = store.registered()
    if known and msgspec.structs.replace(known, **given) == known:
        return
    with store.db.write():
        before = store.agent()
        agent = msgspec.structs.replace(before, **given)
        # A program that passes the same epsilon at every start goes on from where it had decayed.
        if agent.first_epsilon != before.first_epsilon:
            agent.epsilon = agent.first_epsilon
        store.save_agent(agent)
