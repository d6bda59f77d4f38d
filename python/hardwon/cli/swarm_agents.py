"""The subcommands of `hardwon swarm` with which an agent, in any language, takes part."""

import json
from typing import Any

import click

from hardwon.cli.console import JSON, Console, table, with_console


@click.command()
@click.argument("agent")
@click.option("--group", default="default", help="Agents of a group can do each other's work.")
@click.option("--role", type=click.Choice(["worker", "coordinator"]), default="worker")
@click.option("--check", default="heartbeat", help="heartbeat, process (with --pid) or a URL.")
@click.option("--pid", type=int, help="Its process, whose end is then noticed at once.")
@click.option("--authority", default=1.0, help="Its weight in disagreements.")
@with_console
def register(console: Console, agent: str, **options: Any) -> None:
    """Add AGENT to the swarm."""
    if options["check"] == "process" and options["pid"] is None:
        raise click.UsageError("--check process needs --pid")
    console.show(console.open(create=True).swarm.register(agent, **options), f"Registered {agent}.")


@click.command()
@click.argument("agent")
@with_console
def remove(console: Console, agent: str) -> None:
    """Take AGENT out of the swarm. Its tasks go to the others."""
    console.open().swarm.unregister(agent)
    console.show({"removed": agent}, f"Removed {agent}.")


@click.command()
@click.argument("agent")
@click.option("--load", type=float, help="The share of its time that it is busy, from 0 to 1.")
@click.option("--memory", type=float, help="The share of its memory in use.")
@click.option("--cpu", type=float, help="The share of its CPU in use.")
@with_console
def heartbeat(console: Console, agent: str, **shares: float | None) -> None:
    """Report that AGENT is alive."""
    found = console.open().swarm.heartbeat(agent, **shares)
    console.show(found, f"{agent} is {found.status}, as a {found.role}.")


@click.command("set")
@click.argument("agent")
@click.argument(
    "state", type=click.Choice(["worker", "coordinator", "isolated", "draining", "dead", "active"])
)
@with_console
def set_state(console: Console, agent: str, state: Any) -> None:
    """Give AGENT a role, or quarantine, drain, fail over or release it."""
    swarm = console.open().swarm
    if state in ("worker", "coordinator"):
        swarm.set_role(agent, state)
    elif state == "active":
        swarm.release(agent)
    else:
        {"isolated": swarm.isolate, "draining": swarm.drain, "dead": swarm.fail_over}[state](agent)
    found = swarm.agent(agent)
    console.show(found, f"{agent} is {found.status}, as a {found.role}.")


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--weight", default=1.0, show_default=True)
@with_console
def link(console: Console, a: str, b: str, weight: float) -> None:
    """Connect two agents."""
    console.open().swarm.link(a, b, weight)
    console.show({"a": a, "b": b, "weight": weight}, f"Linked {a} and {b}.")


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--bar", default=0.0, help="Seconds for which healing may not put it back.")
@with_console
def unlink(console: Console, a: str, b: str, bar: float) -> None:
    """Remove the link between two agents."""
    removed = console.open().swarm.unlink(a, b, bar=bar)
    console.show({"removed": removed}, "Unlinked." if removed else "They were not linked.")


@click.command()
@click.argument("agent")
@with_console
def peers(console: Console, agent: str) -> None:
    """The live agents that AGENT is linked to."""
    found = console.open().swarm.peers(agent)
    console.show(found, "\n".join(found))


@click.command()
@click.argument("agent")
@click.argument("cause")
@click.argument("error", default="")
@with_console
def blame(console: Console, agent: str, cause: str, error: str) -> None:
    """Report that AGENT failed because of the agent CAUSE."""
    console.open().swarm.report_failure(agent, cause, error)
    console.show({"agent": agent, "cause": cause}, "Recorded.")


@click.command()
@click.option("--limit", default=30, show_default=True, help="How many to show.")
@with_console
def failures(console: Console, limit: int) -> None:
    """The failures that agents have blamed on each other."""
    found = console.open().swarm.failures(limit)
    rows = ([failure.agent, failure.cause, failure.error] for failure in found)
    console.show(found, table(["agent", "cause", "error"], rows, "No failures."))


@click.command()
@click.argument("agent")
@with_console
def delegate(console: Console, agent: str) -> None:
    """Hand AGENT's queued tasks to its peers."""
    moved = console.open().swarm.delegate(agent)
    console.show({"moved": moved}, f"Moved {moved} tasks.")


@click.command()
@click.argument("payload", type=JSON)
@click.option("--id", help="Makes it safe to submit the task again.")
@click.option("--agent", help="Queue it for this agent.")
@click.option("--group", help="Only this group may take it.")
@click.option("--max-failures", default=3, show_default=True)
@with_console
def submit(console: Console, payload: Any, **options: Any) -> None:
    """Queue a task, whose PAYLOAD is JSON."""
    task = console.open(create=True).swarm.tasks.submit(payload, **options)
    console.show({"id": task}, task)


