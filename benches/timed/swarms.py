"""Operations on a swarm of 16 agents whose tasks are the rows, on healing and on recovery."""

import json
import sys
from collections.abc import Callable
from typing import Any

from benches.timed.scene import Operation as Op
from benches.timed.scene import Operations, Scene

_AGENTS = [f"a{number}" for number in range(16)]
_FAILURE = "connect ECONNREFUSED 127.0.0.1:5432"
_WORKER = "import hardwon\nwith hardwon.open() as mem: mem.swarm.work(lambda task: 1)"


def fill_swarm(s: Scene) -> Operations:
    swarm = s.mem.swarm

    def payloads() -> list[str]:
        swarm.configure(timeout=3600)
        for agent in _AGENTS:
            swarm.register(agent)
        for number, agent in enumerate(_AGENTS):
            swarm.link(agent, _AGENTS[number - 1])
            swarm.link(agent, _AGENTS[number - 4])
        return s.inputs.texts(s.rows)

    yield Op(
        "tasks.submit_many",
        lambda x: swarm.tasks.submit_many(x, group="default"),
        prepare=payloads,
        job="once",
    )


def tasks(s: Scene) -> Operations:
    swarm, tasks = s.mem.swarm, s.mem.swarm.tasks

    def taken() -> Any:
        tasks.submit(1)
        return tasks.take("a1", 3600)

    yield Op("tasks.submit", tasks.submit, "swarm submit 1")
    yield Op("tasks.take", lambda _: tasks.take("a1", 3600), "swarm take a1 --lease 3600")
    yield Op("tasks.renew", tasks.renew, "swarm renew {x.id} {x.token}", prepare=taken)
    yield Op("tasks.complete", tasks.complete, "swarm finish {x.id} {x.token}", prepare=taken)
    yield Op("tasks.fail", lambda x: tasks.fail(x, "no"), prepare=taken)
    yield Op("tasks.get", tasks.get, prepare=lambda: taken().id)
    yield Op("tasks.list 20", lambda _: tasks.list(limit=20), "swarm tasks --limit 20")
    yield Op("tasks.list 20 failed", lambda _: tasks.list("failed", 20))
    yield Op("tasks.counts", lambda _: tasks.counts(), job="rows")
    yield Op(
        "tasks.clear",
        lambda _: tasks.clear(),
        "swarm clear",
        prepare=lambda: tasks.complete(taken()),
    )
    yield Op(
        "swarm.work on one task",
        lambda _: swarm.work(lambda _task: 1, group="lone", until_idle=True),
        prepare=lambda: tasks.submit(1, group="lone"),
        job="rows",
    )


