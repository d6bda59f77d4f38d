"""The adapters beside LangGraph's SqliteStore and langchain-chroma, and what each adds to a call.

    python -m benches.adapters [build] [peers] [overhead]

`build` fills the stores with the WordNet set, once, in the cache. Every side gets the same
embedder, which looks vectors up, so that no model's time hides the stores'. No query is repeated.
"""

import asyncio
import itertools
import os
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pysqlite3  # type: ignore[import-untyped]
from chromadb.api.shared_system_client import SharedSystemClient
from chromadb.config import Settings
from langchain_chroma import Chroma
from langchain_core.embeddings import Embeddings
from langgraph.store.base import BaseStore, PutOp
from langgraph.store.sqlite import SqliteStore
from mcp import Client

import hardwon
from benches import datasets
from benches.corpora import CACHE
from hardwon import aio
from hardwon.adapters.embedders import LangChainEmbedder
from hardwon.adapters.langchain import HardwonVectorStore
from hardwon.adapters.langgraph import HardwonStore
from hardwon.adapters.openai_agents import HardwonSession
from hardwon.mcp import build_server

FOLDER = CACHE / "adapters"
K = 10
EXPANSIONS = (0, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096)
CHROMA_EXPANSIONS = (32, 100)
NAMESPACE = ("words",)
Search = Callable[[str], list[int]]


class Lookup(Embeddings):
    def __init__(self, data: datasets.Dataset) -> None:
        self.data = data
        self.texts = data.texts
        self._rows = {text: row for row, text in enumerate(self.texts)}

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        row = self._rows.get(text)
        vector = self.data.queries[int(text.split()[0])] if row is None else self.data.base[row]
        return list(vector.tolist())

    def queries(self) -> Iterator[str]:
        """Worded afresh each time, so that no cache of embeddings can answer."""
        rows = itertools.cycle(range(len(self.data.queries)))
        return (f"{row} {uuid.uuid4().hex[:16]}" for row in rows)

    @property
    def index(self) -> Any:
        return {"embed": self, "dims": self.data.base.shape[1], "fields": ["text"]}


def open_sqlite(lookup: Lookup) -> SqliteStore:
    """On pysqlite3, because some builds of Python cannot load its vector extension."""
    connection = pysqlite3.connect(str(FOLDER / "sqlite.db"), isolation_level=None)
    connection.executescript("PRAGMA cache_size = -1000000; PRAGMA temp_store = MEMORY")
    # It reads "text_fields" where the other stores read "fields".
    return SqliteStore(connection, index=lookup.index | {"text_fields": ["text"]})


def open_chroma(lookup: Lookup) -> Chroma:
    settings = Settings(anonymized_telemetry=False, is_persistent=True)
    return Chroma(
        "words",
        lookup,
        str(FOLDER / "chroma"),
        client_settings=settings,
        collection_configuration={"hnsw": {"space": "cosine"}},
    )


def fill(store: Any, texts: list[str], step: int) -> None:
    for start in range(0, len(texts), step):
        rows = range(start, min(start + step, len(texts)))
        if isinstance(store, BaseStore):
            store.batch([PutOp(NAMESPACE, str(row), {"text": texts[row]}) for row in rows])
        else:
            store.add_texts([texts[row] for row in rows], ids=[*map(str, rows)])


def build(lookup: Lookup) -> None:
    """Each side loads in the largest batches that it takes."""
    texts = lookup.texts

    def sqlite() -> None:
        fill(open_sqlite(lookup), texts, 2000)

    def langgraph() -> None:
        with HardwonStore(FOLDER / "langgraph.db", index=lookup.index) as store:
            fill(store, texts, len(texts))

    def langchain() -> None:
        with HardwonVectorStore(FOLDER / "langchain.db", lookup) as store:
            fill(store, texts, len(texts))

    def chroma() -> None:
        fill(open_chroma(lookup), texts, 5000)

    FOLDER.mkdir(exist_ok=True)
    for side in (langgraph, langchain, chroma, sqlite):
        if not (done := FOLDER / f"{side.__name__}.done").exists():
            # What an interrupted load left is written over, since every side upserts.
            started = time.process_time()
            side()
            done.touch()
            print(f"{side.__name__}: loaded in {time.process_time() - started:.0f} CPU-seconds")


