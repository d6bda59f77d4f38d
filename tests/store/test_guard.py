"""The host program opens the live file by itself, which drops SQLite's locks on it."""

import os

import pytest

import hardwon
from hardwon.db.connection import Connection
from hardwon.db.guard import Guard
from tests.durability.rig import Child, die, elsewhere, needs_linux, problems

pytestmark = needs_linux

HOST = """
import importlib, os, subprocess, sys
import hardwon
from hardwon.db import guard

path, how, guarded = sys.argv[1:]
if guarded == "False":
    guard._lock = lambda descriptors, hold: None

def other_process(statement):
    source = f"import hardwon\\nwith hardwon.open({path!r}) as mem: {statement}"
    subprocess.run([sys.executable, "-c", source], check=True)

mem = hardwon.open(path)
mem.kv.set("first", 1)
hardwon.open(path).close()  # A second handle must not take the guard with it.
if how == "open":
    for suffix in ("", "-wal", "-shm"):
        open(path + suffix, "rb").close()
else:
    connection = importlib.import_module("sqlite3").connect(path)
    connection.execute("SELECT count(*) FROM kv_entries").fetchall()
    connection.close()
other_process("mem.kv.set('second', 2)")
mem.kv.set("third", 3)
other_process("print(*(entry.key for entry in mem.kv.list()))")
os._exit(0)
"""


@pytest.mark.parametrize("how", ["open", "sqlite3"])
def test_no_commit_is_lost(python, path, how):
    assert python(HOST, path, how, True).split() == ["first", "second", "third"]


@pytest.mark.parametrize("how", ["open", "sqlite3"])
def test_without_the_guard_a_commit_is_lost(python, path, how):
    assert "third" not in python(HOST, path, how, False).split()


def test_the_last_handle_to_close_removes_the_log(mem, path):
    mem.kv.set("a", 1)
    mem.close()
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_handle_that_closes_while_another_opens_leaves_it_its_locks(python, path, monkeypatch):
    other = "import sys, hardwon\nwith hardwon.open(sys.argv[1]) as mem: print(mem.kv.get('a'))"
    closing, step = hardwon.open(path), Connection._use_write_ahead_log

    def overtaken(*arguments):
        step(*arguments)
        closing.close()
        python(other, path)

    monkeypatch.setattr(Connection, "_use_write_ahead_log", overtaken)
    with hardwon.open(path) as mem:
        mem.kv.set("a", 1)
        assert python(other, path).strip() == "1"


def test_searches_see_other_processes_after_lost_locks_and_a_new_log(mem, path, python):
    update = (
        "import sys, hardwon\nwith hardwon.open(sys.argv[1]) as mem:"
        " mem.collection('points').update('a', {'turn': sys.argv[2]})"
    )
    points = mem.collection("points")
    points.put("a", vectors=[1, 0])
    disturbances = {
        "lost locks": lambda: [file.read_bytes() for file in path.parent.iterdir()],
        "a fork, which removes the log": lambda: elsewhere(int),
    }
    for turn, disturb in disturbances.items():
        points.search_many([[1, 0]] * 20)
        disturb()
        points.search([1, 0])
        python(update, path, turn)
        assert points.search([1, 0])[0].metadata == {"turn": turn}


WRITER = """
import sys, hardwon
with hardwon.open(sys.argv[1], timeout=0.05) as mem:
    try:
        mem.kv.set("theirs", 1)
        print("wrote")
    except TimeoutError:
        print("waited")
"""


def _drop_locks(path):
    path.with_name(f"{path.name}-shm").read_bytes()


def test_a_transaction_keeps_other_writers_out_after_lost_locks(mem, path, python):
    with mem.transaction():
        mem.kv.set("ours", 1)
        _drop_locks(path)
        assert python(WRITER, path).strip() == "waited"
    assert python(WRITER, path).strip() == "wrote"
    assert [entry.key for entry in mem.kv.list()] == ["ours", "theirs"] and not problems(mem)


def test_a_write_starts_again_if_it_was_overtaken_as_it_began(mem, path, python, monkeypatch):
    hold = Guard.hold_write_lock

    def overtaken(guard):
        monkeypatch.setattr(Guard, "hold_write_lock", hold)
        _drop_locks(path)
        assert python(WRITER, path).strip() == "wrote"
        return hold(guard)

    monkeypatch.setattr(Guard, "hold_write_lock", overtaken)
    mem.kv.set("ours", 1)
    assert [entry.key for entry in mem.kv.list()] == ["ours", "theirs"] and not problems(mem)


def test_the_child_of_a_killed_writer_does_not_keep_its_lock(path, python):
    wait, done = os.pipe()

    def fork_and_die():
        with hardwon.open(path) as mem, mem.transaction():
            started, start = os.pipe()
            if not os.fork():
                os.close(done)
                os.write(start, b".")
                os.read(wait, 1)
                os._exit(0)
            os.read(started, 1)
            die()

    child = Child(fork_and_die)
    try:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert python(WRITER, path).strip() == "wrote"
    finally:
        os.close(done)
        os.close(wait)
        child.wait_for_death()