def agents(s: Scene) -> Operations:
    swarm, beliefs = s.mem.swarm, s.mem.swarm.beliefs

    def of_a2(name: str, command: str | None = None) -> Op:
        return Op(f"swarm.{name}", getattr(swarm, name), command, prepare=lambda: "a2")

    def plain(name: str, command: str | None = None) -> Op:
        part, method = name.split(".")
        call: Callable[[], object] = getattr(swarm if part == "swarm" else beliefs, method)
        return Op(name, lambda _: call(), command)

    def spare() -> str:
        return swarm.register("spare").id

    def isolated() -> str:
        swarm.isolate(spare())
        return "spare"

    def dispute() -> None:
        for agent, leader in zip(_AGENTS, "aab", strict=False):
            beliefs.state(agent, "leader", leader)

    yield Op("swarm.register", lambda _: spare(), "swarm register spare")
    yield Op("swarm.drain", swarm.drain, prepare=spare)
    yield Op("swarm.fail_over", swarm.fail_over, prepare=spare)
    yield Op("swarm.isolate", swarm.isolate, "swarm set {x} isolated", prepare=spare)
    yield Op("swarm.release", swarm.release, prepare=isolated)
    yield Op("swarm.unregister", swarm.unregister, "swarm remove {x}", prepare=spare)
    yield of_a2("heartbeat", "swarm heartbeat a2")
    yield of_a2("agent")
    yield of_a2("peers", "swarm peers a2")
    yield of_a2("delegate", "swarm delegate a2")
    yield of_a2("is_bottleneck")
    yield Op("swarm.set_role", lambda _: swarm.set_role("a2", "worker"))
    yield Op("swarm.link", lambda _: swarm.link("a2", "a9"), "swarm link a2 a9")
    yield Op(
        "swarm.unlink",
        lambda _: swarm.unlink("a2", "a9"),
        "swarm unlink a2 a9",
        prepare=lambda: swarm.link("a2", "a9"),
    )
    yield Op(
        "swarm.report_failure", lambda _: swarm.report_failure("a2", "a3"), "swarm blame a2 a3"
    )
    yield Op("swarm.configure", lambda _: swarm.configure(timeout=3600), "swarm thresholds")
    for method in ("agents", "alerts", "check", "links", "snapshot", "trend"):
        yield plain(f"swarm.{method}")
    for method in ("events", "failures", "history", "topology", "trends"):
        yield plain(f"swarm.{method}", f"swarm {method}")
    yield plain("swarm.observe", "swarm issues")
    yield Op("swarm.status", lambda _: swarm.status(), "swarm status", job="rows")
    yield Op("beliefs.state", lambda _: beliefs.state("a2", "port", 80), "swarm believe a2 port 80")
    yield Op("beliefs.get", lambda _: beliefs.get("port"))
    yield plain("beliefs.list", "swarm beliefs")
    yield plain("beliefs.conflicts")
    yield plain("beliefs.resolutions")
    yield Op("beliefs.reconcile", lambda _: beliefs.reconcile(), prepare=dispute)
    yield Op("beliefs.settle", lambda _: beliefs.settle("port", 80), "swarm settle port 80")


def healing(s: Scene) -> Operations:
    healing, recovery = s.mem.healing, s.mem.recovery

    def one_task() -> Any:
        """In a store of its own, since a supervised swarm works until every task is done."""
        with s.open(path := s.folder / f"{s.fresh()}.db") as mem:
            mem.swarm.tasks.submit(1)
        return path

    def supervise(path: Any) -> None:
        with s.open(path) as mem:
            mem.healing.supervise(s.folder / "swarm.toml", until_done=True)

    worker = json.dumps([sys.executable, "-c", _WORKER])
    (s.folder / "swarm.toml").write_text(
        f"healing.interval = 0.05\ngroups.one.command = {worker}\n"
    )

    yield Op("healing.cycle", lambda _: healing.cycle(), "swarm heal --cycles 1")
    yield Op("healing.run one cycle", lambda _: healing.run(cycles=1))
    yield Op("healing.start", lambda _: healing.start(), prepare=healing.stop)
    yield Op(
        "healing.stop", lambda _: healing.stop(), prepare=lambda: (healing.stop(), healing.start())
    )
    yield Op(
        "healing.supervise one task",
        supervise,
        "swarm run swarm.toml --until-done --db {x}",
        prepare=one_task,
        job="once",
    )
    yield Op("healing.actions", lambda _: healing.actions(), "swarm actions")
    yield Op("healing.cycles", lambda _: healing.cycles())
    yield Op("healing.preferences", lambda _: healing.preferences(), "swarm preferences")
    yield Op("healing.status", lambda _: healing.status())
    yield Op("recovery.diagnose", lambda _: recovery.diagnose(_FAILURE))
    yield Op("recovery.run", lambda _: recovery.run(["true"]), "heal -- true")
    yield Op("recovery.treat_log", recovery.treat_log, prepare=lambda: s.file(_FAILURE, ".log"))
    yield Op("recovery.history", lambda _: recovery.history(), "heal --history")
    yield Op("recovery.status", lambda _: recovery.status())
