import json
import sys

import pytest

import hardwon
from hardwon.db import schema
from hardwon.memory import PARTS
from tests.durability.rig import contents, names, problems, random_vectors, sql
from tests.store import sample


def test_status_counts_every_part(mem, engine, tmp_path):
    empty = mem.status()
    sample.fill(mem, tmp_path)
    status = mem.status()
    assert (status["engine"], status["engine_reason"]) == (engine, f"HARDWON_ENGINE={engine}")
    assert (empty["embedder"], status["embedder"]) == (None, "test-words")
    assert status["collections"] == {
        "notes": {"records": 3, "ndim": 64, "metric": "cos", "embedded": True},
        "points": {"records": 2, "ndim": 2, "metric": "l2sq", "embedded": False},
    }
    assert status["parts"]["kv"] == {"keys": 2, "namespaces": 2}
    assert [name for name in PARTS if status["parts"][name] == empty["parts"][name]] in (
        [],
        ["healing"],
    )
    assert status["bytes"]["database"] > 0 and status["kernel"]
    assert json.loads(json.dumps(status)) == status


def test_status_says_how_far_each_saved_index_is_behind(mem, engine):
    points = mem.collection("points")
    points.put("first", vectors=random_vectors(1, seed=1))
    assert mem.status()["indexes"]["points"]["unsaved_changes"] is None
    points.put(names(1500), vectors=random_vectors(1500))
    points.put("last", vectors=random_vectors(1, seed=2))
    index = mem.status()["indexes"]["points"]
    assert (index["records"], index["unsaved_changes"]) == (1502, 1)
    assert (index["saved_bytes"] > 0) == (engine == "native")


def test_status_needs_no_store_and_makes_none(cli, path, engine):
    assert "none yet" in cli("status").output
    assert json.loads(cli("status", "--json").output)["engine"] == engine
    assert not path.exists()


def test_status_loads_no_model(mem, path, python, monkeypatch):
    mem.bank.add("a task", "a strategy")
    monkeypatch.setenv("HARDWON_EMBEDDER", "absent:embedder")
    source = (
        "import sys, hardwon\n"
        "print(hardwon.open(sys.argv[1]).status()['embedder'], 'onnxruntime' in sys.modules)"
    )
    assert python(source, path).split() == ["test-words", "False"]


def test_a_failing_loop_shows_in_status_and_fails_doctor(mem, cli):
    mem._context.jobs.failed("dreams", RuntimeError("no luck"))
    assert mem.status()["failures"] == {"dreams": "RuntimeError: no luck"}
    assert "FAILING      dreams: RuntimeError: no luck" in cli("status").output
    result = cli("doctor", "--fix", "--json")
    assert (
        result.exit_code == 1 and "no luck" in json.loads(result.output)["findings"][0]["message"]
    )
    mem.dreams.run()
    assert cli("doctor").exit_code == 0


def test_idle_things_are_notices(mem, clock):
    mem.bank.add("a task", "a strategy")
    for _ in range(20):
        mem.bank.recall("a task")
    mem.dreams.run()
    mem._context.jobs.acquire("healing", 5)
    clock.advance(3 * 3600)
    report = mem.doctor()
    said = {f"{finding.part}: {finding.message}" for finding in report.findings}
    assert report.ok
    [unused] = [line for line in said if "nothing is stored" in line]
    assert "router" in unused and "kv" in unused and "bank" not in unused
    assert "healing: its process stopped without finishing" in said
    assert any("feedback" in line for line in said if line.startswith("bank"))
    assert any("overdue" in line for line in said if line.startswith("dreams"))


def test_a_store_in_full_use_is_sound_and_doctor_writes_nothing(mem, tmp_path):
    sample.fill(mem, tmp_path)
    mem.collection("many").put(names(3000), vectors=random_vectors(3000))
    before = mem._context.db.version()
    report = mem.doctor()
    assert report.ok and not [f for f in report.findings if "nothing is stored" in f.message]
    assert report.recall["many"] > 0.95
    assert mem._context.db.version() == before


def test_doctor_measures_recall_and_does_not_assume_it(mem, monkeypatch):
    from hardwon.collections import audit

    class HalfBlind:
        def __init__(self, index):
            self.keys, self.get, self._search = index.keys, index.get, index.search

        def search(self, queries, k, exact):
            keys, distances = self._search(queries, 2 * k, exact=True)
            kept = slice(k) if exact else slice(0, None, 2)
            return keys[:, kept], distances[:, kept]

    def sample_half_blind(replica, real=audit._sampled_recall):
        replica.index = HalfBlind(replica.index)
        return real(replica)

    monkeypatch.setattr(audit, "_sampled_recall", sample_half_blind)
    mem.collection("points").put(names(100), vectors=random_vectors(100))
    report = mem.doctor()
    assert report.recall == {"points": 0.5}
    assert any("only 50%" in finding.message for finding in report.findings)


@pytest.fixture
def stored(engine, path, words):
    with hardwon.open(path, words) as mem:
        mem.collection("notes").put(["a", "b"], ["red apples", "green pears"])
        mem.bank.add("pick fruit", "use a ladder", id="p")
        mem.experiences.record("pick fruit", success=True, id="e")
        mem.experiences.applied("e", True)
    return path


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("UPDATE collections SET size = 5 WHERE name = 'notes'", "its count is 5"),
        ("INSERT INTO words_1 (words_1) VALUES ('delete-all')", "keyword index"),
        ("UPDATE bank_patterns SET id = 'renamed'", "bank's index"),
    ],
)
def test_fix_mends_what_the_rows_can_restore(stored, words, damage, message):
    sql(stored, damage)
    with hardwon.open(stored, words) as mem:
        [found] = problems(mem)
        assert message in found.message and not found.fixed and not mem.doctor().ok
        assert mem.doctor(fix=True).ok and not problems(mem)
        assert mem.collection("notes").search("pears", mode="keyword")[0].id == "b"
        assert len(mem.collection("notes")) == 2 and mem.bank.recall("pick fruit").matches


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM record_vectors WHERE position = 2",
        "UPDATE record_vectors SET vectors = x'00' WHERE position = 2",
        f"UPDATE record_vectors SET vectors = x'{'ff' * 256}' WHERE position = 2",
        "DELETE FROM records WHERE id = 'a'",
        "DELETE FROM live_records WHERE id = 'a'",
        "DELETE FROM experiences",
        "DROP TABLE kv_entries",
        "DROP TABLE words_1",
    ],
)
def test_fix_does_not_hide_a_loss(stored, cli, damage):
    sql(stored, damage)
    before = contents(stored.parent)
    for _ in range(2):
        result = cli("doctor", "--fix")
        assert result.exit_code == 1 and "restore a backup" in result.output
    assert contents(stored.parent) == before


def test_a_snapshot_that_could_not_be_saved_is_reported_until_it_is(mem, monkeypatch):
    from hardwon.collections.snapshots import Snapshots
    from hardwon.errors import StorageError

    def fail(*_, **__):
        raise StorageError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(Snapshots, "publish", fail)
        mem.collection("points").put(names(300), vectors=random_vectors(300))
    assert len(mem.collection("points")) == 300
    assert list(mem.status()["failures"]) == ["snapshot of points"] and not mem.doctor().ok
    assert mem.doctor(fix=True).ok and not mem.status()["failures"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs file modes")
def test_doctor_notices_a_store_that_anyone_can_read(mem, path):
    path.chmod(0o644)
    assert any("chmod" in finding.message for finding in mem.doctor().findings)


def test_the_declared_tables_are_those_in_the_file(mem):
    assert sorted(schema.declared()) == sorted(schema.present(mem._context.db))
