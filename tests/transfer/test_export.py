import json
import math

import numpy as np
import pytest

import hardwon
from hardwon import errors
from hardwon.db import schema
from hardwon.feedback import Case
from hardwon.parts import PART_OF_FOLDER, Part
from hardwon.transfer import layout
from tests.conftest import WordEmbedder
from tests.durability.rig import names, problems, random_vectors
from tests.store import sample


@pytest.fixture
def exported(mem, tmp_path):
    sample.fill(mem, tmp_path)
    mem.export(tmp_path / "export.jsonl")
    return tmp_path / "export.jsonl"


@pytest.fixture
def other(engine, tmp_path, clock):
    with hardwon.open(tmp_path / "other.db", WordEmbedder(), clock=clock, seed=0) as memory:
        yield memory


def everything(mem):
    """Read with plain SQL and the collections' own calls, not with the exporter."""
    db, held = mem._context.db, {}
    for name, table in layout.copied_tables(db).items():
        columns = [c for c in table.types if c not in layout.RESET_COLUMNS.get(name, {})]
        rows = db.rows(f"SELECT {', '.join(columns)} FROM {name} ORDER BY {', '.join(table.key)}")
        local = layout.LOCAL_SETTINGS - {"embedder"}
        held[name] = [repr(row) for row in rows if row[0] not in local]
    for collection in mem.collections.all():
        if collection.ndim and collection.name not in layout.REBUILT_COLLECTIONS:
            records = collection.list()
            vectors = collection.vectors([record.id for record in records]).tobytes()
            held[collection.name] = (collection.metric, collection.embedded, records, vectors)
    return held


def test_every_table_has_an_owner_and_a_treatment(mem):
    """Fails for a new table that export, `reembed` or `status` would not handle."""
    tables, parts = schema.tables(mem._context.db), mem._parts()
    assert tables.keys() >= layout.AS_RECORDS | layout.LEFT_BEHIND
    earlier = set()
    for table in layout.copied_tables(mem._context.db).values():
        earlier.add(table.name)
        assert table.key and [table.types[column] for column in table.key] != ["INTEGER"], table
        assert {link.parent for link in table.links} <= earlier, table
        if table.name != "settings":
            assert table.folder in PART_OF_FOLDER, f"no part owns {table.name}"
            part = type(parts[PART_OF_FOLDER[table.folder]])
            assert part.status is not Part.status, table
            blobs = {column for column, kind in table.types.items() if kind == "BLOB"}
            blobs -= {"cells", "tallies", "lookups", "mentions"}
            assert blobs <= {"vector", "vectors"}, f"does {table.name} hold embeddings?"
            assert not blobs or part._reembed is not Part._reembed, table


def test_an_export_comes_back_without_loss(mem, exported, other):
    held = everything(mem)
    assert not [name for name, rows in held.items() if not rows], (
        "add rows in tests/store/sample.py"
    )
    done = other.import_file(exported)
    assert everything(other) == held and not done.passed_over
    assert other._context.embeddings.embedder.seen == []
    assert other.status()["parts"]["bank"] == mem.status()["parts"]["bank"]
    assert other.query("editor indent")[0].id == "editor" and other.code.search("total")
    assert not problems(other)


def test_importing_again_changes_nothing(mem, exported):
    held = everything(mem)
    done = mem.import_file(exported)
    assert not done.added and done.passed_over and everything(mem) == held


def test_awkward_values_and_empty_collections_survive(mem, other, tmp_path, clock):
    texts = ["nul \0 line\nbreak\r \u2028 \ufeff😀", "", None]
    vectors = np.array([[1e-45, -0.0], [1e17, 1], [0.1, 0]], np.float32)
    metadata = [{"big": 2**70, "tiny": 5e-324, "whole": 1.0}, {"": None}, None]
    mem.collection("odd", "ip").put(["a", " b ", "c\n"], texts, vectors, metadata)
    mem.collection("emptied").put("a", vectors=[[1, 2, 3]])
    mem.collection("emptied").delete("a")
    mem.collection("odd").put("brief", "expired secret", [[1, 1]], ttl=1)
    mem.kv.set("brief", "expired secret", ttl=1)
    mem._context.db.execute("INSERT INTO swarm_settings VALUES ('limit', ?)", (math.inf,))
    clock.advance(2)
    mem.export(tmp_path / "export.jsonl")
    assert b"expired" not in (tmp_path / "export.jsonl").read_bytes()
    other.import_file(tmp_path / "export.jsonl")
    assert everything(other) == everything(mem) | {"kv_entries": []}


