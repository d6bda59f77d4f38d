import re

import pytest
from mcp import Client

from hardwon import aio
from hardwon.mcp import build_server

pytestmark = pytest.mark.asyncio


@pytest.fixture
def server(mem):
    return Client(build_server(mem))


async def test_tools_are_described_typed_and_hinted(server):
    async with server as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    hints = {name: tool.annotations for name, tool in tools.items()}
    assert {name for name in tools if hints[name].destructive_hint} == {"forget", "set_key"}
    assert {name for name in tools if hints[name].read_only_hint} == {
        *("query", "keys", "status", "search_code", "impacted_tests", "insights")
    }
    for tool in tools.values():
        assert len(tool.description) > 30 and tool.output_schema["type"] == "object"
        for argument in tool.input_schema["properties"]:
            assert not re.search("path|file|folder|root|command|since|db", argument)


async def test_feedback_changes_what_is_recalled(server, call):
    task = "fix the flaky login test"
    async with server as client:
        await call(client, "remember", task=task, strategy="add a sleep")
        await call(client, "remember", task=task, strategy="await the redirect")
        await call(client, "remember", task=task, strategy="skip it", success=False)
        before = await call(client, "recall", task=task)
        assert [each["strategy"] for each in before["pitfalls"]] == ["skip it"]
        first, second = before["advice"]
        report = {"recall_id": before["recall_id"], "success": False, "used": [first["id"]]}
        assert (await call(client, "feedback", **report))["counted"] == [before["recall_id"]]
        assert (await call(client, "feedback", **report))["counted"] == []
        assert (await call(client, "recall", task=task))["advice"][0]["id"] == second["id"]


@pytest.mark.parametrize("value", ['{"a": 1}', "null", "[1]", "7", 7, None, {"a": [True, 1.5]}])
async def test_a_value_comes_back_as_it_went_in(server, call, mem, value):
    async with server as client:
        assert await call(client, "set_key", key="k", value=value) == {"replaced": False}
        assert (await call(client, "keys", key="k"))["entries"][0]["value"] == value
    assert mem.kv.get("k") == value


async def test_keys_are_paged_and_expire(server, call, clock):
    async with server as client:
        for key in ("a/1", "a/2", "a/3", "b"):
            await call(client, "set_key", key=key, value=1, namespace="n", ttl=5)
        page = await call(client, "keys", prefix="a/", namespace="n", limit=2)
        rest = await call(client, "keys", prefix="a/", namespace="n", after=page["next_after"])
        assert [each["key"] for each in page["entries"] + rest["entries"]] == ["a/1", "a/2", "a/3"]
        assert rest["next_after"] is None
        clock.advance(6)
        assert (await call(client, "keys", namespace="n"))["entries"] == []


async def test_whatever_query_finds_can_be_forgotten(server, call, mem):
    mem.kv.set("owl", "barn")
    mem.bank.add("feed the owl", "offer mice")
    mem.experiences.record("ring the owl", "use gloves", success=True)
    mem.collection("notes").put("n", "an owl hoots")
    async with server as client:
        hits = (await call(client, "query", text="owl"))["hits"]
        assert len({hit["source"] for hit in hits}) == 4
        for hit in hits:
            namespace = hit["metadata"].get("namespace")
            await call(client, "forget", source=hit["source"], id=hit["id"], namespace=namespace)
        assert (await call(client, "query", text="owl"))["hits"] == []


@pytest.mark.parametrize("metric", ["cos", "ip", "l2sq"])
async def test_an_exact_match_survives_the_highest_threshold(server, call, mem, metric):
    texts = [f"restart worker {name}" for name in ("one", "two", "three", "four", "five", "six")]
    mem.collection("notes", metric).put(texts, texts)
    async with server as client:
        for text in texts:
            hits = (await call(client, "query", text=text, min_score=1))["hits"]
            assert [hit["id"] for hit in hits] == [text]
            await call(client, "remember", task=text, strategy=f"how to {text}")
            advice = (await call(client, "recall", task=text, min_similarity=1))["advice"]
            assert [each["task"] for each in advice] == [text]


async def test_routing_learns(server, call):
    async with server as client:
        for _ in range(12):
            routed = await call(client, "route", task="write sql", agents=["good", "bad"])
            success = routed["agent"] == "good"
            await call(client, "feedback", decision_id=routed["decision_id"], success=success)
    chances = {each["agent"]: each["confidence"] for each in [routed, *routed["alternatives"]]}
    assert chances["good"] > chances["bad"]