def measure(search: Search, lookup: Lookup, count: int) -> tuple[float, float]:
    """Median microseconds and recall, after a pass over other queries to warm the caches."""
    queries = [*itertools.islice(lookup.queries(), 4 * count)]
    for query in queries[count:] if count > 100 else queries[-1:]:
        search(query)
    found, seconds = [], []
    for query in queries[:count]:
        started = time.perf_counter()
        found.append(search(query))
        seconds.append(time.perf_counter() - started)
    return 1e6 * statistics.median(seconds), lookup.data.recall(np.array(found), K)


def compare(
    peer: str, theirs: tuple[float, float], ours: Any, search: Search, lookup: Lookup
) -> None:
    """Ours at its default, and widened until its recall is the peer's, or 0.999 of an exact one."""
    print(f"{peer}: {theirs[0]:,.0f} µs, recall {theirs[1]:.4f}")
    for expansion in EXPANSIONS:
        ours.collection.expansion_search = expansion
        micros, recall = measure(search, lookup, 500)
        is_level = recall >= min(theirs[1], 0.999)
        if is_level or expansion in (0, EXPANSIONS[-1]):
            ratio = theirs[0] / micros
            print(f"  ours, expansion {expansion}: {micros:,.0f} µs, {recall:.4f}, {ratio:.1f}x")
        if is_level:
            return


def peers(lookup: Lookup) -> None:
    def items(store: BaseStore, query: str) -> list[int]:
        return [int(item.key) for item in store.search(NAMESPACE, query=query, limit=K)]

    def documents(store: Any, query: str) -> list[int]:
        return [int(document.id) for document in store.similarity_search(query, K)]

    theirs = measure(partial(items, open_sqlite(lookup)), lookup, 5)
    with HardwonStore(FOLDER / "langgraph.db", index=lookup.index) as store:
        compare("SqliteStore", theirs, store, partial(items, store), lookup)
    with HardwonVectorStore(FOLDER / "langchain.db", lookup) as ours:
        for expansion in CHROMA_EXPANSIONS:
            # Chroma reads the setting when it loads the index.
            open_chroma(lookup)._collection.modify(configuration={"hnsw": {"ef_search": expansion}})
            SharedSystemClient.clear_system_cache()
            theirs = measure(partial(documents, open_chroma(lookup)), lookup, 500)
            compare(f"Chroma, ef {expansion}", theirs, ours, partial(documents, ours), lookup)


async def added(name: str, adapter: Callable[[], Any], beneath: Callable[[], Any]) -> None:
    """The two take turns, so that both meet the same machine."""
    seconds: tuple[list[float], list[float]] = ([], [])
    for _ in range(600):
        for call, times in zip((adapter, beneath), seconds, strict=True):
            started = time.perf_counter()
            if hasattr(result := call(), "__await__"):
                await result
            times.append(time.perf_counter() - started)
    over, under = (1e6 * statistics.median(times[200:]) for times in seconds)
    verdict = "met" if over - under < max(50, under / 5) else "MISSED"
    more = f"{over - under:+6.0f} µs {over / under - 1:+5.0%}"
    print(f"{name:44}{under:7.0f} µs {more}  {verdict}")


async def search_overheads(lookup: Lookup, graph: HardwonStore, chain: HardwonVectorStore) -> None:
    size, queries = len(chain.collection), lookup.queries()
    under = {"under": {"$contains": NAMESPACE[0]}}
    for collection in (graph.collection, chain.collection):
        collection.search_many(lookup.data.queries[:5000])
    await added(
        f"LangGraph search, {size:,} items",
        lambda: graph.search(NAMESPACE, query=next(queries), limit=K),
        lambda: graph.collection.search(next(queries), K, under, mode="vector"),
    )
    for k in (4, K):
        await added(
            f"LangChain search, {size:,} texts, k = {k}",
            lambda k=k: chain.similarity_search(next(queries), k),  # type: ignore[misc]
            lambda k=k: chain.collection.search(next(queries), k, mode="vector"),  # type: ignore[misc]
        )


