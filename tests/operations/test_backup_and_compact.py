import gzip
import json

import pytest

import hardwon
from hardwon import errors
from tests.durability.rig import names, problems, random_vectors, sql


def test_a_backup_is_one_state_of_a_store_that_is_being_written(mem, path, words, monkeypatch):
    monkeypatch.setattr("hardwon.db.upkeep._PAGES_PER_STEP", 16)
    points = mem.collection("points")
    points.put(names(500), vectors=random_vectors(500))

    def write_meanwhile(done, total):
        points.put(f"late {done}", vectors=random_vectors(1, seed=done))

    size = mem.backup(path.with_name("backup.db"), progress=write_meanwhile)
    assert size == path.with_name("backup.db").stat().st_size and len(points) > 505
    with hardwon.open(path.with_name("backup.db"), words) as copy:
        assert len(copy.collection("points")) == 500 and not problems(copy)
        assert copy.collection("points").search(random_vectors(1)[0])[0].id == "0"


def test_a_gz_backup_is_compressed_and_can_be_unpacked_or_imported(mem, words, tmp_path):
    mem.kv.set("a", 1)
    target = tmp_path / "copies" / "monday.db.gz"
    assert mem.backup(target) == target.stat().st_size and [*target.parent.iterdir()] == [target]
    (tmp_path / "plain.db").write_bytes(gzip.decompress(target.read_bytes()))
    with hardwon.open(tmp_path / "plain.db") as copy, hardwon.open(":memory:", words) as other:
        other.import_file(target)
        assert copy.kv.get("a") == other.kv.get("a") == 1
        target.write_bytes(target.read_bytes()[:-20])
        with pytest.raises(errors.InputError, match="not a whole gzip"):
            other.import_file(target)


@pytest.mark.parametrize("write", ["backup", "export"])
@pytest.mark.parametrize("name", ["copy.zip", "copy.tar.gz", "copy.ZST"])
def test_a_name_that_promises_another_format_is_refused(mem, tmp_path, write, name):
    with pytest.raises(errors.InputError, match=r"\.gz"):
        getattr(mem, write)(tmp_path / name)


def test_a_store_in_memory_can_be_backed_up(path):
    with hardwon.open(":memory:") as mem:
        mem.kv.set("a", 1)
        mem.compact()
        assert mem.doctor().ok
        mem.backup(path)
    with hardwon.open(path) as copy:
        assert copy.kv.get("a") == 1


@pytest.mark.parametrize("write", ["backup", "export"])
def test_no_file_is_overwritten_unasked_and_a_live_store_never(mem, path, cli, write):
    mem.kv.set("a", 1)
    target, live = path.with_name("target"), path.with_name("live.db")
    target.write_text("precious")
    assert "exists" in cli(write, target).output and target.read_text() == "precious"
    assert cli(write, target, "--overwrite").exit_code == 0 and target.stat().st_size > 100
    path.with_name("link").hardlink_to(path)
    with hardwon.open(live):
        for refused in (path, f"{path}-wal", path.with_name("link"), live, path.parent, ""):
            with pytest.raises(errors.InputError):
                getattr(mem, write)(refused, overwrite=True)
    assert mem.kv.get("a") == 1


@pytest.mark.parametrize("write", ["backup", "export"])
def test_an_interrupted_copy_leaves_the_earlier_one(mem, tmp_path, write, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("hardwon.db.upkeep._PAGES_PER_STEP", 16)
    mem.collection("points").put(names(1001), vectors=random_vectors(1001, 2))
    target = tmp_path / "copies" / "copy"
    getattr(mem, write)(target)
    earlier = target.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        getattr(mem, write)(target, overwrite=True, progress=interrupt)
    assert [*target.parent.iterdir()] == [target] and target.read_bytes() == earlier


def test_compact_shrinks_a_store_that_others_have_open(mem, path, cli):
    vectors, points = random_vectors(3000, 128), mem.collection("points")
    mem.collection("notes").put("a", "The command line has another embedder than this store.")
    points.put(names(3000), vectors=vectors)
    points.delete(names(2900))
    done = json.loads(cli("compact", "--json").output)
    assert done["bytes_after"] == path.stat().st_size < done["bytes_before"] - 1_000_000
    assert sql(path, "PRAGMA freelist_count") == [(0,)]
    assert points.search(vectors[2950])[0].id == "2950" and not problems(mem)
