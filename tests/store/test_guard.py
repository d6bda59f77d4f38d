"""The host program opens the live file by itself, which drops SQLite's locks on it."""

import pytest

from tests.durability.rig import needs_linux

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
