"""An agent's life with the real model, through the public interfaces, from first task to a move."""

import asyncio
import json
import sys
from contextlib import closing, contextmanager, suppress

import apsw
import msgspec
import numpy as np
import pytest

import hardwon
from hardwon import report
from hardwon.engine import python as python_engine
from hardwon.planning import Action

RATE_LIMITS = "Handle rate limit errors from the API"
BACKOFF, HAMMER = "Retry with exponential backoff", "Send the request again at once"
QUERY_TASK, STYLE_TASK = "Speed up a slow SQL query", "Fix the CSS layout of the header"
VECTORS = np.random.default_rng(0).standard_normal((1500, 16)).astype(np.float32)
POINTS = [f"p{n}" for n in range(len(VECTORS))]

# These hold the rows of a load that is under way, and of one that was given up.
EMPTY_AT_REST = {"staged_records", "dead_records"}
# An import numbers records afresh, and rebuilds these rather than copying them.
REBUILT = {
    *("collections", "records", "record_vectors", "live_records", "collection_changes"),
    *("index_snapshots", "index_chunks", "embedding_cache", "code_embedded", "jobs", "settings"),
}


def row_counts(path):
    """Asks the file itself, so that a table added later is covered too."""
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as file:
        names = file.execute(
            "SELECT name FROM pragma_table_list "
            "WHERE type IN ('table', 'virtual') AND name NOT GLOB 'sqlite_*'"
        ).fetchall()
        return {name: file.execute(f"SELECT count(*) FROM {name}").get for (name,) in names}


@contextmanager
def must_write(path, table):
    """A trigger bears witness to rows that are gone again by the end of the block."""
    with closing(apsw.Connection(str(path))) as file:
        file.execute(
            "CREATE TABLE witness (seen); "
            f"CREATE TRIGGER t AFTER INSERT ON {table} BEGIN INSERT INTO witness VALUES (1); END"
        )
        yield
        assert file.execute("SELECT count(*) FROM witness").get, f"nothing wrote to {table}"
        file.execute("DROP TRIGGER t; DROP TABLE witness")


def keep_notes(mem):
    mem.kv.set("deploy/day", {"never": "Friday"})
    mem.collection("notes").put(
        ["auth", "lunch"],
        ["Logins use OAuth with refresh tokens", "The canteen shuts at two"],
        metadata=[{"topic": "work"}, {"topic": "food"}],
    )
    points = mem.collection("points")
    with must_write(mem.path, "staged_records"), points.load() as load:
        load.put(POINTS, texts=POINTS, vectors=VECTORS)
    with must_write(mem.path, "dead_records"), suppress(KeyboardInterrupt), points.load() as load:
        # Too many to erase in one transaction.
        load.put([f"unseen {n}" for n in range(12_000)], vectors=np.tile(VECTORS, (8, 1)))
        raise KeyboardInterrupt


def learn_from_tasks(mem):
    hammer = mem.bank.add(RATE_LIMITS, HAMMER)
    mem.bank.add("Deal with HTTP 429 responses", BACKOFF)
    assert mem.bank.recall(RATE_LIMITS).matches[0].pattern.id == hammer.id
    for _ in range(10):
        recall = mem.bank.recall(RATE_LIMITS)
        followed = recall.matches[0].pattern
        mem.bank.feedback(recall.id, success=followed.strategy == BACKOFF, used=[followed.id])

    with mem.task("Rotate the TLS certificate") as run:
        run.step("certbot renew", "renewed")
        run.step("reload nginx", "ok")
        run.succeed("Renew with certbot, then reload the server")
    guidance = mem.experiences.guidance("Renew an expired certificate")
    mem.experiences.applied(guidance.experience_id, success=True, tokens_saved=300)


def learn_whom_and_what_to_choose(mem):
    learner = mem.qlearner("tester", alpha=0.5)
    for _ in range(15):
        learner.update("the build is red", "read the log", 1.0)
        learner.update("the build is red", "push again", -1.0)

    mem.router.register("dba", ["sql"])
    mem.router.register("designer", ["css"])
    for task, expert in [(QUERY_TASK, "dba"), (STYLE_TASK, "designer")] * 10:
        decision = mem.router.route(task)
        mem.feedback.routing(decision.id, success=decision.agent == expert)