@click.command()
@click.argument("agent")
@click.option("--lease", default=30.0, show_default=True, help="Seconds until others may take it.")
@with_console
def take(console: Console, agent: str, lease: float) -> None:
    """Lease the next task for AGENT, and print its id, its token and its payload as JSON.

    The id and token are what `finish` and `renew` need.
    """
    task = console.open().swarm.tasks.take(agent, lease)
    console.show(task, f"{task.id} {task.token} {json.dumps(task.payload)}" if task else "")


@click.command()
@click.argument("task")
@click.argument("token")
@click.option("--result", type=JSON, help="The result, as JSON.")
@click.option("--error", help="Fail the task with this message.")
@with_console
def finish(console: Console, task: str, token: str, result: Any, error: str | None) -> None:
    """Complete or fail a leased task."""
    if result is not None and error is not None:
        raise click.UsageError("give --result or --error, not both")
    tasks = console.open().swarm.tasks
    leased = _with_token(tasks.get(task), token)
    _confirm(
        console, tasks.complete(leased, result) if error is None else tasks.fail(leased, error)
    )


@click.command()
@click.argument("task")
@click.argument("token")
@click.option("--lease", default=30.0, show_default=True, help="Seconds from now.")
@with_console
def renew(console: Console, task: str, token: str, lease: float) -> None:
    """Extend the lease on a task."""
    tasks = console.open().swarm.tasks
    _confirm(console, tasks.renew(_with_token(tasks.get(task), token), lease))


@click.command()
@click.argument("task", required=False)
@click.option("--status", type=click.Choice(["queued", "leased", "done", "failed"]))
@click.option("--limit", type=int, help="Show only the first so many.")
@with_console
def tasks(console: Console, task: str | None, status: Any, limit: int | None) -> None:
    """List tasks and their results, or show one."""
    stored = console.open().swarm.tasks
    found = stored.list(status, limit) if task is None else [stored.get(task)]
    rows = (
        [t.id, t.status, t.agent, t.payload, t.result, (t.error or "").strip().rpartition("\n")[2]]
        for t in found
    )
    header = ["id", "status", "agent", "payload", "result", "error"]
    console.show(found if task is None else found[0], table(header, rows, "No tasks."))


@click.command()
@with_console
def clear(console: Console) -> None:
    """Delete the finished tasks and their results."""
    deleted = console.open().swarm.tasks.clear()
    console.show({"deleted": deleted}, f"Deleted {deleted} tasks.")


@click.command()
@click.argument("agent")
@click.argument("subject")
@click.argument("value", type=JSON)
@click.option("--confidence", default=1.0, show_default=True)
@with_console
def believe(console: Console, agent: str, subject: str, value: Any, confidence: float) -> None:
    """Record what AGENT holds true of SUBJECT. VALUE is JSON."""
    console.open().swarm.beliefs.state(agent, subject, value, confidence)
    console.show({"subject": subject, "value": value}, "Recorded.")


@click.command()
@click.option(
    "--reconcile",
    type=click.Choice(["vote", "recency", "authority"]),
    help="First settle conflicts by this method.",
)
@with_console
def beliefs(console: Console, reconcile: Any) -> None:
    """What agents believe, and what has been settled or escalated."""
    stored = console.open().swarm.beliefs
    if reconcile:
        stored.reconcile(reconcile)
    held, settled = stored.list(), stored.resolutions()
    rows = [[b.subject, b.value, b.agent] for b in held]
    rows += [[r.subject, r.value, f"({r.method})"] for r in settled]
    text = table(["subject", "value", "held by"], rows, "No beliefs.")
    console.show({"beliefs": held, "resolutions": settled}, text)


@click.command()
@click.argument("subject")
@click.argument("value", type=JSON)
@with_console
def settle(console: Console, subject: str, value: Any) -> None:
    """Decide a disputed SUBJECT yourself. VALUE is JSON."""
    console.show(console.open().swarm.beliefs.settle(subject, value), "Settled.")


def _with_token(task: Any, token: str) -> Any:
    import msgspec

    return msgspec.structs.replace(task, token=token)


def _confirm(console: Console, accepted: bool) -> None:
    from hardwon.errors import MismatchError

    if not accepted:
        raise MismatchError("that lease is no longer current, so nothing was recorded")
    console.show({"accepted": True}, "Recorded.")


COMMANDS = [
    *(register, remove, heartbeat, set_state, link, unlink, peers, blame, failures, delegate),
    *(submit, take, finish, renew, tasks, clear, believe, beliefs, settle),
]
