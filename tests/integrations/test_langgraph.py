import asyncio
import zlib
from typing import TypedDict

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

import hardwon
from hardwon import aio
from hardwon.adapters.langgraph import HardwonStore
from hardwon.errors import FilterError, InputError, MismatchError


def embed(texts):
    seeds = [zlib.crc32(text.encode()) for text in texts]
    return [np.random.default_rng(seed).standard_normal(16).tolist() for seed in seeds]


def other_embed(texts):
    return embed([text[::-1] for text in texts])


def keys(items):
    return [item.key for item in items]


labels = st.sampled_from(["a", "ab", "b", "-", "/", "%é"])
prefixes = st.lists(labels, max_size=2).map(tuple)
namespaces = st.lists(labels, min_size=1, max_size=3).map(tuple)
item_keys = st.sampled_from(["k", "", ".k", "a..k", "/"])
scalars = st.sampled_from([None, 2, 2.0, 3, "x", "y", True, [2, "x"], []])
numbers = st.sampled_from([-1, 0, 2, 2.5, 7])
values = st.fixed_dictionaries(
    # InMemoryStore fails on a range over a missing field, and on one text in two fields.
    {"n": numbers, "title": st.sampled_from(["fox", "owl", "elk"])},
    optional={
        "s": scalars,
        "$odd": scalars,
        "deep": st.fixed_dictionaries({}, optional={"s": scalars}),
        "notes": st.lists(st.sampled_from(["sun", "rain", "snow"]), unique=True),
    },
)
tests = scalars | st.dictionaries(st.sampled_from(["$eq", "$ne"]), scalars, min_size=1)
ranges = st.sampled_from(["$gt", "$gte", "$lt", "$lte"])
filters = st.fixed_dictionaries(
    {},
    optional={
        "n": numbers | st.dictionaries(ranges, numbers | numbers.map(str), min_size=1),
        "s": tests,
        "$odd": tests,
        "deep": st.fixed_dictionaries({}, optional={"s": tests}),
    },
)
indexes = st.sampled_from([None, None, False, ["notes[*]"], ["deep", "n"], ["absent"]])
writes = st.lists(
    st.tuples(namespaces, item_keys, st.none() | values | values, indexes), min_size=4, max_size=25
)
patterns = st.lists(labels | st.just("*"), max_size=2).map(tuple)


def described(items):
    return sorted(((i.namespace, i.key, i.value, i.score) for i in items), key=lambda i: i[:2])


@settings(max_examples=25, phases=[Phase.generate])  # Shrinking a store takes minutes.
@given(writes, st.data())
def test_agrees_with_the_in_memory_store(engine, writes, data):
    index = {"embed": embed, "dims": 16, "fields": ["title", "notes[*]"]}
    with HardwonStore(":memory:", index=index) as ours:
        latest = {}
        for namespace, key, value, fields in writes:
            ours.batch([PutOp(namespace, key, value, fields)])
            latest[namespace, key] = (value, fields)
        # Built afresh, since InMemoryStore keeps stale vectors and emptied namespaces.
        theirs = InMemoryStore(index=index)
        for (namespace, key), (value, fields) in latest.items():
            if value is not None:
                theirs.put(namespace, key, value, fields)
        for _ in range(3):
            asked = {"prefix": data.draw(patterns), "suffix": data.draw(patterns)}
            asked |= {"max_depth": data.draw(st.none() | st.integers(1, 3))}
            asked |= {"offset": data.draw(st.integers(0, 2)), "limit": data.draw(st.integers(1, 9))}
            assert ours.list_namespaces(**asked) == theirs.list_namespaces(**asked)
        assert ours.list_namespaces() == theirs.list_namespaces()
        for _ in range(8):
            prefix = data.draw(st.just(()) | prefixes)
            asked = {"filter": data.draw(st.none() | filters)}
            asked |= {"query": data.draw(st.sampled_from([None, "fox", "rain"]))}
            found = ours.search(prefix, limit=99, **asked)
            expected = theirs.search(prefix, limit=99, **asked)
            assert [i[:3] for i in described(found)] == [i[:3] for i in described(expected)]
            for order in (lambda items: [i.score for i in items], described):
                pairs = zip(order(found), order(expected), strict=True)
                for one, other in ((a[3], b[3]) if type(a) is tuple else (a, b) for a, b in pairs):
                    assert one == (other and pytest.approx(other, abs=1e-5))
            starts = range(0, len(found) + 1, 3)
            pages = [ours.search(prefix, limit=3, offset=at, **asked) for at in starts]
            assert described(item for page in pages for item in page) == described(found)
        for (namespace, key), (value, _) in latest.items():
            assert getattr(ours.get(namespace, key), "value", None) == value


def test_a_real_graph_remembers_across_restarts(engine, path, minilm):
    class State(TypedDict):
        said: str
        reply: str

    def chat(state: State, runtime: Runtime):
        known = runtime.store.search(("users", "u1"), query=state["said"], limit=1)
        runtime.store.put(("users", "u1"), state["said"], {"text": state["said"]})
        return {"reply": known[0].value["text"] if known else ""}

    builder = StateGraph(State).add_node(chat).add_edge(START, "chat")
    with HardwonStore(path, index={"embed": minilm, "fields": ["text"]}) as store:
        for said in ("I am allergic to peanuts", "My laptop runs Debian"):
            builder.compile(store=store).invoke({"said": said})
    with HardwonStore(path, index={"embed": minilm, "fields": ["text"]}) as store:
        asked = builder.compile(store=store).ainvoke({"said": "Which foods must I avoid?"})
        assert asyncio.run(asked)["reply"] == "I am allergic to peanuts"


