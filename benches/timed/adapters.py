"""Operations on the bare index, and through the adapters and asyncio."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import hardwon
from benches.timed.inputs import NDIM
from benches.timed.scene import Operation as Op
from benches.timed.scene import Operations, Scene
from benches.timed.storing import USER
from hardwon import aio
from hardwon.adapters import hnswlib


def index(s: Scene) -> Operations:
    index, path = hardwon.Index(ndim=NDIM, metric="cos"), s.folder / "vectors.hardwon"
    vectors = s.inputs.vectors(s.rows)

    def vector() -> Any:
        return s.inputs.vectors(1)[0]

    def spare() -> int:
        index.add(s.rows, vector())
        return s.rows

    def rename_and_back(key: int) -> None:
        index.rename(key, s.rows + 1)
        index.rename(s.rows + 1, key)

    yield Op("index.add all", lambda _: index.add(np.arange(s.rows), vectors), job="once")
    yield Op("index.search", lambda x: index.search(x, 10), prepare=vector)
    yield Op("index.add", lambda x: index.add(s.row(), x), prepare=vector)
    yield Op("index.remove", index.remove, prepare=spare)
    yield Op("index.rename and back", rename_and_back, prepare=s.row)
    for method in ("get", "contains", "count"):
        yield Op(f"index.{method}", getattr(index, method), prepare=s.row)
    yield Op("index.__len__", lambda _: len(index))
    yield Op("index.pairwise_distance", lambda x: index.pairwise_distance(x, 0), prepare=s.row)
    yield Op("index.save", lambda _: index.save(path), job="rows")
    yield Op("index.metadata", lambda _: hardwon.Index.metadata(path))
    yield Op("index.restore", lambda _: hardwon.Index.restore(path), job="rows")
    yield Op("index.load", lambda _: index.load(path), job="rows")
    yield Op("index.view", lambda _: index.view(path), job="rows")
    yield Op("index.copy", lambda _: index.copy(), job="rows")
    yield Op("index.clear", lambda _: index.clear(), job="once")
    yield Op("index.reset", lambda _: index.reset(), prepare=lambda: index.load(path), job="once")
    yield Op(
        "hardwon.similarity", lambda x: hardwon.similarity(x, vectors), prepare=vector, job="rows"
    )


def hnsw(s: Scene) -> Operations:
    graph, path = hnswlib.Index("cosine", NDIM), str(s.folder / "vectors.bin")
    labels = iter(range(s.rows))

    def marked() -> int:
        graph.mark_deleted(label := next(labels))
        return label

    yield Op("hnswlib.init_index", lambda _: graph.init_index(s.rows), job="once")
    yield Op(
        "hnswlib.add_items", graph.add_items, prepare=lambda: s.inputs.vectors(s.rows), job="once"
    )
    yield Op(
        "hnswlib.knn_query", lambda x: graph.knn_query(x, 10), prepare=lambda: s.inputs.vectors(1)
    )
    yield Op("hnswlib.get_items", lambda x: graph.get_items([x]), prepare=s.row)
    yield Op("hnswlib.mark_deleted", graph.mark_deleted, prepare=lambda: next(labels))
    yield Op("hnswlib.unmark_deleted", graph.unmark_deleted, prepare=marked)
    for method, value in (("set_ef", 50), ("set_num_threads", 1), ("resize_index", 2 * s.rows)):
        yield Op(f"hnswlib.{method}", getattr(graph, method), prepare=lambda value=value: value)
    yield Op("hnswlib.get_current_count", lambda _: graph.get_current_count())
    yield Op("hnswlib.get_max_elements", lambda _: graph.get_max_elements())
    yield Op("hnswlib.get_ids_list", lambda _: graph.get_ids_list(), job="rows")
    yield Op("hnswlib.index_file_size", lambda _: graph.index_file_size(), job="rows")
    yield Op("hnswlib.save_index", lambda _: graph.save_index(path), job="rows")
    yield Op(
        "hnswlib.load_index", lambda _: hnswlib.Index("cosine", NDIM).load_index(path), job="rows"
    )


def _waited(runner: asyncio.Runner, name: str, call: Callable[[Any], Any], **options: Any) -> Op:
    async def wait(value: object) -> None:
        await call(value)

    return Op(name, lambda x: runner.get_loop().run_until_complete(wait(x)), **options)


def _closing(name: str, make: Callable[[], Any]) -> Op:
    return Op(f"{name}.close", lambda x: x.close(), prepare=make)


def langchain(s: Scene) -> Operations:
    from hardwon.adapters.langchain import HardwonRetriever, HardwonVectorStore

    store = HardwonVectorStore(s.mem, collection="notes")

    def vector() -> list[float]:
        return s.inputs.vectors(1)[0].tolist()

    uses = [
        ("similarity_search", None, {}),
        ("similarity_search_by_vector", vector, {}),
        ("similarity_search_with_score filtered", None, {"filter": USER}),
        ("similarity_search_with_relevance_scores", None, {}),
        ("max_marginal_relevance_search", None, {}),
        ("max_marginal_relevance_search_by_vector", vector, {}),
        ("get_by_ids", lambda: [s.id()], {}),
        ("add_texts", lambda: s.inputs.texts(1), {}),
        ("delete", lambda: store.add_texts(s.inputs.texts(1)), {}),
        ("from_texts 1", lambda: s.inputs.texts(1), {"embedding": None, "memory": s.mem}),
    ]
    with asyncio.Runner() as runner:
        for use, prepare, options in uses:
            method = use.split()[0]
            plain, awaited = (partial(getattr(store, a + method), **options) for a in ("", "a"))
            yield Op(f"langchain.{use}", plain, prepare=prepare)
            yield _waited(runner, f"langchain.a{use}", awaited, prepare=prepare)
        retriever = HardwonRetriever(memory=s.mem)
        yield Op("retriever.invoke", retriever.invoke)
        yield _waited(runner, "retriever.ainvoke", retriever.ainvoke)
    yield _closing("langchain", lambda: HardwonVectorStore(s.mem))


def langgraph(s: Scene) -> Operations:
    from langgraph.store.base import PutOp

    from hardwon.adapters.langgraph import HardwonStore

    store, user = HardwonStore(s.mem, index={"fields": ["text"]}), ("users", "7")

    def puts() -> list[PutOp]:
        return [
            PutOp(("users", str(row % 50)), f"r{row}", {"text": text, "rank": row % 5})
            for row, text in enumerate(s.inputs.texts(s.rows))
        ]

    def spare() -> None:
        store.put(user, "spare", {"text": s.inputs.text()})

    yield Op("langgraph.batch of all puts", store.batch, prepare=puts, job="once")
    yield Op("langgraph.get", lambda _: store.get(user, "r7"))
    yield Op("langgraph.put", lambda x: store.put(user, s.fresh(), {"text": x}))
    yield Op("langgraph.search", lambda x: store.search(user, query=x))
    yield Op("langgraph.search with no query", lambda _: store.search(user))
    yield Op("langgraph.search by filter", lambda _: store.search(("users",), filter={"rank": 2}))
    yield Op("langgraph.list_namespaces", lambda _: store.list_namespaces())
    yield Op("langgraph.delete", lambda _: store.delete(user, "spare"), prepare=spare)
    with asyncio.Runner() as runner:
        yield _waited(runner, "langgraph.abatch of a get", lambda _: store.aget(user, "r7"))
    yield _closing("langgraph", lambda: HardwonStore(s.mem))


def awaited(s: Scene) -> Operations:
    from hardwon.adapters.openai_agents import HardwonSession

    session, mem = HardwonSession("user", s.mem), aio.wrap(s.mem)

    def messages(count: int) -> list[Any]:
        return [{"role": "user", "content": text} for text in s.inputs.texts(count)]

    with asyncio.Runner() as runner:
        op = partial(_waited, runner)
        yield op(
            "session.add_items all", session.add_items, prepare=lambda: messages(s.rows), job="once"
        )
        yield op("session.add_items", session.add_items, prepare=lambda: messages(1))
        yield op("session.get_items 20", lambda _: session.get_items(20))
        yield op("session.pop_item", lambda _: session.pop_item())
        yield op("session.clear_session", lambda _: session.clear_session(), job="once")
        yield op("aio.kv.get", mem.kv.get, prepare=s.id)
        yield op("aio.bank.recall", mem.bank.recall)
    yield _closing("session", lambda: HardwonSession("user", s.mem))
