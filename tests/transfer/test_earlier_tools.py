import json
import shutil
from contextlib import closing

import apsw
import numpy as np
import pytest

import hardwon
from hardwon import errors
from tests.conftest import WordEmbedder
from tests.durability.rig import contents, problems, sql

NOON = "2026-03-01 12:00:00"
NOON_SECONDS = 1_772_366_400


def create(connection, **tables):
    """Each table has just the columns that its rows name, as these tools add theirs lazily."""
    for table, rows in tables.items():
        columns = list(dict.fromkeys(column for row in rows for column in row))
        connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        for row in rows:
            values = [row.get(column) for column in columns]
            values = [json.dumps(v) if isinstance(v, dict | list) else v for v in values]
            connection.execute(
                f"INSERT INTO {table} VALUES ({','.join('?' * len(values))})", values
            )


@pytest.fixture
def source(tmp_path):
    """Makes a database whose rows are still in its log, as a running or killed tool leaves it."""

    def make(**tables):
        live, folder = tmp_path / "live.db", tmp_path / "theirs"
        folder.mkdir()
        with closing(apsw.Connection(str(live))) as connection:
            connection.pragma("journal_mode", "wal")
            create(connection, **tables)
            for suffix in ("", "-wal"):
                shutil.copy(f"{live}{suffix}", folder / f"memory.db{suffix}")
        return folder / "memory.db"

    return make


def import_twice(mem, file):
    before = contents(file.parent)
    done, status = mem.import_file(file), mem.status()["parts"]
    assert not mem.import_file(file).added and mem.status()["parts"] == status
    assert contents(file.parent) == before and not problems(mem)
    return done, {(each.kind, each.reason): each.count for each in done.passed_over}


@pytest.mark.parametrize("indent", [None, 2])
def test_memory_store_json(mem, tmp_path, indent):
    entries = {
        "default": [{"key": "editor", "value": "vim ☕"}, {"key": "mine", "value": "theirs"}],
        "api": [{"key": "ttl", "value": "3600"}, {"value": "keyless"}, {"key": "", "value": 1}],
    }
    (tmp_path / "memory").mkdir()
    file = tmp_path / "memory" / "memory-store.json"
    file.write_text(json.dumps(entries, indent=indent))
    mem.kv.set("mine", "kept")
    done, passed_over = import_twice(mem, file)
    assert done.added == {"keys": 2} and len(passed_over) == 3
    assert passed_over["keys", "it has no 'key'"] == 1
    assert [mem.kv.get("editor"), mem.kv.get("mine"), mem.kv.get("ttl", "api")] == [
        "vim ☕",
        "kept",
        "3600",
    ]


def test_swarm_memory_db(mem, source, clock):
    fact = {
        "title": "db_choice",
        "content": "Use Postgres",
        "domain": "data",
        "original_key": "db_choice",
    }
    lesson = {"title": "Deploy on Friday", "content": "It broke", "source": {"outcome": "Failure"}}
    file = source(
        patterns=[
            {
                "id": "fact",
                "pattern_data": fact,
                "confidence": 0.3,
                "usage_count": 4,
                "created_at": NOON,
            },
            {"id": "lesson", "pattern_data": lesson, "confidence": 0.9},
            {"id": "torn", "pattern_data": '{"title": '},
        ],
        pattern_embeddings=[{"id": "fact", "vector": bytes(16)}],
        task_trajectories=[
            {
                "task_id": "t",
                "query": "cache the build",
                "judge_label": "Success",
                "started_at": NOON,
                "trajectory_json": {"steps": [{"action": "edit"}]},
            },
        ],
        memory_entries=[
            {"key": "soon", "value": '{"n": 1}', "namespace": "swarm", "expires_at": clock() + 60},
            {"key": "gone", "value": "text", "namespace": "swarm", "expires_at": clock() - 60},
        ],
    )
    done, passed_over = import_twice(mem, file)
    assert done.added == {"patterns": 2, "experiences": 1, "keys": 1}
    assert {kind for kind, _ in passed_over} == {"patterns", "keys", "pattern_embeddings"}
    pattern = mem.bank.recall("db choice Postgres").matches[0].pattern
    assert (pattern.id, pattern.category, pattern.created_at) == ("fact", "data", NOON_SECONDS)
    assert mem.bank.recall("deploy on Friday").pitfalls[0].pattern.id == "lesson"
    assert mem.experiences.guidance("cache the build").steps
    entry = mem.kv.entry("soon", "swarm")
    assert (entry.value, entry.expires_at) == ({"n": 1}, clock() + 60)


