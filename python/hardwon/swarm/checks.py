"""Health checks by heartbeat, process, HTTP or callable, none of which can outlast the time-out."""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

import msgspec

from hardwon.errors import InputError
from hardwon.processes import identify, is_local
from hardwon.swarm.records import Agent, Sample, Thresholds
from hardwon.values import check_name

Probe = Callable[[], object]
SAMPLES = 20


class Verdict(msgspec.Struct, frozen=True):
    error: str | None = None
    exited: bool = False
    """The process is gone, so there is no need to wait for more failures."""
    memory: float | None = None


def check_kind(check: object) -> str:
    if callable(check):
        return "callable"
    name = check_name(check, "check")
    if name in ("heartbeat", "process"):
        return name
    try:
        url = urlsplit(name)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            if url.username is not None:
                raise InputError("a check's URL is stored, so it must not hold a password")
            return name
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"check is not a valid URL: {error}") from None
    raise InputError(f'check must be "heartbeat", "process", a URL or a callable, not {name!r}')


def memory_share(pid: int, limit: int | None) -> float | None:
    """Resident memory as a share of the limit, or of the machine's."""
    import psutil

    try:
        return psutil.Process(pid).memory_info().rss / (limit or psutil.virtual_memory().total)
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        return None


def measured(agent: Agent, sample: Sample) -> dict[str, Any]:
    """The changes to an agent that has given a sign of life."""
    return {
        "seen_at": sample.at,
        "load": sample.load,
        "memory": sample.memory,
        "cpu": sample.cpu,
        "samples": (*agent.samples, sample)[-SAMPLES:],
    }


def judge(agent: Agent, verdict: Verdict, limits: Thresholds, now: float) -> dict[str, Any]:
    """The changes that one verdict makes to an agent."""
    if verdict.error:
        booting = agent.status == "starting" and now - agent.started_at < limits.startup
        if (booting and not verdict.exited) or (
            not agent.available and not agent.passed_checks and verdict.exited <= agent.exited
        ):
            return {}
        failed = agent.failed_checks + 1
        return {
            "failed_checks": failed,
            "passed_checks": 0,
            "exited": verdict.exited,
            "available": agent.available
            and not verdict.exited
            and failed < limits.unavailable_after,
        }
    changes: dict[str, Any] = {"failed_checks": 0} if agent.failed_checks else {}
    if agent.check != "heartbeat":
        memory = agent.memory if verdict.memory is None else verdict.memory
        changes |= measured(agent, Sample(now, agent.load, memory, agent.cpu))
    if not agent.available and agent.passed_checks + 1 < limits.recovered_after:
        return changes | {"passed_checks": agent.passed_checks + 1}
    if not agent.available:
        changes |= {"available": True, "exited": False, "passed_checks": 0}
    if agent.status in ("starting", "dead"):
        changes["status"] = "active"
    return changes


class Checker:
    def __init__(self) -> None:
        self.callables: dict[str, Probe] = {}
        self._running: dict[tuple[str, float], threading.Thread] = {}

    def run(self, agents: Sequence[Agent], timeout: float, now: float) -> dict[str, Verdict]:
        """Check all at once. An agent that only another process can check gets no verdict."""
        verdicts: dict[str, Verdict] = {}
        probes: dict[tuple[str, float], Probe] = {}
        memory: dict[str, float | None] = {}
        for agent in agents:
            pid = agent.pid if agent.process and is_local(agent.process) else None
            if agent.exited or (pid and identify(pid) != agent.process):
                verdicts[agent.id] = Verdict("its process has exited", exited=True)
                continue
            if agent.check == "heartbeat":
                age = now - agent.seen_at
                silent = age > timeout or agent.status == "starting"
                verdicts[agent.id] = Verdict(f"no heartbeat for {age:.1f} s" if silent else None)
                continue
            memory[agent.id] = memory_share(pid, agent.memory_limit) if pid else None
            if agent.check == "process":
                if pid:
                    verdicts[agent.id] = Verdict(_suspended(pid), memory=memory[agent.id])
            elif agent.check != "callable":
                probes[agent.id, agent.started_at] = functools.partial(_get, agent.check, timeout)
            elif agent.id in self.callables:
                probes[agent.id, agent.started_at] = self.callables[agent.id]
        for name, error in self._probe(probes, timeout).items():
            verdicts[name] = Verdict(error, memory=memory[name])
        return verdicts

    def _probe(
        self, probes: dict[tuple[str, float], Probe], timeout: float
    ) -> dict[str, str | None]:
        errors: dict[str, str | None] = {
            agent: f"no answer within {timeout:g} s" for agent, _ in probes
        }

        def ask(agent: str, probe: Probe) -> None:
            try:
                errors[agent] = None if probe() else "the check returned false"
            except Exception as error:
                errors[agent] = f"{type(error).__name__}: {error}"

        # A thread cannot be killed, so a check that still hangs is failed without a second one.
        self._running = {key: old for key, old in self._running.items() if old.is_alive()}
        started = {
            key: threading.Thread(target=ask, args=(key[0], probe), daemon=True)
            for key, probe in probes.items()
            if key not in self._running
        }
        self._running |= started
        for thread in started.values():
            thread.start()
        deadline = time.monotonic() + timeout
        for thread in started.values():
            thread.join(max(0.0, deadline - time.monotonic()))
        return dict(errors)


def _suspended(pid: int) -> str | None:
    import psutil

    try:
        stopped = psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except psutil.NoSuchProcess:
        return "its process has exited"
    return "its process is suspended" if stopped else None


def _get(address: str, timeout: float) -> bool:
    """Asks that address alone: no proxy is used, and no redirect followed."""
    import http.client

    url = urlsplit(address)
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    with closing(kind(url.netloc, timeout=timeout)) as connection:
        connection.request("GET", (url.path or "/") + (f"?{url.query}" if url.query else ""))
        status = connection.getresponse().status
    if not 200 <= status < 300:
        raise http.client.HTTPException(f"status {status}")
    return True