def test_a_merge_keeps_what_the_store_has(exported, other):
    other.kv.set("editor", "mine", "preferences")
    other.collection("notes").put("a", "my own note")
    other.bank.add("my own task", "my own strategy", id="login")
    other.bank.add("my retired task", "a strategy", id="index")
    other.bank.retire("index")
    other.qlearner("tester").update("large diff", "all", 0.5)
    other.feedback.record_tests([Case("test_mine", "passed")])
    done = other.import_file(exported)
    assert other.kv.get("editor", "preferences") == "mine" and other.kv.get("lease") == "worker-2"
    assert other.collection("notes").get("a").text == "my own note"
    assert other.bank.get("login").task == "my own task" and other.bank.get("twin")
    assert len(other.qlearner("tester").entries()) == 2
    db = other._context.db
    assert not db.rows("SELECT * FROM bank_outcomes WHERE pattern_id = 'login'")
    assert db.column("SELECT position FROM feedback_runs ORDER BY 1") == [1, 2]
    assert db.column("SELECT position FROM feedback_results ORDER BY 1") == [1, 2, 2]
    assert {"kv_entries", "collection notes", "bank_patterns"} <= {p.kind for p in done.passed_over}
    assert not problems(other)


def test_a_key_that_has_expired_does_not_keep_a_live_one_out(mem, other, tmp_path, clock):
    mem.kv.set("token", "live")
    mem.export(tmp_path / "export.JSONL.GZ")
    assert (tmp_path / "export.JSONL.GZ").read_bytes().startswith(b"\x1f\x8b")
    other.kv.set("token", "stale", ttl=1)
    clock.advance(2)
    other.import_file(tmp_path / "export.JSONL.GZ")
    assert other.kv.get("token") == "live"


def test_a_store_with_another_model_embeds_the_texts_again(exported, tmp_path, clock):
    with hardwon.open(tmp_path / "wider.db", WordEmbedder("wider", 96), clock=clock) as wider:
        assert "embedded again" in wider.import_file(exported).notes[0]
        assert (
            wider.collection("notes").ndim == 96 and wider.collection("notes").get("b").expires_at
        )
        assert wider.bank.recall("speed up a query").matches[0].pattern.id == "index"
        assert wider.router.route("write a parser").agent == "coder" and not problems(wider)


def _changed(lines, containing, old, new):
    at = next(number for number, line in enumerate(lines) if containing in line)
    assert old in lines[at]
    return [*lines[:at], lines[at].replace(old, new, 1), *lines[at + 1 :]]


def test_a_bad_export_is_refused_whole(exported, other):
    lines, empty = exported.read_text(encoding="utf-8").splitlines(), everything(other)
    for message, bad in [
        ("cut short", lines[:-1]),
        (f"line {len(lines) - 1}: ", [*lines[:-2], lines[-2][:40]]),
        ("lines before this", lines[:5] + lines[6:]),
        ("one export", lines + lines),
        ("newer Hardwon", _changed(lines, "hardwon-export", '"format":', '"format":99')),
        ("no table", _changed(lines, "kv_entries", "kv_entries", "jobs")),
        ("'extra'", _changed(lines, "kv_entries", '"key"', '"extra":1,"key"')),
        ("must hold INTEGER", _changed(lines, "kv_entries", '"indexed":0', '"indexed":"no"')),
        ("NOT NULL", _changed(lines, "kv_entries", '"indexed":0', '"indexed":null')),
        ("FOREIGN KEY", _changed(lines, "q_states", '"tester"', '"nobody"')),
        ("wrong size", _changed(lines, '"id":"q"', '"vectors":"', '"vectors":"AAAA')),
    ]:
        exported.write_text("\n".join(bad), encoding="utf-8")
        with pytest.raises((errors.InputError, errors.FormatError), match=message):
            other.import_file(exported)
        assert everything(other) == empty and not list(other.collections)
        assert other._context.db.value("SELECT count(*) FROM records") == 0


def test_a_collection_that_does_not_fit_stops_the_whole_import(exported, other):
    other.collection("points", "l2sq").put("mine", vectors=[[1, 2, 3]])
    before = everything(other)
    with pytest.raises(errors.VectorError, match="dimension 3"):
        other.import_file(exported)
    assert everything(other) == before


def test_an_export_is_one_state_of_a_store_that_is_being_written(mem, other, tmp_path):
    points = mem.collection("points")
    points.put(names(6000), vectors=random_vectors(6000, 4))
    mem.export(tmp_path / "export.jsonl", progress=lambda done, _: points.delete(str(6000 - done)))
    assert other.import_file(tmp_path / "export.jsonl").added == {"collection points": 6000}
    assert len(points) < 6000 and not problems(other)


@pytest.mark.parametrize(("command", "name"), [("export", "all.jsonl.gz"), ("backup", "all.db")])
def test_the_commands_move_a_store(engine, cli, tmp_path, path, command, name):
    with hardwon.open(path) as mem:
        mem.kv.set("a", [1])
        mem.collection("points").put("p", vectors=[[1, 2]])
    assert cli(command, tmp_path / name).exit_code == 0
    done = json.loads(cli("import", tmp_path / name, "--db", tmp_path / "new.db", "--json").output)
    assert done["added"] == {"kv_entries": 1, "collection points": 1}
    assert "the store itself" in cli("import", path).output
    assert "whole store" in cli("import", tmp_path / name, "--collection", "x").output
