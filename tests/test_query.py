import numpy as np
import pytest

import hardwon
from hardwon import errors


def test_one_ranking_names_each_source(real_mem):
    real_mem.kv.set("login", "Users sign in with OAuth tokens")
    real_mem.kv.set("lunch", "Tomato soup on Fridays")
    real_mem.bank.add("Add authentication to the API", "Check a JWT on each request")
    real_mem.experiences.record("Fix password authentication", "Reset the hash", success=True)
    real_mem.collection("docs").put("mfa", "Two-factor login protects accounts")
    real_mem.collection("own").put("sso", "Single sign-on authentication", np.ones(3))
    hits = real_mem.query("authentication")
    sources = {"kv", "pattern", "experience", "collection:docs", "collection:own"}
    assert sorted(hit.source for hit in hits) == sorted(sources)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert {hit.id for hit in real_mem.query("authentication", sources=["collection"])} == {
        "mfa",
        "sso",
    }
    with pytest.raises(errors.InputError, match="unknown source"):
        real_mem.query("authentication", sources=["keys"])


def test_the_same_text_comes_once(mem):
    mem.collection("one").put("a", "Rotate the keys")
    mem.collection("two").put("b", "rotate  the keys")
    assert len(mem.query("rotate keys")) == 1


def test_changed_and_deleted_keys_follow(mem):
    mem.kv.set("plan", "walrus")
    assert mem.query("walrus")[0].id == "plan"
    mem.kv.set("plan", "penguin")
    assert "walrus" not in str(mem.query("walrus plan"))
    assert mem.query("penguin")[0].text == "plan: penguin"
    mem.kv.delete("plan")
    assert mem.query("penguin") == []


def test_secrets_are_masked_in_queries_only(mem, words):
    token = "sk-ant-api03-" + "a1B2" * 12
    mem.kv.set("deploy key", token)
    mem.kv.set("deploy_password", "hunter2hunter2")
    mem.kv.set("deploy settings", {"host": "db", "password": "swordfish99"})
    mem.collection("notes").put("n", f"deploy with {token}", np.ones(2), {"password": "tr0ub4dor"})
    hits = mem.query("deploy")
    assert len(hits) == 4
    for secret in (token, "hunter2", "swordfish99", "tr0ub4dor"):
        assert secret not in str(hits)
    assert "swordfish99" not in str(words.seen)
    assert mem.kv.get("deploy key") == token


@pytest.mark.parametrize(
    ("key", "value", "namespace"),
    [
        ("deploy_password", "correct horse battery staple", "default"),
        ("deploy/api_key", "horse", "default"),
        ("deploy", "horse", "secrets"),
        ("deploy", {"headers": {"Authorization": "horse"}}, "default"),
    ],
)
def test_a_name_alone_marks_a_secret(mem, words, key, value, namespace):
    mem.kv.set(key, value, namespace)
    (hit,) = mem.query("deploy")
    assert "horse" not in str(hit) + str(words.seen)


def test_a_note_under_a_secret_name_stays_searchable(mem):
    mem.kv.set("reset-password", "Send a link by mail, and let that walrus expire after one hour")
    assert "walrus" in mem.query("walrus")[0].text


def test_secrets_of_a_collection_reach_neither_hits_nor_model(mem, words):
    metadata = {"password": "correct horse battery", "db": {"secret": 90210417}}
    mem.collection("own").put("a", "deploy with password=swordfish99", np.ones(2), metadata)
    (hit,) = mem.query("deploy")
    for secret in ("horse", "90210417", "swordfish99"):
        assert secret not in str(hit) + str(words.seen)


def test_copies_do_not_crowd_other_texts_out(mem):
    texts = ["rotate keys"] * 300 + ["rotate keys monthly", "rotate keys weekly"]
    mem.collection("notes").put([str(number) for number in range(302)], texts)
    assert len(mem.query("rotate keys", k=3)) == 3


def test_a_long_text_without_our_vectors_is_judged_where_it_matches(mem, words):
    mem.collection("own").put("a", "filler " * 20_000 + "walrus tusk " * 80, np.ones(2))
    assert mem.query("walrus")[0].score > 0.7
    assert sum(map(len, words.seen)) < 2000


def test_sources_are_any_iterable_of_names(mem):
    mem.kv.set("plan", "walrus")
    assert len(mem.query("walrus", sources=iter(["kv"]))) == 1
    with pytest.raises(errors.InputTypeError, match="sources"):
        mem.query("walrus", sources=5)


def test_a_script_that_the_model_cannot_read_is_ranked_by_its_words(real_mem):
    texts = {"slow": "ฐานข้อมูลช้ามาก", "weather": "วันนี้อากาศดี", "ship": "🚀", "zh": "数据库连接超时"}
    real_mem.collection("notes").put(texts, texts.values())
    assert [hit.id for hit in real_mem.query("อากาศ")] == ["weather"]
    assert [hit.id for hit in real_mem.query("数据库的连接")] == ["zh"]
    assert real_mem.query("🎉") == []


def test_a_question_finds_what_its_telling_words_find(real_mem):
    real_mem.bank.add("Speed up slow SQL report", "Add a covering index on orders")
    real_mem.bank.add("How do I fix the flaky login test", "Wait for the session cookie")
    (hit,) = real_mem.query("which index did we add")
    assert "covering index" in hit.text


def test_what_is_private_stays_out_here_and_after_a_move(mem, words, tmp_path):
    mem.kv.set("note", "one walrus")
    assert mem.query("walrus")
    mem.kv.set("note", "one walrus", private=True)
    mem.kv.log("chat").extend(["the walrus"])
    mem.collection("users").private = True
    mem.collection("users").put("item", "a walrus")
    mem.export(tmp_path / "export.jsonl")
    with hardwon.open(":memory:", words) as moved:
        moved.import_file(tmp_path / "export.jsonl")
        for one in (mem, moved):
            assert one.query("walrus") == one.query("walrus", sources=["kv", "collection"]) == []
            assert [hit.id for hit in one.query("walrus", sources=["collection:users"])] == ["item"]


def test_no_name_makes_anything_private(mem):
    mem.kv.set("1", "walrus", "session:notes")
    mem.collection("langgraph-docs").put("item", "a walrus")
    assert len(mem.query("walrus")) == 2
