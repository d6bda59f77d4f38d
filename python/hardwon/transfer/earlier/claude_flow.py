"""`.swarm/memory.db` and `memory-store.json`, as claude-flow and agentic-flow write them."""

import json
from typing import Any

from hardwon.db.foreign import Foreign
from hardwon.transfer.earlier.intake import (
    Fields,
    Intake,
    Key,
    json_or_text,
    moment,
    present,
    steps,
)

_READ = {"patterns", "task_trajectories", "memory_entries"}
_REASONS = {
    "pattern_embeddings": "the texts were embedded again, since these may be hashes",
    "pattern_links": "dreams find the links between patterns anew",
}
# A lesson from a failure is a pitfall here, however sure of it the other tool was.
_PITFALL_SCORE = 0.2


def is_memory_store(document: Any) -> bool:
    if not (isinstance(document, dict) and all(isinstance(v, list) for v in document.values())):
        return False
    entries = [entry for entries in document.values() for entry in entries]
    return not entries or any(isinstance(e, dict) and {"key", "value"} <= e.keys() for e in entries)


def read_memory_store(document: dict[str, list[Any]], intake: Intake) -> None:
    rows = [(namespace, entry) for namespace, entries in document.items() for entry in entries]
    # Of two entries for a key the first is kept, and the tool appends the newer.
    intake.keys(reversed(rows), lambda row: Key(row[0], row[1]["key"], row[1]["value"], None))


def recognises(db: Foreign) -> bool:
    return "pattern_data" in db.columns("patterns") or "namespace" in db.columns("memory_entries")


def read(db: Foreign, intake: Intake) -> None:
    intake.patterns(db.rows("patterns"), _pattern)
    intake.experiences("experiences", db.rows("task_trajectories"), _trajectory)
    intake.keys(db.rows("memory_entries"), _key)
    intake.pass_over_the_rest(db, _READ, _REASONS)


def _pattern(row: Fields) -> Fields:
    data = json.loads(row["pattern_data"])
    task, strategy = data.get("title") or data["content"], data["content"]
    if "original_key" in data:
        # A stored fact: its title is only a key, so its meaning lies in the value.
        words = task.replace("_", " ")
        task = strategy if words.casefold() in strategy.casefold() else f"{words}: {strategy}"
    source = data.get("source")
    failed = isinstance(source, dict) and source.get("outcome") == "Failure"
    details = ("description", "source", "agent", "task_type", "original_key", "namespace")
    return {
        "id": str(row["id"]),
        "task": task,
        "strategy": strategy,
        "category": data.get("domain") or None,
        # Confidence is not a success rate: a low one must not turn advice into a pitfall.
        "success_score": _PITFALL_SCORE if failed else min(max(row.get("confidence", 0.5), 0.5), 1),
        "context": present(data, *details) | present(row, "confidence"),
        "tags": data.get("tags") or (),
        "usage_count": row.get("usage_count", 0),
        "created_at": moment(row.get("created_at")),
    }


def _trajectory(row: Fields) -> Fields:
    trajectory = json_or_text(row.get("trajectory_json"))
    started = moment(row.get("started_at") or row.get("created_at"))
    ended = moment(row.get("ended_at"))
    return {
        # Task ids such as "task-1" recur from one project to the next.
        "id": f"{row['task_id']}@{started}",
        "task": row["query"],
        "steps": steps(trajectory.get("steps") if isinstance(trajectory, dict) else trajectory),
        "success": {"Success": True, "Failure": False}.get(row.get("judge_label", "")),
        "agent": row.get("agent_id") or None,
        "duration": max(ended - started, 0) if started and ended else None,
        "metadata": present(row, "judge_conf", "judge_reasons"),
        "created_at": started,
    }


def _key(row: Fields) -> Key:
    # Later versions call the value `content`.
    value = row["content"] if "content" in row else row["value"]
    expires_at = moment(row.get("expires_at") or None)
    return Key(row.get("namespace", "default"), row["key"], json_or_text(value), expires_at)
