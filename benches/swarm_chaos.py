"""Real workers under `hardwon swarm run`, while they are killed, hung, made to leak and cut off."""

import contextlib
import json
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

import hardwon
from hardwon.swarm import Swarm

KINDS = ("kill", "hang", "leak", "cut")
WHOLE_LOG = 10_000
_TASK_SECONDS = 0.25
_BUSY_SHARE = 0.6
_PATIENCE = 120.0
_UNHEALED_CYCLES = 12


@dataclass
class Trial:
    """One or more faults of a kind, injected together."""

    kind: str
    faults: int
    recovered: bool = False
    cycles: int = 0
    """From the first cycle that saw trouble to the first healthy one with every fault gone."""
    detection: float = 0.0
    recovery: float = 0.0
    """Seconds from the injection, as is `detection`."""


@dataclass
class Result:
    trials: list[Trial]
    submitted: int
    done: int
    run_again: int
    recorded_twice: int
    live: int
    orphans: int
    actions: dict[str, int]


def is_running(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Chaos:
    def __init__(self, swarm: Swarm, runner: psutil.Process, workers: int, seed: int) -> None:
        self.swarm = swarm
        self.family: set[psutil.Process] = set()
        self._runner = runner
        self._rng = random.Random(seed)
        self._rate = _BUSY_SHARE * workers / _TASK_SECONDS
        self._fed_until = time.monotonic()

    def wait(self, condition: Callable[[], object], seconds: float, *, feed: bool = True) -> bool:
        deadline = time.monotonic() + seconds
        self._fed_until = time.monotonic()
        while not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
            if feed and (due := int((time.monotonic() - self._fed_until) * self._rate)):
                self.swarm.tasks.submit_many([_TASK_SECONDS] * due)
                self._fed_until += due / self._rate
        return True

    def targets(self) -> dict[str, psutil.Process]:
        """Live agents, by processes that are the runner's own descendants."""
        family = {process.pid: process for process in self._runner.children(recursive=True)}
        self.family.update(family.values())
        return {a.id: family[a.pid] for a in self.swarm.agents() if a.live and a.pid in family}

    def trial(self, kind: str, count: int, patience: float) -> Trial | None:
        targets = self.targets()
        victims = self._rng.sample(sorted(targets), min(count, len(targets)))
        if not victims:
            return None
        # One sort of hang to a trial, since each takes its own time to show.
        hang = self._rng.choice([signal.SIGSTOP, signal.SIGUSR1])
        number = {"kill": signal.SIGKILL, "hang": hang, "leak": signal.SIGUSR2}.get(kind)
        began = time.time()
        for name in victims:
            self._inject(name, targets[name], number)
        trial, injected = Trial(kind, len(victims)), time.time()

        def healed() -> bool:
            agents = [] if kind == "cut" else list(map(self.swarm.agent, victims))
            if any(agent.started_at < began for agent in agents):
                return False
            since = max([injected, *(agent.started_at for agent in agents)])
            history = [seen for seen in self.swarm.history(1000) if seen.at >= began]
            troubled = [n for n, seen in enumerate(history) if seen.condition != "healthy"]
            for number, seen in enumerate(history):
                if troubled and number > troubled[0] and seen.at > since and number not in troubled:
                    trial.cycles, trial.recovery = number - troubled[0], seen.at - began
                    trial.detection = history[troubled[0]].at - began
                    return True
            return False

        trial.recovered = self.wait(healed, patience)
        return trial

    def _inject(self, name: str, process: psutil.Process, number: int | None) -> None:
        if number is None:
            for peer in self.swarm.peers(name):
                self.swarm.unlink(name, peer)
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
        if number == signal.SIGUSR1:
            self.swarm.tasks.submit(_TASK_SECONDS, agent=name)


def run(
    folder: Path,
    *,
    workers: int = 12,
    faults: int = 100,
    at_once: int = 1,
    interval: float = 0.5,
    healing: bool = True,
    seed: int = 0,
) -> Result:
    """Each trial starts once the last has healed or, with healing off, after a fixed time."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("swarm_worker.py"))]
    (folder / "swarm.toml").write_text(
        f"healing.interval = {interval}\nthresholds.timeout = {2 * interval}\n"
        f"[groups.worker]\ncommand = {json.dumps(command)}\ncount = {workers}\nmemory_mb = 80\n"
    )
    arguments = ["swarm", "run", "--db", "swarm.db", *([] if healing else ["--dry-run"])]
    with (
        hardwon.open(folder / "swarm.db") as mem,
        subprocess.Popen(
            [sys.executable, "-c", "from hardwon.cli import main; main()", *arguments],
            cwd=folder,
            stdout=subprocess.DEVNULL,
        ) as runner,
    ):
        swarm, trials = mem.swarm, list[Trial]()
        chaos = Chaos(swarm, psutil.Process(runner.pid), workers, seed)
        try:
            if not chaos.wait(lambda: len(chaos.targets()) == workers, _PATIENCE, feed=False):
                raise RuntimeError("the workers did not start")
            while left := faults - sum(trial.faults for trial in trials):
                kind = KINDS[len(trials) % len(KINDS)]
                patience = _PATIENCE if healing else _UNHEALED_CYCLES * interval
                if not (trial := chaos.trial(kind, min(at_once, left), patience)):
                    break
                trials.append(trial)

            def finished() -> bool:
                counts = swarm.tasks.counts()
                return not (counts["queued"] + counts["leased"] and (healing or chaos.targets()))

            chaos.wait(finished, _PATIENCE, feed=False)
            live = len(chaos.targets())
        finally:
            runner.kill()
        chaos.wait(lambda: not any(map(is_running, chaos.family)), 30, feed=False)

        tasks = {task.id: task for task in swarm.tasks.list()}
        accepted = [line.split() for line in (folder / "accepted.log").read_text().splitlines()]
        return Result(
            trials=trials,
            submitted=len(tasks),
            done=sum(task.status == "done" for task in tasks.values()),
            run_again=sum(task.attempts > 1 for task in tasks.values()),
            recorded_twice=sum(tasks[name].result != result for name, result in accepted),
            live=live,
            orphans=sum(map(is_running, chaos.family)),
            actions=dict(
                Counter(a.action for a in mem.healing.actions(WHOLE_LOG) if a.outcome == "done")
            ),
        )
