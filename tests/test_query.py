import numpy as np
import pytest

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
