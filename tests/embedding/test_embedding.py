import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hardwon
from hardwon import errors
from hardwon.embedding import MiniLM, cache
from hardwon.embedding.windows import windows
from tests.conftest import WordEmbedder


def test_a_text_embeds_the_same_in_any_batch(minilm):
    texts = ["fix the login bug", "mend the broken door", "a much longer text " * 20, "[SEP]", ""]
    together = minilm(texts)
    for text, vector in zip(texts, together, strict=True):
        assert np.allclose(minilm([text])[0], vector, atol=1e-6, rtol=0)
    assert np.allclose(np.linalg.norm(together, axis=1), 1)


def test_the_model_loads_from_a_folder(minilm, tmp_path):
    for name in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copy(minilm._locate(name), tmp_path)
    assert np.allclose(MiniLM(tmp_path)(["hello"]), minilm(["hello"]), atol=1e-6)


def test_a_missing_model_is_an_error_that_says_what_to_do(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HARDWON_MODEL_DIR", str(tmp_path / "nowhere"))
    with hardwon.open(path) as mem:
        with pytest.raises(errors.EmbedderError, match="HARDWON_MODEL_DIR"):
            mem.collection("notes").put("a", "text")
        assert len(mem.collection("notes")) == 0


def test_the_store_refuses_another_embedder(path):
    with hardwon.open(path, WordEmbedder("model-a")) as mem:
        mem.collection("notes").put("a", "text")
    with pytest.raises(errors.MismatchError, match=r"model-a.*model-b.*reembed"):
        hardwon.open(path, WordEmbedder("model-b"))
    with hardwon.open(path) as mem, pytest.raises(errors.MismatchError, match="MiniLM"):
        mem.collection("notes").search("text")


@pytest.mark.parametrize(
    "reply",
    [lambda: [[1.0, np.nan]], lambda: [[1, 0], [0, 1]], lambda: None, lambda: 1 / 0],
)
def test_a_broken_embedder_stores_nothing(path, reply):
    def embedder(texts):
        return reply()

    embedder.name = "broken"
    with hardwon.open(path, embedder) as mem:
        with pytest.raises(errors.EmbedderError, match="broken"):
            mem.collection("notes").put("a", "text")
        assert list(mem.collections) == []


def test_the_cache_survives_a_restart_and_is_bounded(path, words, monkeypatch):
    monkeypatch.setattr(cache, "STORED_ENTRIES", 5)
    with hardwon.open(path, words) as mem:
        for number in range(9):
            mem.collection("notes").put(str(number), f"text {number}")
        mem.collection("notes").search("a query")
    words.seen.clear()
    with hardwon.open(path, words) as mem:
        for text in ("a query", "text 8", "text 0"):
            mem.collection("notes").search(text)
    assert words.seen == ["text 0"]


@given(st.lists(st.text("ab語", min_size=1, max_size=12), max_size=200), st.integers(250, 600))
def test_windows_fit_and_leave_no_word_out(pieces, max_chars):
    embedder = WordEmbedder()
    embedder.max_chars = max_chars
    numbered = [f"{number}{piece}"[:9] for number, piece in enumerate(pieces)]
    parts = windows(" ".join(numbered), embedder)
    assert max(map(len, parts)) <= max_chars
    assert set(numbered) <= {word for part in parts for word in part.split()}


def test_dense_scripts_are_cut_to_the_real_window(minilm):
    assert all(map(minilm.fits, windows("数据库迁移失败" * 150, minilm)))


def test_importing_starts_no_thread_and_loads_no_model(python, path):
    source = """
import sys, threading, hardwon
with hardwon.open(sys.argv[1]) as mem:
    mem.kv.set("a", 1)
print(threading.active_count(), {"onnxruntime", "numpy", "sqlite3"} & set(sys.modules))
"""
    assert python(source, path).strip() == "1 set()"


def test_text_stored_by_one_process_is_recalled_by_another(engine, python, path):
    store = """
import sys, hardwon
with hardwon.open(sys.argv[1]) as mem:
    mem.bank.add("Verify JWT credentials on sign-in", "auth")
    mem.bank.add("Speed up a slow SQL query", "index")
"""
    recall = """
import sys, hardwon
match = hardwon.open(sys.argv[1]).bank.recall("secure user login").matches[0]
print(hardwon.engine(), match.pattern.strategy)
"""
    python(store, path)
    assert python(recall, path).split() == [engine, "auth"]


def test_a_host_that_imported_usearch_first_is_not_crashed(python):
    source = """
import usearch
from hardwon import errors
from hardwon.embedding import MiniLM
try:
    print(MiniLM()(["text"]).shape)
except errors.EmbedderError as error:
    print(error)
"""
    printed = python(source)
    assert "(1, 384)" in printed or "before `import usearch`" in printed


def test_an_embedder_may_reuse_its_output_array(path):
    class Numbers:
        name, output = "numbers", np.ones((512, 2), np.float32)

        def __call__(self, texts):
            self.output[: len(texts), 0] = [int(text) for text in texts]
            return self.output[: len(texts)]

    texts = [str(number) for number in range(600)]
    with hardwon.open(path, embedder=Numbers()) as mem:
        mem.collection("numbers").put(texts, texts)
        assert mem.collection("numbers").vectors(texts)[:, 0].tolist() == list(range(600))


def test_endless_fields_do_not_each_cost_a_vector(words):
    parts = windows("a\x1e" * 100_000 + "last", words)
    assert len(parts) < 2500
    assert parts[-1].endswith("last")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_the_model_keeps_to_the_allowed_cores_and_sends_no_reports(minilm, python):
    minilm(["downloaded"])
    python(
        """
import os, sys
core = {min(os.sched_getaffinity(0))}
os.sched_setaffinity(0, core)
os.environ.pop("ORT_DISABLE_TELEMETRY", None)

def refuse_with_reports_on(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

sys.addaudithook(refuse_with_reports_on)
from hardwon.embedding import MiniLM
MiniLM()(["hello"])
assert all(os.sched_getaffinity(int(task)) == core for task in os.listdir("/proc/self/task"))
"""
    )


def test_a_cached_model_is_loaded_without_a_request(minilm, python, tmp_path):
    minilm(["downloaded"])
    # A new home holds none of the hub's answers, as after a day's rest.
    source = """
import os, sys
os.environ.update(HF_HOME=sys.argv[1], HF_HUB_CACHE=sys.argv[2])
for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HARDWON_MODEL_DIR"):
    os.environ.pop(name, None)
attempts = []

def refuse_the_network(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        attempts.append(event)
        raise OSError("no network")

sys.addaudithook(refuse_the_network)
from hardwon.embedding import MiniLM
MiniLM()(["hello"])
print(attempts)
"""
    from huggingface_hub.constants import HF_HUB_CACHE

    assert python(source, tmp_path, HF_HUB_CACHE).strip() == "[]"
