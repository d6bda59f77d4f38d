import json

import numpy as np
import pytest

import hardwon
from hardwon import errors
from hardwon.db import schema
from hardwon.parts import PART_OF_FOLDER
from tests.conftest import WordEmbedder
from tests.durability.rig import Hashed, names, problems, sql
from tests.store import sample

IDS = names(1200)
TEXTS = names(1200, "text ")


class Stop(Exception):
    pass


def stop(*_):
    raise Stop


@pytest.fixture
def old(engine, path):
    with hardwon.open(path, Hashed("old")) as mem:
        mem.collection("notes").put(IDS, TEXTS)
        yield mem


def assert_all_from(mem, model):
    notes = mem.collection("notes")
    records = notes.list()
    ids, texts = [record.id for record in records], [record.text for record in records]
    assert np.array_equal(notes.vectors(ids), model(texts))
    assert notes.search(texts[-1], 1, mode="vector")[0].id == ids[-1]
    assert sql(mem.path, "SELECT count(*) FROM record_vectors") == [(len(ids),)]
    assert not problems(mem) and mem.status()["reembedding_to"] is None


def test_every_part_moves_to_the_new_model(mem, path, tmp_path, clock):
    sample.fill(mem, tmp_path)
    notes, new = mem.collection("notes"), WordEmbedder("wider", 96)
    done = mem.reembed(new)
    assert (done.previous, done.embedder) == ("test-words", "wider")
    assert notes.ndim == 96 and notes.search("signing keys")[0].id == "a"
    db = mem._context.db
    assert set(db.column("SELECT ndim FROM collections WHERE embedded")) == {96}
    # A log's vector may stay: it is tagged, and made again if it is ever used.
    logs = {"bank_recalls", "routing_decisions"}
    for table in schema.tables(db).values():
        has_vectors = table.types.keys() & {"vector", "vectors"}
        if has_vectors and table.folder in PART_OF_FOLDER and table.name not in logs:
            [tag] = table.types.keys() & {"model", "embedder"}
            query = f"SELECT DISTINCT {tag} FROM {table.name} WHERE {tag} IS NOT NULL"
            assert db.column(query) == ["wider"]
    with hardwon.open(path, new, clock=clock) as again:
        assert again.bank.recall("speed up a query").matches[0].pattern.id == "index"
        assert again.experiences.guidance("fix a flaky test").strategy == "freeze time"
        assert again.router.route("write a parser").agent == "coder"
        assert again.query("editor indent")[0].id == "editor"
        assert again.collection("points").search([3, 3])[0].id == "q"
        assert not problems(again)
    with pytest.raises(errors.MismatchError, match=r"'wider'.*'test-words'.*reembed"):
        hardwon.open(path, WordEmbedder())


def test_the_old_model_serves_until_the_end_and_writes_are_caught_up(old, path):
    turns = []

    def meanwhile(done, total):
        if len(turns) < 5:
            turns.append(turn := len(turns))
            notes = old.collection("notes")
            notes.put([f"new {turn}", IDS[turn]], [f"new text {turn}", f"changed {turn}"])
            notes.delete([IDS[100 + turn], IDS[-1 - turn]])
            assert notes.search(f"changed {turn}", mode="vector")[0].score == pytest.approx(1)

    with hardwon.open(path) as other:
        other.collection("notes").count()
        writing = other._context.db
        other.reembed(Hashed("new"), progress=lambda *n: writing.writing or meanwhile(*n))
        assert len(turns) >= 4 and len(other.collection("notes")) == 1200 - len(turns)
        assert_all_from(other, Hashed("new"))


def test_an_open_handle_with_the_old_model_is_refused_afterwards(old, path):
    notes, vector = old.collection("notes"), Hashed("old")(["text 5"])[0]
    notes.search("text 5")
    prepared = notes.prepare("late", "embedded before the change")
    with pytest.raises(errors.MismatchError), notes.load() as loading:
        loading.put("staged", "staged before the change")
        with hardwon.open(path) as other:
            other.reembed(Hashed("new"))
    for call in (
        lambda: notes.search("text 5"),
        lambda: notes.search(vector),
        lambda: notes.put("a", "text"),
        lambda: notes.write(prepared),
        lambda: old.bank.add("a task", "a strategy"),
    ):
        with pytest.raises(errors.MismatchError, match="'new'"):
            call()
    old.kv.set("keys", "still work")
    old.close()
    with hardwon.open(path, Hashed("new")) as mem:
        assert_all_from(mem, Hashed("new"))


def test_a_write_prepared_on_the_same_handle_before_the_change_is_refused(old):
    prepared = old.collection("notes").prepare("late", "embedded before the change")
    old.reembed(Hashed("new"))
    with pytest.raises(errors.MismatchError):
        old.collection("notes").write(prepared)


def test_an_interrupted_run_goes_on_from_where_it_stopped(old):
    with pytest.raises(Stop):
        old.reembed(Hashed("new", 24), progress=stop)
    assert (old.status()["embedder"], old.status()["reembedding_to"]) == ("old", "new")
    assert old.collection("notes").search("text 7", mode="vector")[0].id == "7"
    assert old.reembed(Hashed("new", 24)).records == 1200 - 512
    assert_all_from(old, Hashed("new", 24))


@pytest.mark.parametrize("then", ["third", "old"])
def test_the_work_of_an_abandoned_run_is_not_mixed_in(old, then):
    with pytest.raises(Stop):
        old.reembed(Hashed("new"), progress=stop)
    old.reembed(Hashed(then))
    assert_all_from(old, Hashed(then))


def test_of_two_runs_at_once_the_later_wins(old, path):
    def rival(*_):
        with hardwon.open(path) as other:
            other.reembed(Hashed("rival"))

    with pytest.raises(errors.MismatchError, match="took over"):
        old.reembed(Hashed("new"), progress=rival)
    with hardwon.open(path, Hashed("rival")) as mem:
        assert_all_from(mem, Hashed("rival"))


def test_a_model_that_cannot_run_changes_nothing(old):
    class Broken:
        name = "broken"
        __call__ = stop

    with pytest.raises(errors.EmbedderError):
        old.reembed(Broken())
    assert_all_from(old, Hashed("old"))


def test_the_command_names_an_embedder_or_takes_the_default(engine, path, cli, minilm):
    with hardwon.open(path, Hashed()) as mem:
        mem.bank.add("secure the user login", "hash passwords")
        mem.bank.add("bake bread", "let the dough rise")
    assert "hardwon reembed" in cli("recall", "authentication").output
    assert "module:attribute" in cli("reembed", "absent:model").output
    done = json.loads(cli("reembed", "tests.conftest:WordEmbedder", "--json").output)
    assert done == {"embedder": "test-words", "previous": "hashed", "records": 2}
    assert minilm.name in cli("reembed").output
    assert "hash passwords" in cli("recall", "authentication").output
