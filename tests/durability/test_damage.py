import random

import pytest

import hardwon
from hardwon import errors
from tests.durability.rig import contents, names, problems, random_vectors, sql

VECTORS = random_vectors(2500, 32)


@pytest.fixture(scope="module")
def with_snapshot(tmp_path_factory):
    if hardwon.engine() != "native":
        pytest.skip("only the native engine saves an index this small")
    path = tmp_path_factory.mktemp("whole") / "memory.db"
    with hardwon.open(path) as mem:
        mem.collection("points").put(names(len(VECTORS)), vectors=VECTORS)
        mem.kv.set("key", "value")
    assert sql(path, "SELECT count(*) FROM index_chunks")[0][0] > 1
    return path.read_bytes()


def assert_searches_well(mem):
    found = mem.collection("points").search_many(VECTORS[::50], 1)
    assert [hits[0].id for hits in found] == names(len(VECTORS))[::50]


FIRST = "WHERE rowid = (SELECT min(rowid) FROM index_chunks)"
DAMAGE = [
    f"UPDATE index_chunks SET data = zeroblob(length(data)) {FIRST}",
    f"UPDATE index_chunks SET data = substr(data, 1, 100) {FIRST}",
    f"UPDATE index_chunks SET data = 7 {FIRST}",
    f"DELETE FROM index_chunks {FIRST}",
    "UPDATE index_snapshots SET digests = substr(digests, 1, 16)",
    "UPDATE index_snapshots SET digests = substr(digests, 17)",
    "UPDATE index_snapshots SET digests = substr(digests, 1, 21)",
    "UPDATE index_snapshots SET digests = 'text'",
]
STALE = [
    "UPDATE index_snapshots SET layout = layout + 1",
    "UPDATE index_snapshots SET change = change + 5",
    "UPDATE index_snapshots SET change = 3",
    "UPDATE index_snapshots SET change = 'x'",
    "UPDATE index_snapshots SET change = 2.5",
    "DELETE FROM index_snapshots",
]


@pytest.mark.parametrize("damage", DAMAGE + STALE)
def test_a_damaged_snapshot_heals_from_the_rows(with_snapshot, path, damage, caplog):
    path.write_bytes(with_snapshot)
    sql(path, damage)
    with hardwon.open(path) as mem:
        assert_searches_well(mem)
    assert ("rebuilding" in caplog.text) == (damage in DAMAGE)
    caplog.clear()
    with hardwon.open(path) as mem:
        assert_searches_well(mem)
        assert not problems(mem)
    assert not caplog.text


def test_doctor_reports_a_damaged_snapshot_and_mends_it_when_asked(with_snapshot, path, cli):
    path.write_bytes(with_snapshot)
    sql(path, DAMAGE[0])
    before = path.read_bytes()
    result = cli("doctor")
    assert result.exit_code == 1 and "saved index is damaged" in result.output
    assert path.read_bytes() == before
    assert cli("doctor", "--fix").exit_code == 0
    assert "damaged" not in cli("doctor").output


def test_doctor_removes_the_chunks_of_an_interrupted_save(with_snapshot, path, cli):
    path.write_bytes(with_snapshot)
    sql(
        path,
        "INSERT INTO index_chunks VALUES (1, 'native', x'01', x'02'), (1, 'python', x'01', x'02')",
    )
    assert "interrupted save" in cli("doctor", "--fix").output
    assert sql(path, "SELECT * FROM index_chunks WHERE digest = x'01'") == []
    assert sql(path, "SELECT count(*) FROM index_chunks")[0][0] > 1


def _damaged(whole, seed):
    rng, data = random.Random(seed), bytearray(whole)
    if seed == 0:
        return data[: len(data) // 2]
    if seed == 1:
        return bytes(100) + data[100:]
    for page in rng.sample(range(len(data) // 8192), 25):
        start = page * 8192 or 100
        data[start : start + 64] = rng.randbytes(64)
    return data


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_database_is_reported_and_never_reset(engine, tmp_path, path, cli, seed):
    with hardwon.open(path) as mem:
        mem.collection("points").put(names(200), vectors=VECTORS[:200])
    path.write_bytes(_damaged(path.read_bytes(), seed))
    before = contents(tmp_path)
    for command in (["doctor"], ["doctor", "--fix"], ["backup", tmp_path / "copy.db"]):
        result = cli(*command)
        assert result.exit_code == 1 and "damaged" in result.output
    try:
        with hardwon.open(path) as mem:
            mem.status()
            assert mem.collection("points").search(VECTORS[0])[0].id == "0"
    except errors.FormatError as error:
        assert "damaged" in str(error) or "doctor" in str(error)
    assert contents(tmp_path) == before