def test_agentic_qe_memory_db(mem, source, clock):
    q = {"agent_id": "tester", "state_key": "small", "action_key": "unit", "visits": 3}
    route = {"task_json": {"description": "write tests"}, "used_agent": "coder", "success": 1}
    file = source(
        kv_store=[
            {"key": "k", "namespace": "n", "value": "[1]", "expires_at": clock() * 1000 + 5000}
        ],
        qe_patterns=[
            {
                "id": "p",
                "name": "Freeze time",
                "description": "for flaky dates",
                "usage_count": 5,
                "successful_uses": 4,
                "template_json": {"content": "use a fake clock"},
                "context_json": {"tags": ["time"]},
                "qe_domain": "tests",
                "confidence": 0.1,
            },
        ],
        vectors=[
            {
                "id": "v",
                "namespace": "notes",
                "embedding": bytes(8),
                "metadata": {"text": "pin seeds"},
            },
            {"id": "raw", "namespace": "notes", "embedding": np.float32([3, 4]).tobytes()},
            {"id": "zero", "namespace": "notes", "embedding": bytes(8)},
            {"id": "torn", "namespace": "notes", "embedding": bytes(3)},
        ],
        captured_experiences=[
            {
                "id": "e",
                "task": "sort the results",
                "agent": "compare as sets",
                "success": 1,
                "source": "experience-replay",
                "routing_json": {"totalTokensUsed": 300},
                "steps_json": ["look"],
                "started_at": "2026-03-01T12:00:00.000Z",
            },
            {"id": "merged", "task": "sort the results", "success": 1, "consolidated_into": "e"},
        ],
        experience_applications=[
            {"id": "a", "experience_id": "merged", "success": 1, "tokens_saved": 50},
            {"id": "b", "experience_id": "absent", "success": 1},
        ],
        qe_trajectories=[
            {"id": "t1", "task": "sort the results", "success": 1},
            {"id": "t2", "task": "mock the network", "success": 0},
        ],
        trajectory_steps=[{"trajectory_id": "t2", "action": "patch", "outcome": "failure"}],
        rl_q_values=[
            q | {"algorithm": "q-learning", "q_value": 0.75},
            q | {"algorithm": "sarsa", "q_value": -0.5},
        ],
        routing_outcomes=[route | {"id": "r"}, route | {"id": "pending", "quality_score": -1}],
        test_outcomes=[
            {"id": "o1", "test_name": "adds", "passed": 1, "created_at": NOON},
            {"id": "o2", "test_name": "divides", "passed": 0, "created_at": NOON},
        ],
        coverage_sessions=[{"id": "c", "before_lines": 50, "after_lines": 60, "technique": "gaps"}],
        never_heard_of=[{"x": 1}],
    )
    done, passed_over = import_twice(mem, file)
    assert done.added == {
        "keys": 1,
        "patterns": 1,
        "collection notes": 1,
        "collection notes-2d": 1,
        "experiences": 1,
        "trajectories": 1,
        "applications": 1,
        "Q-values": 2,
        "routing outcomes": 1,
        "test outcomes": 2,
        "coverage sessions": 1,
    }
    assert sum(passed_over.values()) == 8
    assert mem.kv.entry("k", "n").expires_at == clock() + 5
    pattern = mem.bank.recall("flaky dates").matches[0].pattern
    assert (pattern.strategy, pattern.successes, pattern.failures) == ("use a fake clock", 4, 1)
    assert mem.collection("notes").search("seeds", mode="vector")[0].score > 0.5
    assert mem.collection("notes-2d").vectors("raw").tolist() == [[3, 4]]
    experience = mem.experiences.get("e")
    assert (experience.strategy, experience.agent, experience.tokens) == (
        "compare as sets",
        None,
        300,
    )
    assert (experience.created_at, experience.applications) == (NOON_SECONDS, 1)
    assert not mem.experiences.get("t2").steps[0].ok
    assert mem.qlearner("tester").value("small", "unit") == 0.75
    assert mem.qlearner("tester/sarsa").value("small", "unit") == -0.5
    [run] = mem.feedback.runs()
    assert (run.passed, run.failed, run.at) == (1, 1, NOON_SECONDS)