def work_on_code(mem, project, cli):
    project.mkdir()
    (project / "money.py").write_text(
        "def tax(amount):\n    return amount * 0.2\n\ndef refund(amount):\n    return -amount\n"
    )
    (project / "test_money.py").write_text(
        "from money import tax\n\ndef test_tax():\n    assert tax(10) == 2\n"
    )
    mem.code.index(project, embed=True)

    results = project / "junit.xml"
    for verdict in ("", '<failure message="timed out"/>', ""):
        case = f'<testcase classname="test_money" name="test_tax">{verdict}</testcase>'
        results.write_text(f'<testsuite name="money" tests="1">{case}</testsuite>')
        mem.feedback.junit(results, revision="r1", id=f"run {len(mem.feedback.runs())}")
    measured = {
        "executed_lines": [1, 2, 4],
        "missing_lines": [5],
        "summary": {},
        "contexts": {"2": ["test_money.py::test_tax|run"]},
    }
    (project / "coverage.json").write_text(json.dumps({"files": {"money.py": measured}}))
    assert cli("feedback", "coverage", project / "coverage.json").exit_code == 0

    broken = mem.recovery.run([sys.executable, "-c", "import a_missing_package"])
    assert broken.outcome == "diagnosed"
    actions = [
        Action("build", sets={"built": True}, run=lambda state: None),
        Action("ship", {"built": True}, {"shipped": True}, run=lambda state: None),
    ]
    mem.planner.plan({"shipped": True}, actions)
    assert mem.planner.execute({"shipped": True}, actions, name="Ship a release").succeeded


def join_a_swarm(mem):
    swarm = mem.swarm
    swarm.configure(timeout=3600)
    for name in "abcd":
        swarm.register(name)
        swarm.heartbeat(name, load=0.4)
    swarm.link("a", "b")
    swarm.link("c", "d")
    swarm.tasks.submit({"count": "words"})
    assert swarm.tasks.complete(swarm.tasks.take("a"), result=120)
    swarm.report_failure("b", cause="a", error="bad input")
    for name, leader in zip("abc", "aab", strict=True):
        swarm.beliefs.state(name, "leader", leader)
    swarm.beliefs.reconcile()
    assert swarm.snapshot().summary.condition == "critical"
    mem.healing.cycle()
    swarm.beliefs.state("d", "release", "1.2")


async def serve_a_user(mem):
    # Slow to import, and the process that wakes up needs none of them.
    from mcp import Client

    from hardwon.adapters.langchain import HardwonVectorStore
    from hardwon.adapters.langgraph import HardwonStore
    from hardwon.adapters.openai_agents import HardwonSession
    from hardwon.mcp import build_server

    await HardwonSession("ann", mem).add_items([{"role": "user", "content": "My parcel is late"}])
    await HardwonStore(mem, collection="users").aput(("ann",), "order", {"parcel": "late"})
    await HardwonVectorStore(mem).aadd_texts(["Refund a parcel that is late"], ids=["policy"])
    async with Client(build_server(mem)) as client:
        await client.call_tool("set_key", {"key": "region", "value": "eu-west-1"})


def dream(mem):
    mem.bank.add("Free disk space on the build machine", "Prune old Docker images")
    mem.bank.add("Free up disk space on the build machine", "Prune the old Docker images.")
    assert mem.dreams.run().insights
    assert mem.dreams.apply(kind="duplicate")


def knowledge(mem):
    """All that can be read back without changing it."""
    learner, swarm = mem.qlearner("tester"), mem.swarm
    experiences = mem.experiences.list()
    facts = {
        "keys": mem.kv.list(),
        "region": mem.kv.get("region"),
        "conversation": mem.kv.log("session:ann").latest(),
        "profiles": mem.collection("users").list(),
        "notes": mem.collection("notes").list(),
        "points": mem.collection("points").vectors(POINTS).tolist(),
        "patterns": mem.bank.list(),
        "merged": mem.bank.list(retired=True),
        "outcomes": [mem.bank.outcomes(pattern.id) for pattern in mem.bank.list()],
        "rewards": mem.bank.rewards(),
        "experiences": experiences,
        "applications": [mem.experiences.applications(each.id) for each in experiences],
        "values": learner.entries(),
        "convergence": learner.history(),
        "discoveries": learner.discoveries(),
        "routing": mem.router.stats(),
        "decisions": mem.router.decisions(),
        "test runs": mem.feedback.runs(),
        "flaky": mem.feedback.flaky(),
        "coverage": mem.feedback.sessions(),
        "gaps": mem.code.gaps(),
        "plans": mem.planner.plans(),
        "plan runs": mem.planner.runs(),
        "recoveries": mem.recovery.history(),
        "agents": swarm.agents(),
        "links": swarm.links(),
        "tasks": swarm.tasks.list(),
        "beliefs": swarm.beliefs.list(),
        "resolutions": swarm.beliefs.resolutions(),
        "health": swarm.history(),
        "repairs": mem.healing.actions(),
        "dreams": mem.dreams.history(),
        "insights": mem.dreams.insights(state=None),
    }
    assert [name for name, fact in facts.items() if not fact] == []
    return json.loads(msgspec.json.encode(facts))


