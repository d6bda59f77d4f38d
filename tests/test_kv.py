import datetime
import enum

import pytest

import hardwon
from hardwon import errors


@pytest.mark.parametrize("value", ["text", "", 0, 1.5, 2**80, True, None, [1, {"a": ["é"]}]])
def test_values_survive_a_restart(path, value):
    with hardwon.open(path) as mem:
        mem.kv.set("key", value)
    with hardwon.open(path) as mem:
        stored = mem.kv.get("key", default="absent")
    assert (stored, type(stored)) == (value, type(value))


def test_namespaces_are_separate(mem):
    mem.kv.set("key", 1)
    mem.kv.set("key", 2, "other")
    mem.kv.set("key", 3, "other")
    assert (mem.kv.get("key"), mem.kv.get("key", "other"), mem.kv.get("key", "x")) == (1, 3, None)
    assert mem.kv.namespaces() == ["default", "other"]
    assert (mem.kv.clear("other"), mem.kv.delete("key"), mem.kv.delete("key")) == (1, True, False)


def test_a_prefix_is_plain_text(mem):
    for key in ("a%", "a%b", "a%😀", "aXb", "A%c", "b"):
        mem.kv.set(key, 0)
    assert [entry.key for entry in mem.kv.list("a%")] == ["a%", "a%b", "a%😀"]
    assert [entry.key for entry in mem.kv.list("a%", after="a%", limit=1)] == ["a%b"]
    assert len(mem.kv.list()) == 6


def test_an_expired_key_is_absent_everywhere(mem, clock):
    mem.kv.set("session", "open door", ttl=datetime.timedelta(seconds=10))
    mem.kv.set("kept", "first", ttl=10)
    mem.kv.set("kept", "second")
    assert mem.query("open door")[0].id == "session"
    clock.advance(10)
    assert (mem.kv.get("session"), [entry.key for entry in mem.kv.list()]) == (None, ["kept"])
    assert "session" not in [hit.id for hit in mem.query("open door")]
    assert mem.kv.delete("session") is False


def test_bad_values_change_nothing(mem):
    mem.kv.set("key", "kept")
    cyclic = []
    cyclic.append(cyclic)
    for value in (float("inf"), {1, 2}, b"bytes", {1: 2}, "\ud800", cyclic, "x" * 2**24):
        with pytest.raises(errors.InputError):
            mem.kv.set("key", value)
    assert mem.kv.get("key") == "kept"


def test_a_member_of_an_enum_is_its_text(mem):
    region = enum.Enum("Region", {"EU": "eu"}, type=str)
    mem.kv.set(region.EU, 1, region.EU)
    assert mem.kv.get("eu", "eu") == 1


def test_a_log_keeps_its_order_beside_other_keys(mem):
    log = mem.kv.log("chat")
    for key in ("915 is no number here", "title"):
        mem.kv.set(key, "not of the log", "chat")
    log.extend(list(range(12)))
    assert log.pop() == 11
    log.extend(["last"])
    for bad in ("text", [1, {2}]):
        with pytest.raises(errors.InputTypeError):
            log.extend(bad)
    assert (log.latest(), log.latest(2)) == ([*range(11), "last"], [10, "last"])
    assert mem.kv.status() == {"keys": 14, "namespaces": 1}
    assert (mem.kv.clear("chat"), log.latest(), log.pop()) == (14, [], None)


def test_two_stores_logs_of_one_name_merge_whole(mem, words, clock, tmp_path):
    with hardwon.open(":memory:", words, clock=clock) as other:
        for store, values in ((other, ["a", "b"]), (mem, ["c"]), (other, ["d"])):
            store.kv.log("chat").extend(values)
            clock.advance(1)
        other.export(tmp_path / "other.jsonl")
    for _ in range(2):
        mem.import_file(tmp_path / "other.jsonl")
    clock.advance(-3600)
    mem.kv.log("chat").extend(["e"])
    assert mem.kv.log("chat").latest() == ["a", "b", "c", "d", "e"]