def test_a_failure_late_in_an_import_leaves_nothing(mem, source, monkeypatch):
    def fail(*_):
        raise errors.StorageError("the disk is full")

    file = source(
        kv_store=[{"key": "k", "value": "1"}],
        qe_patterns=[{"id": "p", "name": "Freeze time"}],
        routing_outcomes=[
            {"id": "r", "task_json": {"description": "test"}, "used_agent": "coder", "success": 1}
        ],
    )
    empty = mem.status()["parts"]
    with monkeypatch.context() as patch, pytest.raises(errors.StorageError, match="full"):
        patch.setattr(mem.router, "record", fail)
        mem.import_file(file)
    assert mem.status()["parts"] == empty and not mem.bank.recall("Freeze time").matches
    assert mem.import_file(file).added == {"keys": 1, "patterns": 1, "routing outcomes": 1}


def test_an_interrupted_import_of_keys_leaves_none(mem, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    file = tmp_path / "memory-store.json"
    file.write_text(json.dumps({"default": [{"key": "k", "value": 1}]}))
    with pytest.raises(KeyboardInterrupt):
        mem.import_file(file, progress=interrupt)
    assert not mem.kv.list()


def test_others_can_write_while_the_model_runs(engine, path, source, monkeypatch):
    class Writing(WordEmbedder):
        def __call__(self, texts):
            other.kv.set("embedded", other.kv.get("embedded", default=0) + len(texts))
            return super().__call__(texts)

    monkeypatch.setattr("hardwon.embedding.cache.MEMORY_ENTRIES", 2)
    file = source(
        qe_patterns=[{"id": n, "name": f"pattern {n}"} for n in range(10)],
        captured_experiences=[{"id": n, "task": f"task {n}", "success": 1} for n in range(10)],
    )
    with hardwon.open(path, timeout=0) as other, hardwon.open(path, Writing()) as mem:
        assert mem.import_file(file).added == {"patterns": 10, "experiences": 10}
        assert other.kv.get("embedded") == 20


def test_other_and_damaged_databases_are_refused(mem, tmp_path):
    file = tmp_path / "other.db"
    sql(file, "CREATE TABLE patterns (colour)")
    with pytest.raises(errors.FormatError, match="cannot read"):
        mem.import_file(file)
    file.write_bytes(file.read_bytes()[:4200])
    with pytest.raises(errors.FormatError, match=r"malformed|damaged"):
        mem.import_file(file)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("memory-store.json", {"keys": 15}),
        ("swarm-memory.db", {"patterns": 40, "experiences": 1}),
        ("agentic-qe-memory.db", {"keys": 26, "patterns": 62, "Q-values": 30, "experiences": 28}),
    ],
)
def test_files_that_the_tools_themselves_wrote(mem, evaluation_data, name, expected):
    done, _ = import_twice(mem, evaluation_data / "earlier-stores" / name)
    assert {kind: done.added[kind] for kind in expected} == expected
