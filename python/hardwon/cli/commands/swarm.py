"""`hardwon swarm`: run, watch and steer a swarm."""

from __future__ import annotations

import datetime
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.console import JSON, Console, table, with_console
from hardwon.cli.swarm_agents import COMMANDS

if TYPE_CHECKING:
    from hardwon.healing import Action, Cycle

_limit = click.option("--limit", default=30, show_default=True, help="How many to show.")
_dry_run = click.option("--dry-run", is_flag=True, help="Record actions without taking them.")


@click.group("swarm", commands=COMMANDS)
def command() -> None:
    """Run, watch and heal a swarm of agents."""


@command.command()
@click.argument("config", default="swarm.toml")
@_dry_run
@click.option(
    "--until-done",
    is_flag=True,
    help="Stop once no worker has a task to take. Exits with 1 if any failed or was left.",
)
@with_console
def run(console: Console, config: str, dry_run: bool, until_done: bool) -> None:
    """Start the processes that CONFIG describes, and heal them until interrupted."""
    from hardwon.healing.config import read_config

    read_config(config)  # A faulty file must not leave a new store behind.
    mem = console.open(create=True)
    before = mem.swarm.tasks.counts()
    with _stop_on_signal() as stop:
        mem.healing.supervise(
            config, dry_run=dry_run, until_done=until_done, stop=stop, on_cycle=_reporter(console)
        )
    after = mem.swarm.tasks.counts()
    failed, left = max(0, after["failed"] - before["failed"]), after["queued"] + after["leased"]
    if until_done and (failed or left):
        raise click.ClickException(f"{failed} tasks failed, {left} left: see `hardwon swarm tasks`")
    if until_done and not console.as_json:
        click.echo(f"Tasks done: {max(0, after['done'] - before['done'])}.")


@command.command()
@click.option("--cycles", type=int, help="Stop after this many. Default: until interrupted.")
@click.option("--interval", default=5.0, show_default=True, help="Seconds between cycles.")
@_dry_run
@with_console
def heal(console: Console, cycles: int | None, interval: float, dry_run: bool) -> None:
    """Heal the links, roles and tasks of agents that something else runs."""
    from hardwon.healing import Policy

    healing, policy = console.open().healing, Policy(interval=interval, dry_run=dry_run)
    with _stop_on_signal() as stop:
        healing.run(None, policy, cycles=cycles, stop=stop, on_cycle=_reporter(console))


@command.command()
@click.option("--check", is_flag=True, help="Run the health checks first.")
@with_console
def status(console: Console, check: bool) -> None:
    """Health, minimum cut, agents, and what is wrong or about to be."""
    swarm = console.open().swarm
    if check:
        swarm.check()
    seen, trend = swarm.observe(), swarm.trend()
    now = seen.summary
    cut = "none" if now.min_cut is None else f"{now.min_cut:g}"
    headline = (
        f"{now.condition} ({now.health:.2f}, {trend}): {now.live} of {now.expected} agents live, "
        f"minimum cut {cut}, {now.queued} tasks queued, {now.leased} leased"
    )
    if now.condition == "stopped":
        headline = f"stopped: no agent is at work, {now.queued} tasks queued"
    agents = table(
        ["agent", "group", "role", "status", "available", "load", "memory", "queue", "last seen"],
        (
            [
                *(a.id, a.group, a.role, a.status, a.available, a.load, a.memory),
                *(seen.queues.get(a.id, 0), f"{now.at - a.seen_at:.0f} s ago"),
            ]
            for a in seen.agents.values()
        ),
    )
    text = "\n".join([headline, *(f"! {problem}" for problem in now.problems), agents])
    result = {name: getattr(seen, name) for name in seen.__struct_fields__} | {"trend": trend}
    console.show(result, text if seen.agents else "No agents are registered.")


@command.command()
@click.option("--everyone", is_flag=True, help="Include agents that are not live.")
@with_console
def topology(console: Console, everyone: bool) -> None:
    """The links between live agents, the minimum cut, and weak agents."""
    graph = console.open().swarm.topology(everyone=everyone)
    cut = set(graph.cut_links)
    links = ([link.a, link.b, link.weight, "cut" if link in cut else ""] for link in graph.links)
    weak = ([found.agent, found.risk, found.reason] for found in graph.weak)
    parts = [
        f"{graph.condition}: minimum cut {graph.min_cut}, around {', '.join(graph.cut_side[:10])}",
        table(["a", "b", "weight", ""], links, "No links."),
        table(["weak agent", "risk", "reason"], weak, "No weak agents."),
    ]
    console.show(graph, "Under two agents are live." if graph.min_cut is None else "\n".join(parts))


