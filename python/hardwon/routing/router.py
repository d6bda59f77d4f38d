"""Chooses among agents, and records what came of each choice."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from hardwon.errors import InputError, InputTypeError, LimitError, NotFoundError
from hardwon.outcomes import check_names, check_reward, optional
from hardwon.parts import Context, Part
from hardwon.privacy import scrub
from hardwon.routing.results import (
    AgentStats,
    Choice,
    Decision,
    DecisionRecord,
    Outcome,
    RoutingStats,
)
from hardwon.routing.store import DECISIONS, Profile, Store
from hardwon.values import check_count, check_name, check_number, check_text, new_id

if TYPE_CHECKING:
    from hardwon.routing.model import Forecast, Model

TASK_CHARS = 1000
MAX_AGENTS = 256
MAX_COST = 1e100

_UNREGISTERED = Profile([], None, False)


class Router(Part):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._db = context.db
        self._store = Store(context.db)
        self._model: Model | None = None

    def route(
        self,
        task: str,
        agents: Iterable[str] | Mapping[str, Iterable[str]] | None = None,
        *,
        requires: Iterable[str] = (),
        cost_weight: float = 0.0,
        explore: bool = True,
    ) -> Decision:
        """Choose the agent with the best chance of success, less `cost_weight` times its cost.

        `agents` are names, or a mapping from names to capabilities; by default, those registered.
        Only agents with every capability in `requires` qualify. With `explore`, an agent that
        has seen few tasks like this one gets the benefit of the doubt.
        """
        task = _gist(task)
        cost_weight = check_number(cost_weight, "cost_weight", 0, MAX_COST)
        profiles = self._qualified(agents, check_names(requires, "requires"))
        [vector] = self._embed([task])
        forecasts = self._forecast(vector, list(profiles))
        costs = _costs(forecasts, profiles)
        # Shuffling first breaks ties at random, as the sort is stable.
        if explore:
            self._context.rng.shuffle(forecasts)
        forecasts.sort(
            key=lambda f: cost_weight * costs[f.agent] - (f.optimistic if explore else f.estimate)
        )
        best, *others = (
            Choice(f.agent, f.confidence, _known_cost(f, profiles[f.agent]), f.outcomes)
            for f in forecasts
        )
        decision = Decision(**msgspec.structs.asdict(best), id=new_id(), alternatives=others)
        with self._db.write():
            self._context.embeddings.record()
            self._store.add_decision(
                id=decision.id,
                at=self._context.clock(),
                task=task,
                advised=best.agent,
                confidence=best.confidence,
                estimate=forecasts[0].estimate,
                embedder=self._context.embeddings.name,
                vector=vector,
            )
        return decision

    def report(
        self,
        decision_id: str,
        success: bool | None = None,
        cost: float | None = None,
        *,
        reward: float | None = None,
        agent: str | None = None,
    ) -> DecisionRecord:
        """Learn what came of a decision. Name `agent` if another took the task. Counts once."""
        reward, cost = check_reward(success, reward), _check_cost(cost)
        agent = optional(check_name, agent, "agent")
        with self._db.write():
            decision = self.decision(decision_id)
            if decision.agent is not None:
                return msgspec.structs.replace(decision, duplicate=True)
            agent = agent or decision.advised
            estimate, embedder, vector = self._store.settle(decision.id, agent, reward, cost)
            # An import may have brought the outcome from a copy of this store.
            if not self._store.known_outcomes([decision.id]):
                self._store.add_outcome(
                    id=decision.id,
                    at=self._context.clock(),
                    agent=agent,
                    advised=decision.advised,
                    reward=reward,
                    cost=cost,
                    estimate=estimate if agent == decision.advised else None,
                    embedder=embedder,
                    vector=vector,
                    task=decision.task,
                )
                self._store.trim_outcomes([agent])
            return self.decision(decision_id)

    def record(self, outcomes: Iterable[Outcome]) -> int:
        """Learn from past tasks, all or none. Gives how many were new, going by their ids."""
        now = self._context.clock()
        rows = {row["id"]: row for row in (_columns(outcome, now) for outcome in outcomes)}
        known = self._store.known_outcomes(list(rows))
        new = [id for id in rows if id not in known]
        if not new:
            return 0
        vectors = self._embed([rows[id]["task"] for id in new])
        with self._db.write():
            self._context.embeddings.record()
            known = self._store.known_outcomes(new)
            embedder = self._context.embeddings.name
            for id, vector in zip(new, vectors, strict=True):
                if id not in known:
                    self._store.add_outcome(**rows[id], embedder=embedder, vector=vector)
            self._store.trim_outcomes({rows[id]["agent"] for id in new})
        return len(new) - len(known)

    def register(
        self, name: str, capabilities: Iterable[str] = (), cost: float | None = None
    ) -> None:
        """Add or redefine an agent. `cost` stands in until real costs are reported."""
        profile = Profile(check_names(capabilities, "capabilities"), _check_cost(cost), True)
        self._store.save_profile(check_name(name, "name"), profile)

    def retire(self, name: str, *, forget: bool = False) -> None:
        """Stop offering an agent. Its outcomes stay for when it returns, unless `forget` is set."""
        name = check_name(name, "name")
        with self._db.write():
            profile = self._store.profiles().get(name)
            if name not in self._store.agent_names():
                raise NotFoundError(f"the router knows no agent named {name!r}")
            if forget:
                self._store.delete_agent(name)
            elif profile:
                self._store.save_profile(name, profile._replace(active=False))

    def decision(self, decision_id: str) -> DecisionRecord:
        if found := self._store.decision(check_name(decision_id, "decision_id")):
            return found
        raise NotFoundError(f"none of the last {DECISIONS:,} decisions has the id {decision_id!r}")

    def decisions(self, limit: int = 20) -> list[DecisionRecord]:
        """Newest first."""
        return self._store.decisions(check_count(limit, "limit"))

    def stats(self) -> RoutingStats:
        with self._db.read():
            profiles, results = self._store.profiles(), self._store.results_by_agent()
            following, pending = self._store.results_by_following(), self._store.pending()
            names = self._store.agent_names()
        agents = []
        for name in names:
            capabilities, declared, active = profiles.get(name, _UNREGISTERED)
            count, rate, cost = results.get(name, (0, None, None))
            cost = declared if cost is None else cost
            agents.append(AgentStats(name, capabilities, active, count, rate, cost))
        followed, overridden = (following.get(key, (0, None)) for key in (True, False))
        return RoutingStats(pending, followed[0], overridden[0], followed[1], overridden[1], agents)

    def status(self) -> dict[str, Any]:
        logged = {table: self._store.count(table) for table in ("decisions", "outcomes")}
        return {"agents": len(self._store.agent_names()), **logged}

    def _trim(self) -> None:
        self._store.trim_outcomes(self._store.results_by_agent())

    def _reembed(self) -> None:
        name = self._context.embeddings.name
        if stale := self._store.tasks_of_other_embedders(name):
            ids, tasks = zip(*stale, strict=True)
            self._store.save_vectors(name, zip(ids, self._embed(tasks), strict=True))
        self._drop_model()

    def _drop_model(self) -> None:
        self._model = None

    def _embed(self, tasks: Sequence[str]) -> list[bytes]:
        from hardwon.routing.model import pack

        return pack(self._context.embeddings.queries(tasks))

    def _forecast(self, vector: bytes, agents: list[str]) -> list[Forecast]:
        from hardwon.routing.model import Model

        embedder = self._context.embeddings.name
        with self._db.read():
            self._db.on_rollback(self._drop_model)
            model, self._model = self._model, None
            if not (model and model.embedder == embedder and model.catch_up(self._store)):
                model = Model(embedder)
                model = model if model.catch_up(self._store) else None
            if model:
                self._model = model
                return model.forecast(vector, agents)
        # Only outcomes that another embedder made can spoil a new model.
        self._reembed()
        return self._forecast(vector, agents)

    def _qualified(self, agents: Any, requires: list[str]) -> dict[str, Profile]:
        registered = self._store.profiles()
        if agents is None:
            offered = {name: profile for name, profile in registered.items() if profile.active}
        elif isinstance(agents, str):
            raise InputTypeError(f"agents must be a list of names, such as [{agents!r}]")
        else:
            offered = {
                name: registered.get(name, _UNREGISTERED) for name in check_names(agents, "agents")
            }
            if isinstance(agents, Mapping):
                for name, can in agents.items():
                    offered[name] = offered[name]._replace(
                        capabilities=check_names(can, "capabilities")
                    )
        if not offered:
            raise InputError("there is no agent to choose: name some, or register them")
        if len(offered) > MAX_AGENTS:
            raise LimitError(f"{len(offered):,} agents were offered; the limit is {MAX_AGENTS:,}")
        needed = set(requires)
        able = {name: one for name, one in offered.items() if needed <= set(one.capabilities)}
        if not able:
            raise InputError(f"none of {list(offered)} has every capability in {requires}")
        return able


def _gist(task: object) -> str:
    # Cutting well past the end first bounds the scrubbing, and splits no secret in what is kept.
    return scrub(check_text(task, "task").strip()[: 20 * TASK_CHARS])[:TASK_CHARS]


def _check_cost(cost: object) -> float | None:
    return optional(check_number, cost, "cost", 0, MAX_COST)


def _columns(outcome: object, now: float) -> dict[str, Any]:
    if not isinstance(outcome, Outcome):
        raise InputTypeError(f"each outcome must be an Outcome, not {type(outcome).__name__}")
    return {
        "id": new_id() if outcome.id is None else check_name(outcome.id, "id"),
        "at": now if outcome.at is None else check_number(outcome.at, "at"),
        "task": _gist(outcome.task),
        "agent": check_name(outcome.agent, "agent"),
        "advised": optional(check_name, outcome.advised, "advised"),
        "reward": check_number(outcome.reward, "reward", 0, 1),
        "cost": _check_cost(outcome.cost),
    }


def _known_cost(forecast: Forecast, profile: Profile) -> float | None:
    return profile.cost if forecast.cost is None else forecast.cost


def _costs(forecasts: list[Forecast], profiles: dict[str, Profile]) -> dict[str, float]:
    """An agent of unknown cost counts as free until it has been tried, and then as average."""
    known = {
        f.agent: cost for f in forecasts if (cost := _known_cost(f, profiles[f.agent])) is not None
    }
    average = sum(known.values()) / len(known) if known else 0.0
    return {f.agent: known.get(f.agent, average if f.outcomes else 0.0) for f in forecasts}
