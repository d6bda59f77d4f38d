"""`.agentic-qe/memory.db`."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hardwon.db.foreign import Foreign
from hardwon.routing import Outcome
from hardwon.transfer.earlier import results
from hardwon.transfer.earlier.intake import (
    Fields,
    Intake,
    Key,
    Unwanted,
    json_object,
    json_or_text,
    moment,
    present,
    steps,
)
from hardwon.transfer.tally import collection_label

T = TypeVar("T")

_READ = {
    *("kv_store", "vectors", "embeddings", "qe_patterns", "captured_experiences"),
    *("experience_applications", "qe_trajectories", "rl_q_values", "routing_outcomes"),
    *("test_outcomes", "coverage_sessions"),
}
_REASONS = {
    "qe_pattern_embeddings": "the texts were embedded again, since these may be hashes",
    "qe_pattern_usage": "they came in as each pattern's successes and failures",
    "trajectory_steps": "they came in with their trajectories",
    "sona_patterns": "they repeat the captured experiences",
    "dream_": "`hardwon dream` finds insights anew",
    "concept_": "`hardwon dream` finds insights anew",
    "goap_": "they name that tool's own agents; a plan here takes its actions from you",
    "hypergraph_": "`hardwon code index` builds the graph from the source",
}
_ALGORITHMS = {"q-learning": "q", "sarsa": "sarsa"}


class _Record(NamedTuple):
    collection: str
    id: str
    text: str | None
    vector: Any
    metadata: Fields


def recognises(db: Foreign) -> bool:
    return not {"qe_patterns", "rl_q_values", "captured_experiences"}.isdisjoint(db.tables) or (
        {"key", "namespace", "value", "expires_at"} <= set(db.columns("kv_store"))
    )


def read(db: Foreign, intake: Intake) -> None:
    intake.keys(db.rows("kv_store"), _key)
    intake.patterns(db.rows("qe_patterns"), _pattern)
    _read_records(db, intake)
    _read_experiences(db, intake)
    _read_q_values(db, intake)
    outcomes = intake.converted("routing outcomes", db.rows("routing_outcomes"), _routing_outcome)
    intake.store("routing outcomes", outcomes, intake.parts["router"].record)
    results.read(db, intake)
    intake.pass_over_the_rest(db, _READ, _REASONS)


def _key(row: Fields) -> Key:
    expires_at = moment(row.get("expires_at") or None)
    return Key(row.get("namespace", "default"), row["key"], json_or_text(row["value"]), expires_at)


def _pattern(row: Fields) -> Fields:
    name, description = row["name"], row.get("description")
    context, uses = json_object(row, "context_json"), row.get("usage_count", 0)
    successes = row.get("successful_uses", round(row.get("success_rate", 0) * uses))
    uses = max(uses, successes)
    return {
        "id": str(row["id"]),
        "task": f"{name}: {description}" if description else name,
        "strategy": json_object(row, "template_json").get("content") or description or name,
        "category": row.get("qe_domain") or row.get("domain") or None,
        # Its confidence stayed high through failures, so only the outcomes are trusted.
        "success_score": successes / uses if uses else None,
        "tags": context.pop("tags", None) or (),
        "context": context | present(row, "pattern_type", "confidence", "tier"),
        "tokens": row.get("tokens_used"),
        "usage_count": uses,
        "successes": successes,
        "failures": uses - successes,
        "created_at": moment(row.get("created_at")),
    }


def _read_records(db: Foreign, intake: Intake) -> None:
    def add(name: str, batch: list[_Record]) -> int:
        collection = intake.context.collections.open(name)
        if collection.embedded not in (None, batch[0].vector is None):
            raise Unwanted("the store has a collection of that name, with vectors of another kind")
        stored = collection.get([record.id for record in batch])
        if new := [record for record, there in zip(batch, stored, strict=True) if not there]:
            _, ids, texts, vectors, metadata = zip(*new, strict=True)
            collection.put(ids, texts, None if vectors[0] is None else vectors, metadata)
        return len(new)

    found = [
        *intake.converted("vectors", db.rows("vectors"), _vector),
        *intake.converted("embeddings", db.rows("embeddings"), _embedding),
    ]
    for name, records in _grouped(found, lambda record: record.collection).items():
        intake.store(collection_label(name), records, partial(add, name))


def _vector(row: Fields) -> _Record:
    """One with a text is embedded again. The others keep their numbers, in a collection by size."""
    metadata, namespace = json_object(row, "metadata"), row.get("namespace", "default")
    for field in ("text", "content"):
        if isinstance(metadata.get(field), str):
            return _Record(namespace, str(row["id"]), metadata.pop(field), None, metadata)
    vector = np.frombuffer(row["embedding"], "<f4")
    return _Record(f"{namespace}-{len(vector)}d", str(row["id"]), None, vector, metadata)


def _embedding(row: Fields) -> _Record:
    name = f"embeddings-{row.get('namespace', 'default')}"
    return _Record(name, str(row["key"]), row["text"], None, json_object(row, "metadata"))


def _read_experiences(db: Foreign, intake: Intake) -> None:
    replayed: set[Any] = set()
    survivors: dict[Any, Any] = {}
    for row in db.rows("captured_experiences"):
        survivors[row.get("id")] = row.get("consolidated_into") or row.get("id")
        if row.get("source") == "experience-replay":
            replayed.add((row.get("task"), row.get("domain"), bool(row.get("success"))))
    in_order = sorted(db.rows("trajectory_steps"), key=lambda step: step.get("step_order", 0))
    steps_of = _grouped(in_order, lambda step: step.get("trajectory_id"))

    def trajectory(row: Fields) -> Fields:
        if (row["task"], row.get("domain"), bool(row.get("success"))) in replayed:
            raise Unwanted("it came in as the experience that was made of it")
        given = json_or_text(row.get("steps_json")) or steps_of.get(row["id"])
        return _experience(row, json_object(row, "metadata_json").get("metrics") or {}, given)

    def application(row: Fields) -> Fields:
        return {
            "experience_id": survivors.get(row["experience_id"], row["experience_id"]),
            "success": bool(row["success"]),
            "task": row.get("task") or None,
            "tokens_saved": round(row.get("tokens_saved", 0)),
            "id": str(row["id"]),
            "at": moment(row.get("applied_at")),
        }

    def apply(applications: list[Fields]) -> int:
        with intake.context.db.write():
            return sum(intake.parts["experiences"].applied(**each) for each in applications)

    intake.experiences("experiences", db.rows("captured_experiences"), _captured)
    intake.experiences("trajectories", db.rows("qe_trajectories"), trajectory)
    applications = intake.converted("applications", db.rows("experience_applications"), application)
    intake.store("applications", applications, apply)


def _captured(row: Fields) -> Fields:
    if row.get("consolidated_into"):
        raise Unwanted("that tool had merged it into another")
    given = json_or_text(row.get("steps_json"))
    if row.get("source") != "experience-replay":
        return _experience(row, {}, given)
    # These rows use `agent` for the strategy, and `routing_json` for the metrics.
    experience = _experience(row, json_object(row, "routing_json"), given)
    return experience | {"strategy": row.get("agent"), "agent": None}


def _experience(row: Fields, metrics: Fields, given_steps: Any) -> Fields:
    milliseconds = row.get("duration_ms") or metrics.get("totalDurationMs")
    details = present(row, "quality", "source", "model_tier", "feedback")
    details |= {name: json_or_text(row[name]) for name in ("tags", "result_json") if name in row}
    return {
        "id": str(row["id"]),
        "task": row["task"],
        "steps": steps(given_steps),
        "success": bool(row["success"]) if "success" in row else None,
        "agent": row.get("agent") or None,
        "category": row.get("domain") or None,
        "error": row.get("error"),
        "duration": milliseconds and milliseconds / 1000,
        "tokens": metrics.get("totalTokensUsed"),
        "metadata": details,
        "created_at": moment(row.get("started_at")),
    }


def _read_q_values(db: Foreign, intake: Intake) -> None:
    def entry(row: Fields) -> tuple[Any, ...]:
        values = (row["state_key"], row["action_key"], row["q_value"], row.get("visits", 0))
        return row["agent_id"], row.get("algorithm", "q-learning"), values

    def add(agent: str, algorithm: str, entries: list[tuple[Any, ...]]) -> int:
        learners = intake.parts["qlearner"]
        known = agent in learners.agents()
        learner = learners(agent, algorithm=None if known else _ALGORITHMS.get(algorithm))
        return int(learner.set_values([values for *_, values in entries], overwrite=False))

    entries = intake.converted("Q-values", db.rows("rl_q_values"), entry)
    for agent, own in _grouped(entries, lambda each: each[0]).items():
        tables = _grouped(own, lambda each: each[1])
        for algorithm, table in tables.items():
            # An agent has one table here, so each further algorithm's gets a name of its own.
            alone = len(tables) == 1 or algorithm == "q-learning"
            name = agent if alone else f"{agent}/{algorithm}"
            intake.store("Q-values", table, partial(add, name, algorithm))


def _routing_outcome(row: Fields) -> Outcome:
    if row.get("quality_score") == -1:
        raise Unwanted("its result was still pending")
    at = moment(row.get("created_at"))
    return Outcome(
        json.loads(row["task_json"])["description"],
        row["used_agent"],
        float(bool(row["success"])),
        advised=json_object(row, "decision_json").get("recommended"),
        id=f"{row['id']}@{at}",
        at=at,
    )


def _grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
