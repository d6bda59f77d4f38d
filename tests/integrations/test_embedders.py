import base64
import importlib.util
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import hardwon
from hardwon.adapters.embedders import (
    LangChainEmbedder,
    OpenAIEmbedder,
    SentenceTransformerEmbedder,
)
from hardwon.errors import EmbedderError, MismatchError, MissingExtraError


class Endpoint(BaseHTTPRequestHandler):
    """Keeps to the documented limits, taking a byte for a token, and answers out of order."""

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request | {"authorization": self.headers["Authorization"]})
        sizes = [len(text.encode()) for text in request["input"]]
        status = server.failures.pop(0) if server.failures else 200
        if status == "hang":
            server.finished.wait(60)
            return
        if len(sizes) > 2048 or sum(sizes) > 300_000 or not 0 < min(sizes) <= max(sizes) <= 8192:
            status = 400
        reply = {"error": {"message": f"refused with {status}"}}
        if status == 200:
            rows = enumerate(server.model(request["input"]))
            reply = {"data": [{"index": at, "embedding": server.encode(row)} for at, row in rows]}
            reply["data"].reverse()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(words):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.requests, server.failures, server.model = [], [], words
        server.encode = lambda row: base64.b64encode(row.tobytes()).decode()
        server.finished = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.mark.parametrize("plain_floats", [False, True])
def test_an_endpoint_embeds_a_store(engine, path, server, plain_floats):
    if plain_floats:
        server.encode = np.ndarray.tolist
    with hardwon.open(path, OpenAIEmbedder(base_url=server.url, dimensions=64)) as mem:
        notes = mem.collection("notes")
        notes.put(list("abcd"), ["red fox", "blue whale", "", "鯨 " * 3000 + "grey stone"])
        assert [hit.id for hit in notes.search("blue whale", min_score=1, mode="vector")] == ["b"]
    assert {request["dimensions"] for request in server.requests} == {64}
    with pytest.raises(MismatchError, match=r"3-small@64.*3-large@64"):
        other = OpenAIEmbedder("text-embedding-3-large", base_url=server.url, dimensions=64)
        hardwon.open(path, other)


@pytest.mark.parametrize(
    ("texts", "options", "sizes"),
    [
        ([str(n) for n in range(2050)], {}, [2048, 2]),
        (["é" * 4000 + str(n) for n in range(40)], {}, [37, 3]),
        (list("abcde"), {"batch_size": 2}, [2, 2, 1]),
    ],
)
def test_batches_keep_to_the_limits_and_the_order(server, words, texts, options, sizes):
    assert np.array_equal(OpenAIEmbedder(base_url=server.url, **options)(texts), words(texts))
    assert [len(request["input"]) for request in server.requests] == sizes


def test_passing_failures_are_retried_and_lasting_ones_store_nothing(server, path):
    with hardwon.open(path, OpenAIEmbedder(base_url=server.url)) as mem:
        notes = mem.collection("notes")
        server.failures = [429, 503]
        notes.put("a", "stored")
        for failures in ([500, 500, 500], [401]):
            server.failures, server.requests = list(failures), []
            with pytest.raises(EmbedderError, match=f"refused with {failures[0]}"):
                notes.put("b", "not stored")
            assert len(server.requests) == len(failures)
        assert len(notes) == 1


def test_a_silent_server_times_out(server):
    server.failures = ["hang"]
    with pytest.raises(EmbedderError, match="timed out"):
        OpenAIEmbedder(base_url=server.url, timeout=0.2, max_retries=0)(["text"])


def test_openais_key_goes_to_no_other_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-for-this-test")
    OpenAIEmbedder(base_url=server.url)(["text"])
    OpenAIEmbedder(base_url=server.url, api_key="local")(["text"])
    assert [one["authorization"] for one in server.requests] == ["Bearer none", "Bearer local"]


@pytest.mark.parametrize(
    ("model", "options", "sent"),
    [
        ("any", {"query_prefix": "Q: ", "document_prefix": "D: "}, ["D: fox", "Q: fox"]),
        ("intfloat/multilingual-e5-large", {}, ["passage: fox", "query: fox"]),
        ("nomic-embed-text:v1.5", {}, ["search_document: fox", "search_query: fox"]),
        ("e5-small-v2", {"query_prefix": "", "document_prefix": ""}, ["fox", "fox"]),
        ("intfloat/multilingual-e5-large-instruct", {}, ["fox", "fox"]),
    ],
)
def test_queries_and_documents_get_their_own_prefixes(server, path, words, model, options, sent):
    with hardwon.open(path, OpenAIEmbedder(model, base_url=server.url, **options)) as mem:
        mem.collection("notes").put("a", "fox")
        mem.collection("notes").search("fox")
    assert words.seen == sent


def test_langchain_embeddings_are_asked_for_queries_as_queries(engine, path, words):
    class Asymmetric:
        model_name = "asymmetric"

        def embed_documents(self, texts):
            return words([f"passage {text}" for text in texts]).tolist()

        def embed_query(self, text):
            return words([f"query {text}"])[0].tolist()

    with hardwon.open(path, LangChainEmbedder(Asymmetric())) as mem:
        mem.collection("notes").put(["a", "b"], ["red fox", "blue whale"])
        assert mem.collection("notes").search("red fox")[0].id == "a"
    assert words.seen == ["passage red fox", "passage blue whale", "query red fox"]


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(MissingExtraError, match=r"hardwon\[sentence-transformers\]"):
        SentenceTransformerEmbedder("any")(["text"])


@pytest.mark.skipif(
    not importlib.util.find_spec("sentence_transformers"),
    reason="sentence-transformers is not installed: it needs PyTorch, which is gigabytes",
)
@pytest.mark.parametrize(
    ("name", "query_prefix", "document_prefix"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "", ""),
        ("intfloat/e5-small-v2", "query: ", "passage: "),
    ],
)
def test_sentence_transformers(engine, path, name, query_prefix, document_prefix):
    from sentence_transformers import SentenceTransformer

    model, embedder = SentenceTransformer(name), SentenceTransformerEmbedder(name)
    text, query = "The cat sleeps on the sofa.", "Where is the pet resting?"
    long = "Quarterly revenue rose again. " * 150 + "The volcano erupted at dawn, spilling lava."
    with hardwon.open(path, embedder) as mem:
        notes = mem.collection("notes")
        notes.put(["cat", "tax", "long"], [text, "File taxes by April.", long])
        best = notes.search(query, mode="vector")[0]
        assert notes.search("eruption of molten rock", mode="vector")[0].id == "long"
    pair = model.encode([query_prefix + query, document_prefix + text], normalize_embeddings=True)
    assert (best.id, best.score) == ("cat", pytest.approx(pair[0] @ pair[1], abs=1e-4))
