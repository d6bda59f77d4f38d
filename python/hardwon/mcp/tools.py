"""The tools. Docstrings and descriptions here are what a model reads."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, WithJsonSchema

from hardwon.bank import Match
from hardwon.errors import InputError, NotFoundError
from hardwon.mcp import results
from hardwon.memory import Memory

Task = Annotated[str, Field(description="The task, in a sentence or two.")]
Count = Annotated[int, Field(ge=1, le=100, description="The most results to give.")]
Category = Annotated[str | None, Field(description="A kind of task, such as 'deployment'.")]
Namespace = Annotated[str, Field(description="Keeps one set of keys apart from others.")]
Fraction = Annotated[float, Field(ge=0, le=1)]
# Any JSON value. Unless it is declared as text, the SDK parses a string that looks like JSON.
Json = Annotated[
    str,
    SkipValidation,
    WithJsonSchema({"type": ["string", "number", "boolean", "object", "array", "null"]}),
]

_MOST_STATES = 200_000


class Action(BaseModel):
    """A condition is a value, or an object of `min`, `max`, `above`, `below` and `not`."""

    model_config = ConfigDict(extra="forbid")

    name: str
    requires: dict[str, Any] = Field({}, description="Conditions on the state, by key.")
    sets: dict[str, Any] = Field({}, description="Values that it gives to keys.")
    adds: dict[str, float] = Field({}, description="Amounts that it adds to numbers.")
    cost: float = 1.0


class Tools:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def remember(
        self,
        task: Task,
        strategy: Annotated[str, Field(description="What was done, as advice for next time.")],
        success: Annotated[bool, Field(description="False stores a pitfall to avoid.")] = True,
        category: Category = None,
    ) -> results.Remembered:
        """Store a lesson from a finished task, so that `recall` offers it on similar ones.

        For a plain fact or setting, use `set_key`.
        """
        pattern = self._memory.bank.add(task, strategy, category, float(success))
        return results.Remembered.model_validate(pattern)

    def recall(
        self,
        task: Task,
        k: Count = 3,
        category: Category = None,
        min_similarity: Annotated[Fraction, Field(description="1 is the same task.")] = 0.2,
    ) -> results.Recalled:
        """Before a task, get the strategies that worked on similar ones, and the pitfalls.

        Afterwards call `feedback` with the recall_id: that is how the ranking improves.
        """
        recall = self._memory.bank.recall(task, k, category, min_similarity=min_similarity)
        return results.Recalled(
            recall_id=recall.id, advice=_advice(recall.matches), pitfalls=_advice(recall.pitfalls)
        )

    def feedback(
        self,
        success: Annotated[bool, Field(description="Whether the task succeeded.")],
        recall_id: Annotated[str | None, Field(description="From `recall`.")] = None,
        used: Annotated[
            list[str] | None, Field(description="The ids of the advice that you followed.")
        ] = None,
        decision_id: Annotated[str | None, Field(description="From `route`.")] = None,
        cost: Annotated[float | None, Field(description="What the routed agent cost.")] = None,
        plan_id: Annotated[str | None, Field(description="From `plan`.")] = None,
        failed_step: Annotated[
            int | None, Field(description="The step of the plan that failed, from 1.")
        ] = None,
    ) -> results.Reported:
        """Report how a task went, with one or more of the ids that you were given for it."""
        if recall_id is decision_id is plan_id is None:
            raise InputError("give at least one of recall_id, decision_id and plan_id")
        for detail, id, hint in (
            (used, recall_id, "`used` needs recall_id"),
            (cost, decision_id, "`cost` needs decision_id"),
            (failed_step, plan_id, "`failed_step` needs plan_id"),
        ):
            if detail is not None and id is None:
                raise InputError(hint)
        memory, counted = self._memory, {}
        with memory.transaction():
            if recall_id is not None:
                counted[recall_id] = memory.bank.feedback(recall_id, success, used=used).counted
            if decision_id is not None:
                record = memory.feedback.routing(decision_id, success, cost)
                counted[decision_id] = not record.duplicate
            if plan_id is not None:
                report = memory.planner.feedback(plan_id, success, failed_step=failed_step)
                counted[plan_id] = report.counted
        return results.Reported(
            counted=[id for id in counted if counted[id]],
            already_reported=[id for id in counted if not counted[id]],
        )

    def query(
        self,
        text: Annotated[str, Field(description="A question or some keywords.")],
        k: Count = 10,
        sources: Annotated[
            list[str] | None,
            Field(description="Any of kv, pattern, experience, collection and collection:NAME."),
        ] = None,
        min_score: Annotated[Fraction, Field(description="1 is an exact match.")] = 0.0,
    ) -> results.Hits:
        """Search everything in memory, by meaning and keyword: keys, lessons, runs, documents."""
        hits = self._memory.query(text, k, sources=sources)
        return results.Hits.model_validate(
            {"hits": [hit for hit in hits if round(hit.score, 5) >= min_score]}
        )

    def keys(
        self,
        key: Annotated[str | None, Field(description="Read just this key.")] = None,
        prefix: Annotated[str, Field(description="List the keys that start with this.")] = "",
        namespace: Namespace = "default",
        limit: Count = 50,
        after: Annotated[str | None, Field(description="`next_after` of the last page.")] = None,
    ) -> results.Entries:
        """Read one key, or list keys with their values. A missing key gives no entry."""
        kv = self._memory.kv
        if key is None:
            page = kv.list(prefix, namespace, limit=limit + 1, after=after)
        elif prefix or after:
            raise InputError("give `key` to read one, or `prefix` and `after` to list, not both")
        else:
            page = [entry] if (entry := kv.entry(key, namespace)) else []
        next_after = page[limit - 1].key if len(page) > limit else None
        return results.Entries.model_validate({"entries": page[:limit], "next_after": next_after})

    def set_key(
        self,
        key: Annotated[str, Field(description="Such as 'deploy/region'.")],
        value: Annotated[Json, Field(description="Text or any other JSON value.")],
        namespace: Namespace = "default",
        ttl: Annotated[float | None, Field(description="Seconds until it expires.")] = None,
    ) -> results.Stored:
        """Store a fact or a setting under a key, replacing any value that the key has."""
        with self._memory.transaction():
            replaced = self._memory.kv.entry(key, namespace) is not None
            self._memory.kv.set(key, value, namespace, ttl)
        return results.Stored(replaced=replaced)

    def forget(
        self,
        source: Annotated[
            str, Field(description="As in `query`: kv, pattern, experience or collection:NAME.")
        ],
        id: Annotated[str, Field(description="The id, or for kv the key.")],
        namespace: Annotated[
            str | None, Field(description="Required for kv. A `query` hit has it in its metadata.")
        ] = None,
    ) -> results.Forgotten:
        """Erase one thing from memory, for good."""
        memory, (kind, _, name) = self._memory, source.partition(":")
        if source == "kv":
            # `query` spans namespaces, so a default could erase another key of the same name.
            if namespace is None:
                raise InputError("give the key's `namespace`; `set_key` uses 'default' unless told")
            deleted = int(memory.kv.delete(id, namespace))
        elif source == "pattern":
            deleted = memory.bank.delete(id)
        elif source == "experience":
            deleted = memory.experiences.delete(id)
        elif kind == "collection" and name:
            deleted = memory.collection(name).delete(id)
        else:
            raise InputError(
                f"source must be kv, pattern, experience or collection:NAME, not {source!r}"
            )
        if not deleted:
            raise NotFoundError(f"{source} has no {id!r}; `query` and `keys` show what is there")
        return results.Forgotten(deleted=deleted)

    def route(
        self,
        task: Task,
        agents: Annotated[
            list[str] | None, Field(description="Who could do it. Default: all registered agents.")
        ] = None,
        requires: Annotated[
            list[str] | None, Field(description="Capabilities that the agent must have.")
        ] = None,
        cost_weight: Annotated[
            float, Field(description="The chance of success that one unit of cost is worth.")
        ] = 0.0,
    ) -> results.Routed:
        """Choose the agent or model for a task from past outcomes. Then call `feedback`."""
        decision = self._memory.router.route(
            task, agents, requires=requires or (), cost_weight=cost_weight
        )
        return results.Routed.model_validate(
            {name: getattr(decision, name) for name in decision.__struct_fields__}
            | {"decision_id": decision.id}
        )

    def status(self) -> dict[str, Any]:
        """What the store holds: counts for each part, its collections, and its embedding model."""
        return self._memory.status()

    def search_code(
        self,
        text: Annotated[str, Field(description="What the code does, or words in it.")],
        k: Count = 10,
        tests: Annotated[bool, Field(description="Search the tests instead.")] = False,
    ) -> results.Definitions:
        """Find functions and classes in the project that was indexed with `hardwon code index`."""
        found = self._memory.code.search(text, k, tests=tests)
        return results.Definitions.model_validate({"definitions": found})

    def impacted_tests(
        self,
        definitions: Annotated[
            list[str],
            Field(min_length=1, description="Names of functions or classes, or `search_code` ids."),
        ],
    ) -> results.Impact:
        """The tests that a change to these definitions can break, however indirectly."""
        code = self._memory.code
        # Looked up in the graph first, so that no argument is ever taken for a path.
        ids = [found.id for name in definitions for found in code.show(name)]
        return results.Impact.model_validate(code.impact(ids))

    def plan(
        self,
        goal: Annotated[dict[str, Any], Field(description='Conditions, as {"deployed": true}.')],
        actions: Annotated[list[Action], Field(description="What can be done.")],
        state: Annotated[
            dict[str, Any] | None, Field(description="What holds now. Absent is false, or 0.")
        ] = None,
    ) -> results.Plan:
        """Order actions into the cheapest plan for a goal, avoiding those that often fail.

        Nothing is run. Carry out the steps yourself, then call `feedback`.
        """
        described = [action.model_dump() for action in actions]
        plan = self._memory.planner.plan(goal, described, state, max_states=_MOST_STATES)
        return results.Plan(plan_id=plan.id, steps=plan.steps, cost=plan.cost)

    def insights(
        self,
        kind: Literal["duplicate", "contradiction", "lesson", "association", "failing", "gap"]
        | None = None,
        limit: Count = 10,
    ) -> results.Insights:
        """What `hardwon dream` has noticed across stored lessons and runs, strongest first."""
        found = self._memory.dreams.insights(kind, limit=limit)
        return results.Insights.model_validate({"insights": found})


def _advice(matches: list[Match]) -> list[results.Advice]:
    return [
        results.Advice(
            id=match.pattern.id,
            strategy=match.pattern.strategy,
            task=match.pattern.task,
            similarity=round(match.similarity, 3),
            expected_success=round(match.expected_success, 3),
        )
        for match in matches
    ]
