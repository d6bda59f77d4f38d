import numpy as np
import pytest

from hardwon import errors

TEXTS = {
    "apostrophe": "Please don't restart the queue",
    "cpp": "The parser is written in C++ now",
    "c": "The driver is written in C",
    "csharp": "The client is written in C#",
    "hyphen": "payment-service timed out",
    "payment": "A service for each payment",
    "operator": "Flags combine with bitwise AND",
    "quote": 'She wrote " and left',
    "chinese": "我们明天在北京开会讨论预算",
    "japanese": "東京でデータベースを移行しました",
    "accent": "Le café est fermé",
    "hindi": "डेटाबेस धीमा है",
    "emoji": "Shipped 🚀",
}


@pytest.fixture
def notes(mem):
    notes = mem.collection("notes")
    notes.put(TEXTS, TEXTS.values())
    return notes


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("don't", "apostrophe"),
        ("don’t", "apostrophe"),
        ("C++", "cpp"),
        ("c#", "csharp"),
        ("C", "c"),
        ("payment-service", "hyphen"),
        ("北京", "chinese"),
        ("算", "chinese"),
        ("データベース", "japanese"),
        ("CAFE", "accent"),
        ("धीमा", "hindi"),
        ("restarting", "apostrophe"),
        ("bitwise AND", "operator"),
    ],
)
def test_keywords_are_found(notes, query, expected):
    assert notes.search(query, mode="keyword")[0].id == expected


@pytest.mark.parametrize("query", ['"', "AND", "NOT", "*", "a:b", "NEAR(", "^x", "\0x", "-", "🚀"])
def test_query_syntax_stays_text(notes, query):
    assert len(notes.search(query, 3)) == 3
    found = {hit.id for hit in notes.search(query, mode="keyword")}
    assert found <= {"operator", "quote", "emoji"}
    assert query != "AND" or found == {"operator", "quote"}


def test_a_keyword_only_match_can_come_first(mem):
    vectors = np.random.default_rng(0).standard_normal((200, 64)) + 0.6
    vectors[0] = np.resize([1, -1], 64)
    texts = ["raised E4021 at start", *(f"routine entry {row}" for row in range(1, 200))]
    logs = mem.collection("logs")
    logs.put(map(str, range(200)), texts, vectors)
    query = np.resize([1, 1, 1, 0], 64) + np.random.default_rng(1).standard_normal(64) * 2
    assert "0" not in [hit.id for hit in logs.search(query, 20)]
    assert logs.search("E4021", vector=query)[0].id == "0"
    assert [(hit.id, hit.similarity) for hit in logs.search("E4021")] == [("0", None)]


def test_common_words_still_match_when_nothing_else_does(mem):
    logs = mem.collection("logs")
    texts = [f"common entry{row}" for row in range(1500)]
    metadata = [{"row": row} for row in range(1500)]
    logs.put(map(str, range(1500)), texts, np.ones((1500, 2)), metadata)
    assert len(logs.search("common", 7)) == 7
    assert [hit.id for hit in logs.search("common entry3", 1)] == ["3"]
    assert [hit.id for hit in logs.search("common entry3", 1, {"row": 9})] == ["9"]


@pytest.mark.parametrize("metric", ["cos", "ip", "l2sq"])
def test_the_exact_match_scores_highest_and_survives_a_threshold(mem, metric):
    vectors = np.random.default_rng(0).standard_normal((30, 48))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    points = mem.collection("points", metric)
    points.put(map(str, range(30)), [f"word{row}" for row in range(30)], vectors)
    perfect = 0 if metric == "l2sq" else 1
    for row in range(30):
        assert [hit.id for hit in points.search(vectors[row], min_score=perfect)] == [str(row)]
    assert [hit.id for hit in points.search("word4", vector=vectors[4], min_score=0.9)] == ["4"]


def test_diversity_skips_near_copies(mem):
    points = mem.collection("points")
    points.put(["a", "copy", "other"], vectors=[[1, 0.1, 0], [1, 0.11, 0], [0.7, -0.5, 0.5]])
    assert [hit.id for hit in points.search([1, 0, 0], 2)] == ["a", "copy"]
    assert [hit.id for hit in points.search([1, 0, 0], 2, diversity=0.6)] == ["a", "other"]


def test_a_reranker_orders_the_candidates(notes):
    hits = notes.search("written", 2, rerank=lambda _, hits: [-len(hit.text) for hit in hits])
    assert [(hit.id, hit.score) for hit in hits] == [("emoji", -9), ("chinese", -13)]
    with pytest.raises(errors.InputError, match="1 scores"):
        notes.search("written", rerank=lambda *_: [1.0])


def test_meaning_is_found_without_shared_words(real_mem):
    notes = real_mem.collection("notes")
    notes.put(["auth", "food"], ["Verify JWT credentials on sign-in", "Simmer the tomato sauce"])
    assert notes.search("secure user login")[0].id == "auth"
    assert notes.search("cooking dinner")[0].id == "food"


