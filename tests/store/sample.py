"""A small store with a row in every table that an export copies.

`python -m tests.store.sample` writes it as the committed store of the current format. Once a
format has been released its file must stay as it is: it is what the migrations are tested on.
"""

import gzip
import tempfile
from pathlib import Path

import hardwon
from hardwon.db import settings
from hardwon.db.format import FORMAT
from hardwon.feedback import Case
from tests.conftest import Clock, WordEmbedder

FOLDER = Path(__file__).parent / "formats"


def fill(mem, folder):
    mem.kv.set("editor", {"indent": 4, "name": "café ☕"}, "preferences")
    mem.kv.set("lease", "worker-2", ttl=10**9)
    notes = mem.collection("notes")
    texts = ["rotate the signing keys", "pin the clock in tests", "long story " * 300]
    notes.put(["a", "b", "long"], texts, metadata=[{"n": 1}, {"n": 2.5, "tags": ["x"]}, None])
    notes.update("b", ttl=10**9)
    mem.collection("points", metric="l2sq").put(["p", "q"], vectors=[[0, 0.1], [3, 4]])
    mem.query("signing keys")
    _learn(mem)
    _work(mem, folder)
    _swarm(mem)
    settings.put(mem._context.db, "sample", 1.5)


def _learn(mem):
    mem.bank.add("secure the user login", "hash passwords with argon2", "auth", 0.9, id="login")
    mem.bank.add("secure the user login", "hash passwords with argon2", "auth", 0.9, id="twin")
    mem.bank.add("speed up the slow query", "add an index", "data", 0.8, id="index")
    mem.bank.feedback(mem.bank.recall("secure the admin login").id, success=True)
    mem.experiences.record("fix the flaky test", "freeze time", ["read"], success=True, id="flaky")
    mem.experiences.applied("flaky", True, tokens_saved=10)
    learner = mem.qlearner("tester")
    for _ in range(120):
        learner.update("small diff", "unit", 1.0)
    mem.router.register("coder", ["python"], cost=1.0)
    mem.feedback.routing(mem.router.route("write a parser", ["coder"]).id, success=True)
    mem.feedback.record_tests([Case("test_a", "passed"), Case("test_b", "failed")])
    mem.feedback.record_coverage(0.8, 0.7, technique="boundaries")
    mem.dreams.run()


def _work(mem, folder):
    project = Path(folder, "project")
    project.mkdir(exist_ok=True)
    (project / "cart.py").write_text("def total():\n    return 1\n")
    (project / "test_cart.py").write_text("import cart\ndef test_total():\n    cart.total()\n")
    mem.code.index(project)
    mem.code.attach_coverage({"cart.py": {1: 1, 2: 1}}, {"test_total": {"cart.py": [2]}})
    mem.code.search("total")
    from hardwon.planning import Action

    mem.planner.execute(
        {"built": True}, [Action("build", sets={"built": True}, run=lambda _: None)]
    )
    mem.recovery.run(["git", "--version"], cwd=project, echo=lambda *_: None)


def _swarm(mem):
    swarm = mem.swarm
    swarm.configure(timeout=5)
    for agent in "abc":
        swarm.register(agent)
    swarm.link("a", "b")
    swarm.tasks.submit({"job": 1})
    swarm.beliefs.state("a", "leader", "a")
    swarm.beliefs.state("b", "leader", "b", 0.5)
    swarm.beliefs.reconcile()
    swarm.beliefs.state("c", "region", "north")
    swarm.report_failure("a", "b", "bad input")
    swarm.snapshot()
    mem.healing.cycle()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "memory.db")
        with hardwon.open(path, WordEmbedder(), clock=Clock(), seed=0) as memory:
            fill(memory, scratch)
            memory.compact()
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{FORMAT}.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
