"""What is deleted leaves every byte of the store's files, and the files stop growing."""

import os
from contextlib import nullcontext

import numpy as np
import pytest

import hardwon
from hardwon.db import schema
from hardwon.feedback import Case
from hardwon.planning import Action
from hardwon.swarm.log import Log
from tests.durability.rig import (
    Hashed,
    contents,
    elsewhere,
    names,
    needs_fork,
    random_vectors,
    sql,
)

MARKER = "zq7xkvmarker"
TEXT = f"the word is {MARKER}"


def traces(folder):
    everything = b"".join(contents(folder).values())
    # The keyword index drops the first letters that a word shares with the one before it.
    needles = {"text": MARKER[2:].encode(), "vector": Hashed()([TEXT]).tobytes()}
    return {name for name, needle in needles.items() if needle in everything}


def _record(mem, ttl=None):
    mem.collection("notes").put("secret", TEXT, metadata={"copy": MARKER}, ttl=ttl)


def _key(mem):
    mem.kv.set("secret", TEXT)
    mem.query("anything")


CASES = {
    "delete": (_record, lambda mem: mem.collection("notes").delete("secret")),
    "filter": (_record, lambda mem: mem.collection("notes").delete(where={"copy": MARKER})),
    "replace": (_record, lambda mem: mem.collection("notes").put("secret", "nothing")),
    "drop": (_record, lambda mem: mem.collection("notes").drop()),
    "key": (_key, lambda mem: mem.kv.delete("secret")),
    "pattern": (lambda mem: mem.bank.add(TEXT, MARKER, id="p"), lambda mem: mem.bank.delete("p")),
    "experience": (
        lambda mem: mem.experiences.record(TEXT, MARKER, [MARKER], success=True, id="e"),
        lambda mem: mem.experiences.delete("e"),
    ),
}


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "kept open by another"])
@pytest.mark.parametrize("case", CASES)
def test_deleted_text_and_vectors_leave_the_files(engine, path, case, shared):
    store, delete = CASES[case]
    with hardwon.open(path) if shared else nullcontext():
        with hardwon.open(path, Hashed()) as mem:
            mem.collection("notes").put(names(50), names(50, "ordinary text "))
            store(mem)
        assert traces(path.parent) >= ({"text"} if case == "key" else {"text", "vector"})
        with hardwon.open(path, Hashed()) as mem:
            delete(mem)
        assert not traces(path.parent)


def test_compact_erases_what_has_expired_while_the_handle_stays_open(engine, path, clock):
    with hardwon.open(path, Hashed(), clock=clock) as mem:
        _record(mem, ttl=10)
        mem.kv.set("secret", TEXT, ttl=10)
        clock.advance(11)
        assert traces(path.parent)
        mem.compact()
        assert not traces(path.parent)


@needs_fork
@pytest.mark.parametrize("deleter", ["native", "python"])
def test_a_deleted_vector_leaves_the_snapshots_of_both_engines(path, deleter):
    if hardwon.engine() != "native":
        pytest.skip("only the native engine saves an index this small")
    with hardwon.open(path) as mem:
        mem.collection("points").put(names(1500), vectors=random_vectors(1500))
    saved = sql(path, "SELECT digest, data FROM index_chunks")

    def delete():
        os.environ["HARDWON_ENGINE"] = deleter
        with hardwon.open(path) as mem:
            mem.collection("points").delete("700")

    elsewhere(delete)
    [(erasure,)] = sql(path, "SELECT last_erasure FROM collections")
    assert sql(path, "SELECT * FROM index_snapshots WHERE change < ?", (erasure,)) == []
    left = {digest for (digest,) in sql(path, "SELECT digest FROM index_chunks")}
    assert {digest for digest, _ in saved} - left


def test_replacing_rows_fifty_times_levels_off(engine, path):
    def replace(mem, turn):
        mem.collection("notes").put(
            names(1000), names(1000, "text "), random_vectors(1000, 32, turn)
        )

    with hardwon.open(path.with_name("fresh.db")) as fresh:
        replace(fresh, 0)
        fresh_size = fresh.compact().bytes_after
    with hardwon.open(path) as mem:
        sizes = []
        for turn in range(50):
            replace(mem, turn)
            sizes.append(mem.status()["bytes"]["database"])
        assert sizes[-1] <= 1.1 * sizes[9]
        assert mem.compact().bytes_after <= 1.1 * fresh_size
        assert np.array_equal(
            mem.collection("notes").vectors(names(1000)), random_vectors(1000, 32, 49)
        )


RETENTION = [
    "hardwon.bank.evidence.KEPT_TASKS",
    "hardwon.bank.tables.KEPT_RECALLS",
    "hardwon.collections.tables.LOGGED_KEYS",
    "hardwon.dreams.tables.KEPT_CYCLES",
    "hardwon.embedding.cache.STORED_ENTRIES",
    "hardwon.experiences.tables.KEPT_APPLICATIONS",
    "hardwon.feedback.store.REPORTS",
    "hardwon.healing.healing._CYCLES_KEPT",
    "hardwon.planning.tables.KEPT_PLANS",
    "hardwon.planning.tables.KEPT_RUNS",
    "hardwon.qlearning.store.REPLAY_SLOTS",
    "hardwon.recovery.recovery._RUNS_KEPT",
    "hardwon.routing.store.DECISIONS",
    "hardwon.routing.store.OUTCOMES_PER_AGENT",
]


def test_over_months_logs_stop_growing_and_users_rows_stay(engine, path, clock, monkeypatch):
    for limit in RETENTION:
        monkeypatch.setattr(limit, 12)
    monkeypatch.setattr(Log.__init__, "__defaults__", (12,))
    counts = {}
    with hardwon.open(path, Hashed(), clock=clock, seed=0) as mem:
        mem.kv.set("kept", 1)
        mem.collection("notes").put("kept", "an old note")
        mem.bank.add("an old task", "a strategy that is never used", id="kept")
        mem.experiences.record("an old task", "a strategy", success=True, id="kept")
        mem.bank.add("the weekly task", "a strategy in use", id="used")
        mem.swarm.register("worker"), mem.swarm.register("peer")
        for week in range(1, 41):
            clock.advance(7 * 86_400)
            task = f"the task of week {week}"
            mem.bank.recall(task)
            mem.bank.credit(["used"], task, success=True)
            mem.experiences.applied("kept", True, task=task)
            mem.feedback.record_coverage(0.8, 0.7)
            mem.planner.execute({"done": True}, [Action("do", sets={"done": True}, run=id)])
            mem.recovery.run(["git", "--version"], cwd=path.parent, echo=lambda *_: None)
            mem.feedback.routing(mem.router.route(task, ["coder"]).id, success=True)
            mem.feedback.record_tests([Case("test_a", "passed")])
            mem.qlearner("agent", discover=False).update("state", "action", 0.5)
            mem.swarm.report_failure("worker", "peer")
            mem.collection("notes").put("latest", task)
            mem.dreams.run()
            mem.swarm.snapshot()
            mem.healing.cycle()
            db = mem._context.db
            counts[week] = {t: db.value(f"SELECT count(*) FROM {t}") for t in schema.declared()}
        assert counts[40] == counts[20] != counts[5]
        mem.compact()
        assert mem.kv.get("kept") and "kept" in mem.collection("notes")
        assert mem.bank.get("kept").retired_at is None and mem.experiences.get("kept")
