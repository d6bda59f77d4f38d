import warnings

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tests import integration_tests

from hardwon import aio
from hardwon.adapters.langchain import HardwonRetriever, HardwonVectorStore
from hardwon.errors import FilterError, InputError, MismatchError

# The standard suites mix plain and async tests in one class, which the mark has to cover whole.
pytestmark = pytest.mark.filterwarnings("ignore:.*but it is not an async function")

TEXTS = ["red fox runs", "red fox runs fast", "red whale swims", "grey stone"]


@pytest.mark.asyncio
class TestStandardVectorStore(integration_tests.VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, engine, path):
        with HardwonVectorStore(path, self.get_embeddings()) as store:
            yield store


@pytest.mark.asyncio
class TestStandardRetriever(integration_tests.RetrieversIntegrationTests):
    retriever_constructor = HardwonRetriever
    retriever_query_example = "red fox"

    @pytest.fixture(autouse=True)
    def _filled(self, mem):
        mem.collection("notes").put(list("abcd"), TEXTS)
        self.memory = mem

    @property
    def retriever_constructor_params(self):
        return {"memory": self.memory}


class Unit(Embeddings):
    def __init__(self, model="a"):
        self.model = model

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        vector = DeterministicFakeEmbedding(size=24).embed_query(text)
        return (vector / np.linalg.norm(vector)).tolist()


@pytest.fixture
def store(mem):
    metadata = [{"user": user, "n": n} for n, user in enumerate("aabb")]
    return HardwonVectorStore.from_texts(TEXTS, None, metadata, ids=list("0123"), memory=mem)


def ids(documents):
    return [document.id for document in documents]


def test_filters_apply_to_every_search(store, words):
    wanted, vector = {"user": "b", "n": {"$lt": 3}}, words(["red fox"])[0].tolist()
    assert ids(store.similarity_search("red fox", filter=wanted)) == ["2"]
    assert ids(store.similarity_search_by_vector(vector, filter=wanted)) == ["2"]
    assert ids(store.max_marginal_relevance_search_by_vector(vector, filter=wanted)) == ["2"]
    assert ids(store.as_retriever(search_kwargs={"filter": wanted}).invoke("red fox")) == ["2"]
    with pytest.raises(InputError, match="filters"):
        store.similarity_search("red fox", filters=wanted)


def test_deleting_by_filter_spares_the_rest_and_everything_is_refused(store):
    for everything in ({}, {"filter": {}}):
        with pytest.raises(FilterError):
            store.delete(**everything)
    store.delete([])
    store.delete(filter={"user": "a"})
    assert ids(store.get_by_ids(list("0123"))) == ["2", "3"]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("metric", ["cos", "ip", "l2sq"])
def test_an_exact_match_scores_highest_and_survives_a_threshold(engine, path, metric, hybrid):
    texts = [f"note number{number}" for number in range(30)]
    options = {"memory": path, "metric": metric, "hybrid": hybrid}
    with HardwonVectorStore.from_texts(texts, Unit(), **options) as store:
        retriever = store.as_retriever(
            search_type="similarity_score_threshold", search_kwargs={"score_threshold": 1.0}
        )
        for text in texts:
            with warnings.catch_warnings(action="error"):
                found = store.similarity_search_with_relevance_scores(text, k=30)
            scores = [score for _, score in found]
            assert scores[0] == 1 and (hybrid or scores == sorted(scores, reverse=True))
            assert [document.page_content for document in retriever.invoke(text)] == [text]
            assert store.similarity_search(text, score_threshold=1.0) == [found[0][0]]


@pytest.mark.parametrize("lambda_mult", [0.0, 0.3, 0.7, 1.0])
def test_scores_and_mmr_agree_with_langchains_own_store(engine, path, lambda_mult):
    texts = [f"text {number}" for number in range(60)]
    theirs = InMemoryVectorStore.from_texts(texts, Unit(), ids=texts)
    with HardwonVectorStore.from_texts(texts, Unit(), ids=texts, memory=path) as ours:
        for query in ("one", "two", "three"):
            stores = (ours, theirs)
            one, other = (
                s.max_marginal_relevance_search(query, 5, 15, lambda_mult) for s in stores
            )
            assert one == other
            one, other = (s.similarity_search_with_score(query, 5) for s in stores)
            assert one == [(found, pytest.approx(score, abs=1e-5)) for found, score in other]


def test_another_model_of_the_same_size_is_refused(engine, path):
    HardwonVectorStore.from_texts(TEXTS, Unit("small"), memory=path).close()
    with pytest.raises(MismatchError, match=r"Unit:small.*Unit:large.*reembed"):
        HardwonVectorStore(path, Unit("large"))


def test_the_indexing_api_works(mem):
    store, manager = HardwonVectorStore(mem), InMemoryRecordManager("notes")
    for texts in (TEXTS, TEXTS[:1]):
        index(
            [Document(text) for text in texts], manager, store, cleanup="full", key_encoder="sha256"
        )
    assert [found.page_content for found in store.similarity_search("stone")] == TEXTS[:1]


def test_documents_expire(mem, clock):
    store = HardwonVectorStore(mem)
    added = store.add_documents([Document("brief")], ttl=5)
    clock.advance(6)
    assert store.get_by_ids(added) == store.similarity_search("brief") == []


def test_the_retriever_spans_the_memory(mem, store):
    mem.bank.add("red fox", "set a humane trap")
    found = HardwonRetriever(memory=mem, k=9).invoke("red fox")
    assert {one.metadata["hardwon_source"] for one in found} == {"pattern", "collection:langchain"}
    assert ids(HardwonRetriever(memory=mem, score_threshold=1.0).invoke("grey stone")) == ["3"]


@pytest.mark.asyncio
async def test_async_calls_join_a_transaction(mem, store):
    amem = aio.wrap(mem)
    with pytest.raises(LookupError):
        async with amem.transaction():
            await store.aadd_documents([Document("green newt", id="new")])
            assert ids(await store.as_retriever(search_type="mmr").ainvoke("newt"))[0] == "new"
            assert ids(await HardwonRetriever(memory=amem).ainvoke("green newt"))[0] == "new"
            await HardwonVectorStore.afrom_documents([Document("elk", id="elk")], None, memory=amem)
            assert ids(await store.aget_by_ids(["elk"])) == ["elk"]
            raise LookupError
    assert await store.aget_by_ids(["new", "elk"]) == []
