"""Faults that users of other indexes have met, bad input, interruption, forks and threads."""

import importlib.util
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hardwon

ONE = np.ones(16, np.float32)


def test_deleting_whole_clusters_keeps_recall(filled, rows, recall):
    vectors = np.repeat(rows(50, 48, seed=1) * 3, 200, axis=0) + rows(10_000, 48)
    keys = np.arange(10_000)
    kept = (keys >= 5_000) & (keys % 5 == 0)
    index = filled(vectors, "l2sq")
    assert index.remove(keys[~kept]) == 9_000
    queries = vectors[~kept][::60]
    found = index.search(queries, 10).keys
    assert found.shape == (len(queries), 10)
    assert kept[found].all()
    assert recall(index, queries) >= recall(filled(vectors[kept], "l2sq"), queries) - 0.01


def test_removing_everything_and_adding_it_again(filled, rows):
    vectors = rows(500)
    index = filled(vectors)
    assert index.remove(range(500)) == 500
    assert len(index) == len(index.search(vectors[0])) == 0
    index.add(range(500), vectors)
    assert len(index) == 500
    assert index.search(vectors, 1).keys[:, 0].tolist() == list(range(500))


def test_identical_vectors_hide_no_others(filled, rows):
    distinct = rows(2_000, 48)
    index = filled(np.ones((2_000, 48)))
    index.add(range(2_000, 4_000), distinct)
    assert index.search(distinct, 1).keys[:, 0].tolist() == list(range(2_000, 4_000))
    assert index.search(np.ones(48), 20).keys.tolist() == list(range(20))


def test_a_filter_finds_distant_rows(filled, rows, scan):
    vectors = rows(2_000)
    vectors[-20:] += 50
    found = filled(vectors, "l2sq").search(vectors[0], 10, allow=range(1_980, 2_000))
    expected = scan(vectors[0], vectors[-20:], "l2sq")[0].argsort()[:10] + 1_980
    assert found.keys.tolist() == expected.tolist()


def test_size_levels_off_under_replacement(filled, rows, recall):
    index = filled(rows(1_000))
    fresh = index.serialized_length
    for turn in range(50):
        index.add(range(1_000), rows(1_000, seed=turn + 1))
    assert len(index) == 1_000
    assert index.capacity <= 2_000
    assert index.serialized_length < 2.2 * fresh
    index.remove([], compact=True)
    assert index.serialized_length < 1.1 * fresh
    assert recall(index, rows(50, seed=99)) >= 0.98


def test_removed_vectors_are_not_saved(filled, rows):
    vectors = rows(300)
    index = filled(vectors)
    index.remove(5)
    assert vectors[6].tobytes() in index.save()
    assert vectors[5].tobytes() not in index.save()


def test_generated_keys_never_replace_a_vector(filled, rows):
    index = filled(rows(5))
    index.remove([0, 1])
    assert index.add(None, rows(3, seed=1)).tolist() == [5, 6, 7]
    assert len(index) == 6


BAD_CALLS = {
    "NaN": lambda index: index.add([1, 9], [ONE, ONE * np.nan]),
    "infinity": lambda index: index.add([1, 9], [ONE, ONE * np.inf]),
    "too long": lambda index: index.add(9, np.full(16, 1e300)),
    "is zero": lambda index: index.add([1, 9], [ONE, ONE * 0]),
    "dimension 16, not 15": lambda index: index.add(1, ONE[1:]),
    "3 keys for 2 vectors": lambda index: index.add([1, 8, 9], [ONE, ONE]),
    "key 9 is given more": lambda index: index.add([9, 9], [ONE, ONE]),
    "one length": lambda index: index.add([1, 9], [[1, 2], [3]]),
    "real numbers": lambda index: index.add(9, "text"),
    "not -1": lambda index: index.add(np.array([-1]), ONE),
    r"to 2\*\*64": lambda index: index.add(2**64, ONE),
    "must be integers in": lambda index: index.add([1.5], ONE),
    "must be integers, not bytes": lambda index: index.remove(b"\x01"),
    "integers in one dimension": lambda index: index.remove(np.ones(3, bool)),
    "unknown option 'thread'": lambda index: index.add(9, ONE, thread=2),
    "unknown option 'k'": lambda index: index.search(ONE, k=2),
    "contains NaN": lambda index: index.search(ONE * np.nan),
    "no cosine": lambda index: index.search(ONE * 0),
    "not 3": lambda index: index.search(ONE[:3]),
    "count must be at least 1": lambda index: index.search(ONE, 0),
    "count must be an integer": lambda index: index.search(ONE, 2.5),
    "threads must be": lambda index: index.search(ONE, threads=-1),
    "radius": lambda index: index.search(ONE, 1, np.nan),
    "mask": lambda index: index.search(ONE, allow=np.ones((2, 2), bool)),
    "progress must be": lambda index: index.add(9, ONE, progress=True),
    "expansion_search": lambda index: setattr(index, "expansion_search", -1),
    "already in use": lambda index: index.rename([0, 1], [9, 2]),
    "metric must be": lambda index: hardwon.Index(ndim=4, metric="hamming"),
    "dtype must be": lambda index: hardwon.Index(ndim=8, dtype="b1"),
    "from 1 to 8192": lambda index: hardwon.Index(ndim=8193),
    "unknown option 'dim'": lambda index: hardwon.Index(dim=4),
    "dimension 2, not 3": lambda index: hardwon.similarity([1, 2], [1, 2, 3]),
}