async def store_overheads(lookup: Lookup, mem: hardwon.Memory) -> None:
    graph, chain = HardwonStore(mem, index={"fields": ["text"]}), HardwonVectorStore(mem)
    fill(graph, lookup.texts[:1000], 1000)
    fill(chain, lookup.texts[:1000], 1000)
    await search_overheads(lookup, graph, chain)
    await added(
        "LangGraph get", lambda: graph.get(NAMESPACE, "7"), lambda: graph.collection.get("words..7")
    )
    texts, like = iter(lookup.texts[1000:]), graph.collection.list(limit=1)[0].metadata
    await added(
        "LangGraph put",
        lambda: graph.put(NAMESPACE, uuid.uuid4().hex, {"text": next(texts)}),
        lambda: graph.collection.put(uuid.uuid4().hex, next(texts), metadata=like),
    )
    await added(
        "LangChain add_texts",
        lambda: chain.add_texts([next(texts)]),
        lambda: chain.collection.put(uuid.uuid4().hex, next(texts)),
    )
    embedder, some = LangChainEmbedder(lookup), lookup.texts[:1]
    await added("LangChain embedder", lambda: embedder(some), lambda: lookup.embed_documents(some))


async def awaited_overheads(lookup: Lookup, mem: hardwon.Memory) -> None:
    amem, session, kv = aio.wrap(mem), HardwonSession("s", mem), mem.kv
    item: Any = {"role": "user", "content": lookup.texts[0]}
    kv.set("key", item)
    log = kv.log("plain")
    await added("asyncio.to_thread alone", lambda: asyncio.to_thread(int), int)
    await added("aio kv.get", lambda: amem.kv.get("key"), lambda: kv.get("key"))
    await added(
        "Session add_items",
        lambda: session.add_items([item]),
        lambda: log.extend([item]),
    )
    await added(
        "Session get_items, 20",
        lambda: session.get_items(20),
        lambda: log.latest(20),
    )
    mem.bank.add_many({"task": text, "strategy": text} for text in lookup.texts[:300])
    tasks = iter(lookup.texts[300:])
    await added(
        "aio recall", lambda: amem.bank.recall(next(tasks)), lambda: mem.bank.recall(next(tasks))
    )
    server = build_server(mem)
    server.add_tool(lambda: 0, "nothing")
    async with Client(server) as client:
        await added("MCP SDK alone, in process", lambda: client.call_tool("nothing"), int)
        await added(
            "MCP keys", lambda: client.call_tool("keys", {"key": "key"}), lambda: kv.entry("key")
        )
        await added(
            "MCP recall",
            lambda: client.call_tool("recall", {"task": next(tasks)}),
            lambda: mem.bank.recall(next(tasks)),
        )


async def overheads(lookup: Lookup) -> None:
    """Calls on the bank use the real model."""
    print(f"{'':44}{'beneath':>10}{'added':>10}")
    with (
        HardwonStore(FOLDER / "langgraph.db", index=lookup.index) as graph,
        HardwonVectorStore(FOLDER / "langchain.db", lookup) as chain,
    ):
        await search_overheads(lookup, graph, chain)
    with tempfile.TemporaryDirectory() as folder:
        with hardwon.open(Path(folder, "small.db"), LangChainEmbedder(lookup)) as mem:
            await store_overheads(lookup, mem)
        with hardwon.open(Path(folder, "awaited.db")) as mem:
            await awaited_overheads(lookup, mem)


def main() -> None:
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
    wanted = sys.argv[1:] or ["peers", "overhead"]
    if not set(wanted) <= {"build", "peers", "overhead"}:
        sys.exit(__doc__)
    lookup = Lookup(datasets.load("wordnet"))
    build(lookup)
    if "peers" in wanted:
        peers(lookup)
    if "overhead" in wanted:
        asyncio.run(overheads(lookup))


if __name__ == "__main__":
    main()