def test_a_long_text_is_found_by_its_end_and_returned_once(real_mem):
    filler = " ".join(f"Invoice {number} was paid by bank transfer." for number in range(150))
    ending = "Molten lava poured from the volcano and buried the village in ash. " * 3
    notes = real_mem.collection("notes")
    notes.put(
        ["long", "short"], [f"{filler} {ending}", "A hill by the sea"], metadata=[{"n": 1}] * 2
    )
    assert notes.search("an eruption", mode="vector")[0].id == "long"
    for where in (None, {"n": 1}):
        assert [hit.id for hit in notes.search("paying bills", where=where)] == ["long", "short"]
    assert notes.count({"n": 1}) == 2
    notes.delete("long")
    assert [hit.id for hit in notes.search("an eruption")] == ["short"]


def conversation(mem, order):
    """Forty topics of five turns each. Turn 100 asks, and turn 101 answers in other words."""
    random = np.random.default_rng(0)
    vectors = np.repeat(random.standard_normal((40, 64)), 5, axis=0)
    vectors += random.standard_normal((200, 64))
    query = vectors[100] = random.standard_normal(64)
    chat = mem.collection("chat")
    texts = ["which venue" if row == 100 else f"turn{row}" for row in order]
    chat.put(map(str, order), texts, vectors[order], [{"odd": bool(row % 2)} for row in order])
    return lambda **options: [hit.id for hit in chat.search("venue", 3, vector=query, **options)]


def test_in_a_conversation_a_hit_lends_credit_to_the_turns_beside_it(mem):
    search = conversation(mem, list(range(200)))
    assert (search()[0], set(search())) == ("100", {"99", "100", "101"})
    assert set(search(where={"odd": False})) == {"98", "100", "102"}
    assert not {"99", "101"} & set(search(context=0))


def test_records_in_no_order_lend_nothing(mem):
    search = conversation(mem, np.random.default_rng(1).permutation(200).tolist())
    assert search() == search(context=0) != search(context=0.6)


def test_one_users_texts_do_not_weigh_anothers(mem):
    notes = mem.collection("notes")
    texts = ["kiwi", "lime", "lime", "lime", *["kiwi"] * 50]
    metadata = [{"mine": row < 4} for row in range(54)]
    notes.put(map(str, range(54)), texts, np.ones((54, 2)), metadata)
    assert notes.search("kiwi lime", where={"mine": True})[0].text == "kiwi"
    assert notes.search("kiwi lime")[0].text == "lime"


def test_the_grammar_of_a_question_does_not_outrank_its_meaning(real_mem):
    texts = {
        "bread": "How do I bake sourdough bread at home",
        "auth": "Rotate JWT signing keys and hash passwords with argon2",
        "cat": "The cat is on the mat and it is asleep",
        "pool": "Postgres connection pool exhausted under load",
    }
    notes = real_mem.collection("notes")
    notes.put(texts, texts.values())
    assert notes.search("how do I secure user login")[0].id == "auth"
    assert notes.search("why is it that the database times out")[0].id == "pool"


def test_function_words_count_alone_as_acronyms_and_to_fill_a_page(mem):
    texts = {"it": "ask IT", "hamlet": "to be or not to be", "ice": "ice", "how": "how do I"}
    notes = mem.collection("notes")
    notes.put(texts, texts.values(), np.ones((4, 2)))
    assert notes.search("to be", 1, vector=[1, 1])[0].id == "hamlet"
    assert notes.search("the IT desk", 1, vector=[1, 1])[0].score > 1.1
    assert [hit.id for hit in notes.search("how do I get ice")] == ["ice", "how"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("see issue#123", "issue"),
        ("count++ in a loop", "count"),
        ("Hauptstraße", "HAUPTSTRASSE"),
        ("soft\N{SOFT HYPHEN}ware", "software"),
        ("a " * 5000, "a-" * 200_000),
    ],
    ids=["number sign", "increment", "sharp s", "soft hyphen", "endless phrase"],
)
def test_a_word_is_found_however_it_is_written(mem, text, query):
    notes = mem.collection("notes")
    notes.put("a", text, np.ones(2))
    assert [hit.id for hit in notes.search(query)] == ["a"]


def test_keyword_search_gives_the_best_hits_though_it_does_not_score_them_all(mem):
    random = np.random.default_rng(0)
    rows = [(300 ** random.random(random.integers(2, 30))).astype(int) for _ in range(1000)]
    texts = [" ".join(f"w{number}" for number in row) for row in rows]
    notes = mem.collection("notes")
    notes.put(map(str, range(1000)), texts, random.standard_normal((1000, 2)))
    for _ in range(20):
        query = " ".join(f"w{number}" for number in random.integers(8, 80, size=6))
        assert notes.search(query, 3) == notes.search(query, 50)[:3]