@pytest.mark.parametrize("cause", BAD_CALLS)
def test_bad_input_names_its_cause_and_changes_nothing(filled, rows, cause):
    index = filled(rows(5))
    before = index.save()
    with pytest.raises(hardwon.Error, match=cause) as caught:
        BAD_CALLS[cause](index)
    assert isinstance(caught.value, ValueError)
    assert index.save() == before


@pytest.mark.parametrize("multi", [False, True])
def test_a_cancelled_add_changes_nothing(filled, rows, multi):
    index = filled(rows(200), multi=multi)
    with pytest.raises(hardwon.Error, match="cancelled"):
        index.add(range(100, 3_100), rows(3_000, seed=1), progress=lambda done, total: False)
    assert np.array_equal(index.vectors, rows(200))
    assert index.search(rows(200), 1).keys[:, 0].tolist() == list(range(200))


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_a_build_and_changes_nothing(engine):
    if engine == "python" and not importlib.util.find_spec("usearch"):
        pytest.skip("without usearch the Python engine has no long build")
    source = """
import signal, numpy as np, hardwon
signal.signal(signal.SIGINT, signal.default_int_handler)
vectors = np.random.default_rng(0).standard_normal((200_000, 48), np.float32)
index, steps = hardwon.Index(ndim=48), []
index.add(None, vectors[:100])
def progress(done, total):
    steps.append(done)
    if len(steps) == 1:
        print("building", flush=True)
try:
    index.add(np.arange(50, 200_050), vectors, threads=1, progress=progress)
except KeyboardInterrupt:
    unchanged = np.array_equal(index.vectors, vectors[:100])
    print(steps[-1] < 100_000, unchanged, index.search(vectors[70], 1).keys[0])
"""
    with subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b"building"
        time.sleep(0.02)  # Into the engine's own code, past the callback.
        child.send_signal(signal.SIGINT)
        assert child.stdout.read().split() == [b"True", b"True", b"70"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_writes_and_searches_while_the_parent_was_searching(engine, python):
    source = """
import os, signal, threading, numpy as np, hardwon
vectors = np.random.default_rng(0).standard_normal((4_000, 32), np.float32)
index, stop = hardwon.Index(ndim=32), threading.Event()
index.add(None, vectors[:2_000], threads=2)
def search():
    while not stop.is_set():
        index.search(vectors[0], 5, allow=range(0, 2_000, 2))
thread = threading.Thread(target=search)
thread.start()
for _ in range(3):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        index.add(None, vectors[2_000:], threads=2)
        found = index.search(vectors[-200:], 1, threads=2)
        os._exit(int(found.mean_recall(np.arange(3_800, 4_000)) < 0.98))
    print(os.waitpid(child, 0)[1])
stop.set()
print(len(index))
"""
    assert python(source).split() == ["0", "0", "0", "2000"]


@pytest.mark.parametrize("multi", [False, True])
def test_threads_share_an_index(filled, rows, multi):
    stable = rows(300)
    index = filled(stable, multi=multi)

    def write(worker):
        keys = np.arange(40) + 1_000 * worker
        for turn in range(25):
            index.remove(keys, compact=turn % 10 == 0)
            index.add(keys, rows(40, seed=100 * worker + turn))

    def read(worker):
        for key in range(worker, 300, 3):
            assert index.search(stable[key], 1).keys[0] == key
            assert index.search(stable[:2], 2, allow=[key, 9_999]).keys.tolist() == [[key], [key]]
        assert len(hardwon.Index.restore(index.save())) >= 300

    with ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(work, worker) for worker in (1, 2) for work in (write, read)]:
            job.result()
    assert len(index) == 380
    assert np.array_equal(index.get(2_039).ravel(), rows(40, seed=224)[-1])