def check_skills(mem):
    """Each question shares words with its answer, so that any embedder will do."""
    recall = mem.bank.recall("Deal with rate limit errors and HTTP 429 responses from the API")
    assert recall.matches[0].pattern.strategy == BACKOFF
    assert mem.bank.recall("Ship a release").matches[0].pattern.strategy.startswith("build")
    assert "certbot" in mem.experiences.guidance("Rotate a TLS certificate").strategy
    assert mem.qlearner("tester").recommend("the build is red").action == "read the log"
    assert mem.router.route("Speed up this SQL query", explore=False).agent == "dba"
    assert mem.router.route("Fix the CSS of the header", explore=False).agent == "designer"
    assert mem.code.search("refund an amount", k=1)[0].id == "money.py::refund"
    assert mem.code.impact("tax").tests == ["test_money.py::test_tax"]
    assert mem.collection("notes").search("OAuth logins", mode="vector")[0].id == "auth"
    assert mem.collection("points").search(VECTORS[7], k=1)[0].id == "p7"
    assert "Friday" in mem.query("deploy day")[0].text
    assert [hit.id for hit in mem.query("parcel late") if "parcel" in hit.text] == ["policy"]
    assert mem.swarm.beliefs.get("leader") == "a"
    assert mem.swarm.topology(everyone=True).min_cut > 0


def check_health(mem):
    audit = mem.doctor()
    assert audit.ok, audit.findings
    assert not [finding for finding in audit.findings if "nothing is stored" in finding.message]


WAKE_UP = """
import json, runpy, sys, hardwon
life = runpy.run_path(sys.argv[1])
with hardwon.open(sys.argv[2], create=False) as mem:
    print(json.dumps([hardwon.engine(), life["knowledge"](mem)]))
    life["check_skills"](mem)
"""


def test_a_whole_life(engine, path, tmp_path, minilm, words, cli, python, monkeypatch):
    # The Python engine would otherwise need 50,000 vectors before it saves an index.
    monkeypatch.setattr(python_engine, "GRAPH_FROM", 1000)
    with hardwon.open(path, embedder=minilm, seed=0) as mem:
        keep_notes(mem)
        learn_from_tasks(mem)
        learn_whom_and_what_to_choose(mem)
        work_on_code(mem, tmp_path / "shop", cli)
        join_a_swarm(mem)
        asyncio.run(serve_a_user(mem))
        dream(mem)
        mem.compact()
        learned = knowledge(mem)

    assert json.loads(python(WAKE_UP, __file__, path)) == [engine, learned]
    counts = row_counts(path)
    assert {table for table, count in counts.items() if not count} == EMPTY_AT_REST

    exported, moved = tmp_path / "life.jsonl.gz", tmp_path / "moved.db"
    with hardwon.open(path, embedder=minilm) as mem:
        check_health(mem)
        page = report.write(mem, tmp_path / "life.html").read_text("utf-8")
        assert BACKOFF in page
        assert 'class="nothing"' not in page
        learned = knowledge(mem)
        mem.export(exported)

    with hardwon.open(moved, embedder=minilm, seed=0) as mem:
        mem.import_file(exported)
        copied = [name for name in counts if name not in REBUILT and not name.startswith("words_")]
        arrived = row_counts(moved)
        assert {name: arrived[name] for name in copied} == {name: counts[name] for name in copied}
        assert knowledge(mem) == learned
        check_health(mem)
        check_skills(mem)

        learned = knowledge(mem)
        mem.reembed(words)
        assert knowledge(mem) == learned
        check_skills(mem)

    with hardwon.open(moved, embedder=words, seed=0) as mem:
        assert mem.status()["embedder"] == words.name
        check_skills(mem)
        check_health(mem)
    with pytest.raises(hardwon.Error, match=words.name):
        hardwon.open(moved, embedder=minilm)
