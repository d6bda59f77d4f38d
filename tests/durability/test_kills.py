"""kill -9 at random moments. What the store must hold follows from the number of its last step."""

import os
import random
import time
from collections import Counter

import numpy as np
import psutil
import pytest

import hardwon
from tests.durability.rig import (
    Child,
    Hashed,
    die,
    engines,
    names,
    needs_fork,
    problems,
    random_vectors,
    sql,
)

pytestmark = needs_fork

SLOTS, BATCH, LOADED = 10, 6, 1100
MODELS = {model.name: model for model in (Hashed("a", 16), Hashed("b", 16), Hashed("c", 24))}
ACTIVITIES = ("write", "load", "snapshot", "compact", "reembed")


def opened(path):
    with hardwon.open(path) as mem:
        recorded = mem.status()["embedder"]
    return hardwon.open(path, MODELS[recorded or "a"])


def slot_records(step):
    ids = names(BATCH, f"slot {step % SLOTS} ")
    return {id: None if step % 7 == 0 else f"{id} at step {step}" for id in ids}


def write(mem, say):
    step, notes = mem.kv.get("step", default=0) + 1, mem.collection("notes")
    records = slot_records(step)
    with mem.transaction():
        if step % 7 == 0:
            notes.delete(records)
        else:
            notes.put(records, records.values())
        mem.kv.set("step", step)
    say(f"step {step}")


def load(mem, say):
    notes = mem.collection("notes")
    number = (notes.get("bulk 0").metadata["load"] if "bulk 0" in notes else 0) + 1
    ids = names(LOADED, "bulk ")
    with notes.load() as loading:
        for some in (ids[:500], ids[500:]):
            texts = [f"{id} v{number}" for id in some]
            loading.put(some, texts, metadata=[{"load": number}] * len(some))
    say(f"load {number}")


def snapshot(mem, say):
    mem.collection("notes")._keeper.save()


def compact(mem, say):
    mem.compact()


def reembed(mem, say):
    status = mem.status()
    following = {"a": "b", "b": "c", "c": "a"}[status["embedder"]]
    mem.reembed(MODELS[status["reembedding_to"] or following])


def work(path, engine, activity, pipe):
    def say(line):
        os.write(pipe, f"{line}\n".encode())

    os.environ["HARDWON_ENGINE"] = engine
    mem = opened(path)
    while True:
        write(mem, say)
        say("begin")
        globals()[activity](mem, say)
        say("end")


def verify(path, acknowledged):
    with opened(path) as mem:
        model, notes = MODELS[mem.status()["embedder"]], mem.collection("notes")
        step, number = mem.kv.get("step"), notes.get("bulk 0").metadata["load"]
        # The one call that was under way may have committed.
        assert step - acknowledged["step"] in (0, 1) and number - acknowledged["load"] in (0, 1)
        expected = {id: f"{id} v{number}" for id in names(LOADED, "bulk ")}
        for earlier in range(max(1, step - SLOTS + 1), step + 1):
            expected |= slot_records(earlier)
        expected = {id: text for id, text in expected.items() if text}
        assert {record.id: record.text for record in notes.list()} == expected
        ids, vectors = list(expected), model(list(expected.values()))
        assert np.array_equal(notes.vectors(ids), vectors)
        for id, hits in zip(ids[-30:], notes.search_many(vectors[-30:], 1), strict=True):
            assert hits[0].id == id
        assert not problems(mem)
        acknowledged.update(step=step, load=number)


def let_it_work(child, seconds, rng):
    """Goes by the child's CPU time, so that a busy machine still reaches the end of each job."""
    process = psutil.Process(child.pid)
    until = sum(process.cpu_times()[:2]) + seconds
    while sum(process.cpu_times()[:2]) < until - 0.01 and process.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.003)
    time.sleep(rng.uniform(0, 0.01))


def run_kills(path, count, seed, monkeypatch):
    rng, available, took, interrupted = random.Random(seed), engines(), {}, Counter()
    with opened(path) as mem:
        for activity in ACTIVITIES:
            started = time.process_time()
            globals()[activity](mem, lambda line: None)
            took[activity] = time.process_time() - started
    acknowledged = {"step": 1, "load": 1}
    for kill in range(count):
        activity = ACTIVITIES[kill % len(ACTIVITIES)]
        reading, writing = os.pipe()
        child = Child(work, path, rng.choice(available), activity, writing)
        os.close(writing)
        # With a bystander, the survivors carry on from shared memory; without, from the log.
        with hardwon.open(path if rng.random() < 0.5 else ":memory:"), open(reading) as pipe:
            lines = [pipe.readline()]
            let_it_work(child, rng.uniform(0, 1.5 * took[activity]), rng)
            child.kill()
            lines = [line.split() for line in lines + pipe.readlines()]
            acknowledged |= {line[0]: int(line[1]) for line in lines if len(line) == 2}
            markers = [line[0] for line in lines if len(line) == 1]
            interrupted[activity if markers[-1:] == ["begin"] else "write"] += 1
            with monkeypatch.context() as patch:
                patch.setenv("HARDWON_ENGINE", rng.choice(available))
                verify(path, acknowledged)
    print(f"{count} kills, by the work that they cut short: {dict(interrupted)}; {acknowledged}")


def test_kills_lose_nothing(path, monkeypatch):
    run_kills(path, 15, 0, monkeypatch)


@pytest.mark.stress
@pytest.mark.parametrize("seed", range(1, 21))
def test_a_thousand_kills_lose_nothing(path, monkeypatch, seed):
    run_kills(path, 50, seed, monkeypatch)


def _stage_and(path, then):
    with hardwon.open(path) as mem, mem.collection("points").load() as loading:
        loading.put(names(300), vectors=random_vectors(300))
        then()


def test_the_next_writes_reclaim_what_a_killed_load_staged(engine, path):
    Child(_stage_and, path, die).wait_for_death()
    with hardwon.open(path) as mem:
        assert len(mem.collection("points")) == 0
        assert sql(path, "SELECT count(*) FROM records") == [(300,)]
        for id in "ab":
            mem.collection("points").put(id, vectors=random_vectors(1))
        assert sql(path, "SELECT count(*) FROM records") == [(2,)]


def test_a_live_load_is_left_alone_however_long_it_idles(engine, path):
    def much_later():
        with hardwon.open(path, clock=lambda: time.time() + 10**6) as other:
            other.doctor(fix=True)
            other.compact()

    _stage_and(path, lambda: Child(much_later).result())
    with hardwon.open(path) as mem:
        assert len(mem.collection("points")) == 300


def test_a_store_whose_creation_was_killed_opens(path, monkeypatch):
    def create():
        from hardwon.db import format

        files = format.schema_files()
        monkeypatch.setattr(
            format, "schema_files", lambda: (f if f != files[3] else die() for f in files)
        )
        hardwon.open(path)

    Child(create).wait_for_death()
    with hardwon.open(path) as mem:
        assert not problems(mem)
