import copy
import dataclasses
import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_digest

import hardwon
from hardwon.errors import DamagedError, FormatError
from hardwon.index import file


@pytest.fixture
def index(filled, rows):
    index = filled(rows(60, 8), "l2sq", connectivity=8, expansion_search=77)
    index.remove(range(0, 60, 7))
    index.attachment = b"mine"
    return index


def assert_same(left, right):
    assert left.specs | {"path": 0, "hardware_acceleration": 0} == right.specs | {
        "path": 0,
        "hardware_acceleration": 0,
    }
    assert left.attachment == right.attachment
    assert np.array_equal(left.keys, right.keys)
    assert np.array_equal(left.vectors, right.vectors)
    assert np.array_equal(left.search(left.vectors, 3).keys, right.search(left.vectors, 3).keys)


@pytest.mark.parametrize("reader", ["native", "python"])
def test_either_engine_opens_the_file(index, tmp_path, monkeypatch, reader):
    index.save(tmp_path / "index")
    monkeypatch.setenv("HARDWON_ENGINE", reader)
    try:
        hardwon.engine()
    except hardwon.Error as error:
        pytest.skip(str(error))
    assert_same(index, hardwon.Index.restore(tmp_path / "index"))
    assert os.listdir(tmp_path) == ["index"]


def test_another_process_opens_the_file(index, tmp_path, python):
    index.save(str(tmp_path / "index"))
    source = (
        "import sys, hardwon; i = hardwon.Index(path=sys.argv[1]); print(i.search(i[8])[0].key)"
    )
    assert python(source, tmp_path / "index").strip() == "8"


@pytest.mark.parametrize(
    "duplicate",
    [
        hardwon.Index.copy,
        copy.copy,
        copy.deepcopy,
        lambda index: pickle.loads(pickle.dumps(index)),
        lambda index: hardwon.Index.restore(bytearray(index.save())),
        lambda index: hardwon.Index.restore(memoryview(index.save()), view=True),
    ],
)
def test_copies_are_whole_and_independent(index, duplicate):
    other = duplicate(index)
    assert_same(index, other)
    other.remove(1)
    other.add(100, np.ones(8))
    assert 1 in index
    assert 100 not in index
    assert len(duplicate(hardwon.Index())) == len(duplicate(hardwon.Index(ndim=3))) == 0


def test_a_failed_save_keeps_the_old_file(index, tmp_path, monkeypatch):
    path = tmp_path / "index"
    path.write_bytes(b"old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(hardwon.Error, match="No space") as caught:
        index.save(path)
    assert isinstance(caught.value, OSError)
    assert path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["index"]


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_saving_keeps_links_and_permissions(index, tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    index.save(tmp_path / "link")
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "real").read_bytes() == index.save()


def test_missing_foreign_and_newer_files_are_told_apart(index, tmp_path):
    with pytest.raises(FileNotFoundError):
        index.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError):
        index.save(tmp_path / "absent" / "index")
    with pytest.raises(hardwon.Error, match="regular file"):
        index.save(tmp_path)
    with pytest.raises(FormatError, match="not a saved Hardwon index"):
        index.load(b"SQLite format 3\0" * 9)
    newer = bytearray(index.save())
    newer[8] += 1
    with pytest.raises(FormatError, match="upgrade"):
        index.load(newer)
    assert len(index) == 51


def test_every_flip_and_cut_is_noticed(index):
    data = index.save()
    for place in [*range(300), *range(300, len(data), 37)]:
        flipped = bytearray(data)
        flipped[place] ^= 1 << place % 8
        for damaged in (flipped, data[:place]):
            with pytest.raises(FormatError):
                index.load(damaged)
    assert index.save() == data


def test_damage_behind_valid_checksums_is_refused_or_harmless(index):
    data = index.save()
    head_end = 16 + int.from_bytes(data[12:16], "little")
    places = st.integers(0, len(data) - 1) | st.integers(16, head_end)
    values = st.integers(0, 255) | st.sampled_from(b"0123456789")

    @settings(max_examples=300)
    @given(st.lists(st.tuples(places, values), min_size=1, max_size=4))
    def check(edits):
        damaged = bytearray(data)
        for place, value in edits:
            damaged[place] = value
        damaged[head_end : head_end + 8] = xxh3_64_digest(damaged[:head_end])
        damaged[-8:] = xxh3_64_digest(damaged[:-8])
        try:
            loaded = hardwon.Index.restore(damaged)
        except FormatError:
            return
        loaded.add(None, np.ones(8))
        found = loaded.search(np.ones(8), 100)
        assert sorted(found.keys) == sorted(loaded.keys)
        assert np.isfinite(found.distances).all()

    check()


def test_a_huge_claimed_count_is_refused_before_allocating(index):
    header = dataclasses.replace(file.read_header(index.save()), count=2**60)
    with pytest.raises(DamagedError, match="should have"):
        index.load(b"".join(file.sealed(header, [])))