@pytest.mark.parametrize("index", [None, False])
def test_ttl_is_in_minutes_refreshes_and_needs_no_sweep(mem, clock, index):
    store = HardwonStore(mem, ttl={"default_ttl": 10})
    for key in ("got", "searched", "peeked"):
        store.put(("n", key), key, {"text": key}, index)
    store.put(("n", "forever"), "forever", {"text": "x"}, index, ttl=None)
    clock.advance(9 * 60)
    assert store.get(("n", "got"), "got")
    assert store.search(("n", "searched"), query="searched")
    assert store.get(("n", "peeked"), "peeked", refresh_ttl=False)
    clock.advance(2 * 60)
    assert store.get(("n", "peeked"), "peeked") is None
    assert len(store.search(("n",), refresh_ttl=False)) == 3
    clock.advance(9 * 60)
    assert keys(store.search(("n",))) == keys(store.search((), query="got")) == ["forever"]
    assert store.list_namespaces() == [("n", "forever")]


def test_an_update_keeps_created_at_and_drops_old_vectors(mem):
    store = HardwonStore(mem, index={"fields": ["notes[*]"]})
    store.put(("n",), "k", {"notes": ["red fox", "blue whale"]})
    first = store.get(("n",), "k")
    assert store.search(("n",), query="blue whale")[0].score == pytest.approx(1, abs=1e-5)
    store.put(("n",), "k", {"notes": ["red fox"]})
    assert store.search(("n",), query="blue whale")[0].score < 0.6
    second = store.get(("n",), "k")
    assert second.created_at == first.created_at < second.updated_at
    for index in (False, None):  # It moves between the two collections.
        store.put(("n",), "k", {"notes": ["red fox"]}, index)
        assert [item.created_at for item in store.search(("n",))] == [first.created_at]


def test_hybrid_search_and_no_index(mem, words):
    plain = HardwonStore(mem, index=False, collection="plain")
    plain.put(("n",), "k", {"text": "never embedded"})
    assert [item.score for item in plain.search(("n",), query="embedded")] == [None]
    assert words.seen == []
    HardwonStore(mem).put(("n",), "k", {"text": "error E1234 in billing"})
    by_meaning, hybrid = (
        HardwonStore(mem, hybrid=flag).search((), query="E1234")[0].score for flag in (False, True)
    )
    assert hybrid > by_meaning


def test_a_batch_reads_first_and_writes_all_or_nothing(mem):
    store = HardwonStore(mem)
    assert store.batch([PutOp(("n",), "a", {"v": 1}), GetOp(("n",), "a")]) == [None, None]
    with pytest.raises(InputError, match="'bad'"):
        store.batch([PutOp(("n",), "a", None), PutOp(("n",), "bad", {"v": object()})])
    assert keys(store.search(("n",))) == ["a"]


def test_bad_input_is_named(mem):
    store = HardwonStore(mem)
    store.put(("n",), "a", {"v": 1})
    with pytest.raises(FilterError, match="unknown operator"):
        store.search(("n",), filter={"v": {"$near": 1}})
    with pytest.raises(InputError, match="list of paths"):
        store.put(("n",), "a", {"v": 1}, index="v")
    with pytest.raises(InputError, match="default_ttl"):
        HardwonStore(mem, ttl={"default": 1})
    with pytest.raises(InputError, match="embedder already"):
        HardwonStore(mem, index={"embed": embed})
    with pytest.raises(InputError, match="no name"):
        HardwonStore(":memory:", index={"embed": lambda texts: embed(texts)})


def test_another_model_is_refused(engine, path):
    with HardwonStore(path, index={"embed": embed}) as store:
        store.put(("n",), "a", {"v": 1})
    with pytest.raises(MismatchError, match=r":embed.*:other_embed.*reembed"):
        HardwonStore(path, index={"embed": other_embed})
    with HardwonStore(path) as store, pytest.raises(MismatchError, match="MiniLM"):
        store.search(("n",), query="v")


def test_reembedding_keeps_each_field_apart(engine, path, words):
    with HardwonStore(path, index={"embed": embed, "fields": ["a", "b"]}) as store:
        store.put(("n",), "k", {"a": "red fox", "b": "blue whale"})
    with hardwon.open(path) as mem:
        mem.reembed(words)
    with HardwonStore(path, index={"embed": words}) as store:
        assert store.search((), query="blue whale")[0].score == pytest.approx(1, abs=1e-5)


@pytest.mark.asyncio
async def test_async_calls_join_a_transaction(mem):
    amem = aio.wrap(mem)
    store = HardwonStore(amem)
    with pytest.raises(LookupError):
        async with amem.transaction():
            await store.aput(("n",), "a", {"v": 1})
            assert keys(await store.asearch(("n",), query="v")) == ["a"]
            raise LookupError
    assert await store.aget(("n",), "a") is None


def test_no_query_finds_one_users_items_whatever_the_collection_is_called(mem):
    HardwonStore(mem, collection="profiles").put(("users", "ann"), "diet", {"text": "no peanuts"})
    assert mem.query("no peanuts", sources=["collection:profiles"])
    assert mem.query("no peanuts") == []
