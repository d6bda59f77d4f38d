import gzip
import os
import shutil
import subprocess

import apsw
import pytest

import hardwon
from hardwon import errors
from hardwon.db import format
from tests.durability.rig import Child, contents, die, elsewhere, needs_fork, problems, sql
from tests.store import sample


def test_the_file_carries_its_application_id_and_format(path):
    hardwon.open(path).close()
    header = path.read_bytes()[:100]
    assert header[68:72] == b"HWON"
    assert int.from_bytes(header[60:64]) == format.FORMAT


def test_commits_are_synced_to_a_write_ahead_log(mem):
    db = mem._context.db
    assert (db.value("PRAGMA journal_mode"), db.value("PRAGMA synchronous")) == ("wal", 2)


def _foreign(path):
    sql(path, "CREATE TABLE theirs (x); INSERT INTO theirs VALUES (1)")


def _foreign_in_wal_mode(path):
    sql(path, "PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)")


def _newer(path):
    hardwon.open(path).close()
    sql(path, f"PRAGMA user_version = {format.FORMAT + 1}")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (_foreign, "not a Hardwon store"),
        (_foreign_in_wal_mode, "not a Hardwon store"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "not a Hardwon store"),
        (lambda path: path.write_text("my notes\n" * 500), "not a Hardwon store"),
        (lambda path: path.write_text("{}"), "not a Hardwon store"),
        (lambda path: path.write_text("\n"), "not a Hardwon store"),
        (_newer, "upgrade Hardwon"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_untouched(path, cli, make, message):
    make(path)
    before = contents(path.parent)
    with pytest.raises(errors.FormatError, match=message):
        hardwon.open(path)
    result = cli("status")
    assert result.exit_code == 1 and message in result.output
    assert contents(path.parent) == before


@needs_fork
def test_the_log_of_a_foreign_file_is_not_folded_into_it(path):
    def crash():
        connection = apsw.Connection(str(path))
        connection.execute("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)").fetchall()
        die()

    Child(crash).wait_for_death()
    before = contents(path.parent)
    with pytest.raises(errors.FormatError):
        hardwon.open(path)
    after = contents(path.parent)
    assert all(after[name] == before[name] for name in ("memory.db", "memory.db-wal"))


def test_memory_is_used_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARDWON_DB", "")
    with hardwon.open(":memory:") as mem:
        mem.kv.set("a", 1)
        assert mem.kv.get("a") == 1
    assert not os.listdir()
    for blank in ("", " "):
        with pytest.raises(errors.InputError):
            hardwon.open(blank)
    for given in (None, "file::memory:"):
        with hardwon.open(given) as mem:
            mem.kv.set("a", 2)
        with hardwon.open(given) as mem:
            assert mem.kv.get("a") == 2


def test_an_unusable_path_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(errors.StorageError, match="folder"):
        hardwon.open(tmp_path)
    with pytest.raises(errors.StorageError, match="cannot create"):
        hardwon.open(tmp_path / "file" / "memory.db")
    with pytest.raises(FileNotFoundError):
        hardwon.open(tmp_path / "absent.db", create=False)


@needs_fork
def test_new_files_are_private_whatever_the_umask(tmp_path):
    def modes():
        os.umask(0)
        with hardwon.open(tmp_path / "new" / "memory.db") as mem:
            mem.kv.set("a", 1)
            mem.backup(tmp_path / "new" / "backup.db")
            mem.export(tmp_path / "new" / "export.jsonl")
            return {file.name: file.stat().st_mode & 0o777 for file in tmp_path.rglob("*")}

    found = elsewhere(modes)
    assert found.pop("new") == 0o700
    assert len(found) == 5 and set(found.values()) == {0o600}


def test_a_closed_store_says_so(mem):
    mem.close()
    mem.close()
    for call in (lambda: mem.kv.get("a"), mem.status, mem.doctor, mem.compact):
        with pytest.raises(errors.ClosedError):
            call()


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_stock_shell_reads_the_file(mem, path):
    mem.collection("notes").put("a", "hello there")
    shell = subprocess.run(["sqlite3", path, "SELECT text FROM records"], capture_output=True)
    assert shell.stdout == b"hello there\n"


def _committed(path, number=format.FORMAT):
    path.write_bytes(gzip.decompress((sample.FOLDER / f"{number}.db.gz").read_bytes()))


def _schema(path):
    return sql(path, "SELECT sql FROM sqlite_schema WHERE name NOT GLOB 'words_*' ORDER BY name")


@pytest.mark.parametrize("number", range(1, format.FORMAT + 1))
def test_the_committed_store_of_each_format_opens(engine, path, words, clock, number):
    _committed(path, number)
    hardwon.open(path.with_name("new.db")).close()
    with hardwon.open(path, words, clock=clock) as mem:
        # A changed schema needs a migration, and a new sample: python -m tests.store.sample
        assert _schema(path) == _schema(path.with_name("new.db"))
        assert mem.kv.get("editor", "preferences") == {"indent": 4, "name": "café ☕"}
        assert mem.collection("notes").search("signing keys")[0].id == "a"
        assert mem.collection("points").search([3, 3])[0].id == "q"
        assert mem.bank.recall("speed up a query").matches[0].pattern.strategy == "add an index"
        assert mem.qlearner("tester").value("small diff", "unit") > 0.9
        assert not problems(mem)


def test_migrations_run_in_order_once_and_all_or_none(path, monkeypatch):
    now = format.FORMAT
    _committed(path)
    before = path.read_bytes()
    steps = {
        now: lambda connection: connection.execute("CREATE TABLE added (x)"),
        now + 1: lambda connection: connection.execute("INSERT INTO absent VALUES (1)"),
    }
    monkeypatch.setattr(format, "FORMAT", now + 2)
    monkeypatch.setattr(format, "MIGRATIONS", steps)
    with pytest.raises(hardwon.Error, match="absent"):
        hardwon.open(path)
    assert path.read_bytes() == before

    steps[now + 1] = lambda connection: connection.execute("INSERT INTO added VALUES (1)")
    for _ in range(2):
        with hardwon.open(path) as mem:
            assert mem.kv.get("editor", "preferences")["indent"] == 4
    assert sql(path, "SELECT x, user_version FROM added, pragma_user_version") == [(1, now + 2)]


def test_every_older_format_has_a_migration():
    assert set(format.MIGRATIONS) == set(range(1, format.FORMAT))