@command.command()
@with_console
def trends(console: Console) -> None:
    """Where each agent's load, memory and CPU are heading."""
    found = console.open().swarm.trends()
    rows = ([t.agent, t.metric, t.value, 60 * t.slope, t.fit] for t in found)
    console.show(found, table(["agent", "metric", "now", "a minute", "fit"], rows, "No agents."))


@command.command()
@_limit
@with_console
def history(console: Console, limit: int) -> None:
    """Snapshots of the swarm's health."""
    found = console.open().swarm.history(limit)
    rows = ([_time(s.at), s.condition, s.health, s.min_cut, s.live, s.queued] for s in found)
    header = ["time", "condition", "health", "cut", "live", "queued"]
    console.show(found, table(header, rows, "No snapshots."))


@command.command()
@click.option("--kind", help="Such as alert, unavailable, recovered or escalated.")
@_limit
@with_console
def events(console: Console, kind: str | None, limit: int) -> None:
    """Alerts, and changes in agents' health and state."""
    found = console.open().swarm.events(limit, kind=kind)
    rows = ([_time(event.at), event.kind, event.message] for event in found)
    console.show(found, table(["time", "kind", "message"], rows, "No events."))


@command.command()
@_limit
@with_console
def actions(console: Console, limit: int) -> None:
    """What healing did, and whether it helped."""
    found = console.open().healing.actions(limit)
    rows = (
        [
            _time(a.at),
            a.action,
            a.error or a.reason,
            a.outcome,
            a.health_before,
            a.health_after,
            a.helped,
        ]
        for a in found
    )
    header = ["time", "action", "why", "outcome", "health", "after", "helped"]
    console.show(found, table(header, rows, "No actions."))


@command.command()
@_limit
@with_console
def issues(console: Console, limit: int) -> None:
    """What the latest cycles found, and why they left any of it."""
    found = console.open().healing.cycles(limit)
    rows = ([_time(c.at), i.severity, i.reason, i.held] for c in found for i in c.issues)
    console.show(found, table(["time", "severity", "issue", "left because"], rows, "No issues."))


@command.command()
@with_console
def preferences(console: Console) -> None:
    """What healing has learned about each action."""
    found = console.open().healing.preferences()
    rows = ([issue, *item] for issue, values in found.items() for item in values.items())
    console.show(found, table(["issue", "action", "value"], rows, "Nothing has been learned yet."))


@command.command()
@click.argument("settings", type=JSON, default="{}")
@with_console
def thresholds(console: Console, settings: Any) -> None:
    """Show the thresholds, or change them with SETTINGS such as '{"timeout": 2}'."""
    if not isinstance(settings, dict):
        raise click.BadParameter("SETTINGS must be a JSON object")
    swarm = console.open(create=bool(settings)).swarm
    found = swarm.configure(**settings) if settings else swarm.thresholds
    rows = ([name, getattr(found, name)] for name in found.__struct_fields__)
    console.show(found, table(["threshold", "value"], rows))


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    stop = threading.Event()

    def handle(*_: object) -> None:
        # The interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _reporter(console: Console) -> Callable[[Cycle], None]:
    """Prints actions and changes of condition: with --json, one cycle a line."""
    last = ""

    def report(cycle: Cycle) -> None:
        nonlocal last
        state = f"the swarm's condition is {cycle.condition}"
        if cycle.condition is None:
            state = "standing by: another loop is healing this swarm"
        lines = ([] if state == last else [state]) + list(map(_describe, cycle.actions))
        last = state
        if lines:
            console.show(cycle, "\n".join(f"{_time(cycle.at)}  {line}" for line in lines))

    return report


def _describe(action: Action) -> str:
    outcome = action.error or action.outcome
    return f"{action.reason}: {action.action} ({action.detail}): {outcome}"


def _time(at: float) -> str:
    return f"{datetime.datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"