async def test_plans_avoid_what_failed_and_carry_no_command(server, call, mem):
    actions = [
        {"name": "quick", "sets": {"done": True}},
        {"name": "careful", "sets": {"done": True}, "cost": 1.1},
    ]
    asked = {"goal": {"done": True}, "actions": actions}
    async with server as client:
        plan = await call(client, "plan", **asked)
        assert plan["steps"] == ["quick"]
        failure = {"plan_id": plan["plan_id"], "success": False, "failed_step": 1}
        for verdict in ("counted", "already_reported"):
            assert (await call(client, "feedback", **failure))[verdict] == [plan["plan_id"]]
        assert [action.failures for action in mem.planner.actions()] == [1]
        assert (await call(client, "plan", **asked))["steps"] == ["careful"]
        actions[0]["run"] = "anything"
        assert "run" in await call(client, "plan", fails=True, **asked)


async def test_code_search_and_impact(server, call, mem, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "tax.py").write_text("def add_tax(price):\n    return price\n\ndef other(): ...\n")
    (project / "test_tax.py").write_text(
        "from tax import add_tax, other\n"
        "def test_tax():\n    add_tax(1)\n"
        "def test_other():\n    other()\n"
    )
    async with server as client:
        assert "index" in await call(client, "search_code", fails=True, text="tax")
        mem.code.index(project)
        found = (await call(client, "search_code", text="add tax to a price"))["definitions"]
        impact = await call(client, "impacted_tests", definitions=[found[0]["id"]])
        assert impact["tests"] == ["test_tax.py::test_tax"]
        await call(client, "impacted_tests", fails=True, definitions=["../memory.db"])


async def test_insights_and_status(server, call, mem):
    for score in (1.0, 0.9):
        mem.bank.add("fix the stale build", "clear the build cache", success_score=score)
    expected = [insight.summary for insight in mem.dreams.run().insights]
    async with server as client:
        found = (await call(client, "insights"))["insights"]
        assert expected and sorted(each["summary"] for each in found) == sorted(expected)
        assert (await call(client, "status"))["parts"]["bank"]["patterns"] == 2


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("set_key", {"key": "k", "value": 1, "namespce": "n"}, "takes key, value, namespace, ttl"),
        ("set_key", {"key": "k", "value": 1, "ttl": -1}, "ttl must be more than 0"),
        ("recall", {"task": " "}, "task must not be empty"),
        ("recall", {"task": "t", "k": 0}, "greater than or equal to 1"),
        ("feedback", {"success": True}, "at least one of recall_id"),
        ("feedback", {"success": True, "recall_id": "absent"}, "absent"),
        ("feedback", {"success": True, "recall_id": "r", "cost": 1}, "needs decision_id"),
        ("query", {"text": "t", "sources": ["web"]}, "this store has kv"),
        ("forget", {"source": "all", "id": "x"}, "source must be kv"),
        ("forget", {"source": "kv", "id": "x", "namespace": "n"}, "kv has no 'x'"),
        ("route", {"task": "t"}, "agent"),
    ],
)
async def test_errors_say_what_to_change(server, call, mem, tool, arguments, message):
    async with server as client:
        assert message in await call(client, tool, fails=True, **arguments)
    assert mem.kv.namespaces() == []


async def test_feedback_with_one_wrong_id_counts_nothing(server, call, mem):
    mem.bank.add("deploy", "use a canary")
    report = {"recall_id": mem.bank.recall("deploy").id, "success": True}
    async with server as client:
        await call(client, "feedback", fails=True, decision_id="absent", **report)
        assert (await call(client, "feedback", **report))["counted"] == [report["recall_id"]]


async def test_forgetting_a_hit_spares_a_key_of_the_same_name(server, call, mem):
    mem.kv.set("plan", "ship on Friday")
    mem.kv.set("plan", "feed the owl", "zoo")
    async with server as client:
        (hit,) = (await call(client, "query", text="feed the owl", k=1))["hits"]
        named = {"source": hit["source"], "id": hit["id"]}
        assert "namespace" in await call(client, "forget", fails=True, **named)
        await call(client, "forget", **named, **hit["metadata"])
    assert (mem.kv.get("plan"), mem.kv.get("plan", "zoo")) == ("ship on Friday", None)


async def test_a_tool_joins_the_transaction_of_its_task(mem):
    with pytest.raises(LookupError):
        async with aio.wrap(mem).transaction():
            await build_server(mem).call_tool("set_key", {"key": "k", "value": 1})
            assert await aio.wrap(mem).kv.get("k") == 1
            raise LookupError
    assert mem.kv.get("k") is None
