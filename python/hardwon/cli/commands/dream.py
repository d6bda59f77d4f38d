from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.console import Console, table, with_console
from hardwon.errors import InputError

if TYPE_CHECKING:
    from hardwon.dreams import Cycle, Insight

SHOWN = 20
kind_option = click.option(
    "--kind",
    type=click.Choice(["duplicate", "contradiction", "lesson", "association", "failing", "gap"]),
    help="Only insights of this kind.",
)


@click.group("dream", invoke_without_command=True)
@click.option("--apply", is_flag=True, help="Apply the insights too.")
@click.option("--time-limit", default=60.0, show_default=True, help="Seconds for one cycle.")
@click.option("--seed", default=0, show_default=True, help="Makes a cycle repeatable.")
@click.option("--if-due", is_flag=True, help="Dream only if a cycle is due, as from cron.")
@click.option("--watch", is_flag=True, help="Keep running, and dream whenever a cycle is due.")
@click.option("--interval", default=3600.0, show_default=True, help="Seconds between cycles.")
@click.option(
    "--new-experiences", default=20, show_default=True, help="How many make a cycle due early."
)
@with_console
def command(console: Console, seed: int, if_due: bool, watch: bool, **schedule: Any) -> None:
    """Consolidate the memory: find duplicates, contradictions, lessons, associations and gaps."""
    context = click.get_current_context()
    if context.invoked_subcommand:
        if any(context.get_parameter_source(name) is _TYPED for name in context.params):
            raise click.UsageError(f"put the options after `{context.invoked_subcommand}`")
        return
    if seed and (watch or if_due):
        raise click.UsageError("--seed is for a single cycle; scheduled ones always use 0")
    dreams = console.open().dreams
    if watch:
        dreams.start(**schedule, on_cycle=lambda cycle: _show_cycle(console, cycle))
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)
    elif if_due:
        _show_cycle(console, dreams.tick(**schedule))
    else:
        settings = {name: schedule[name] for name in ("time_limit", "apply")}
        _show_cycle(
            console, dreams.run(seed=seed, progress=console.progress("Dreaming"), **settings)
        )


_TYPED = click.core.ParameterSource.COMMANDLINE


@command.command()
@kind_option
@click.option(
    "--state",
    type=click.Choice(["open", "applied", "undone", "dismissed"]),
    default="open",
    show_default=True,
    help="Only insights in this state.",
)
@click.option("--limit", type=int, help="At most this many.")
@click.option("--evidence", is_flag=True, help="Show what each one rests on.")
@with_console
def insights(console: Console, evidence: bool, **request: Any) -> None:
    """List insights, strongest first."""
    found = console.open().dreams.insights(**request)
    console.show(found, _text(found, evidence) or "No insights.")


@command.command()
@click.argument("ids", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every open insight that has an action.")
@kind_option
@with_console
def apply(console: Console, ids: tuple[str, ...], everything: bool, kind: str | None) -> None:
    """Act on insights. Nothing is destroyed, and `undo` reverses it."""
    if bool(ids) == bool(everything or kind):
        raise InputError("name some insights, or else give --all or --kind")
    done = console.open().dreams.apply(ids or None, kind=kind)
    console.show(done, f"Applied {len(done):,}.")


@command.command()
@click.argument("ids", nargs=-1, required=True)
@with_console
def undo(console: Console, ids: tuple[str, ...]) -> None:
    """Reverse applied insights."""
    done = console.open().dreams.undo(ids)
    console.show(done, f"Undid {len(done):,}.")


@command.command()
@click.argument("ids", nargs=-1, required=True)
@with_console
def dismiss(console: Console, ids: tuple[str, ...]) -> None:
    """Turn insights down, so that they are not proposed again."""
    done = console.open().dreams.dismiss(ids)
    console.show(done, f"Dismissed {len(done):,}.")


@command.command()
@click.option("--limit", default=20, show_default=True, help="At most this many.")
@with_console
def history(console: Console, limit: int) -> None:
    """List the latest cycles."""
    cycles = console.open().dreams.history(limit)
    rows = [
        (time.ctime(c.started_at), c.cause, c.seconds, c.examined, c.remaining, c.found)
        for c in cycles
    ]
    header = ("started", "cause", "seconds", "examined", "remaining", "found")
    console.show(cycles, table(header, rows, "No cycles yet."))


def _show_cycle(console: Console, cycle: Cycle | None) -> None:
    if cycle is None:
        console.show(None, "No cycle is due.")
        return
    lines = [
        _text(cycle.insights[:SHOWN], evidence=False),
        f"Examined {cycle.examined:,} of {cycle.concepts:,} concepts in {cycle.seconds:.1f} s, "
        f"with {cycle.remaining:,} left for later. New insights: {cycle.found:,}.",
        "`hardwon dream insights` lists them all." if cycle.found > SHOWN else "",
    ]
    console.show(cycle, "\n".join(filter(None, lines)))


def _text(found: list[Insight], evidence: bool) -> str:
    lines = []
    for insight in found:
        lines += [f"{insight.id} {insight.kind}, {insight.state}", f"  {insight.summary}"]
        if insight.action:
            lines.append(f"  action: {insight.action}")
        for each in insight.evidence if evidence else ():
            lines.append(f"  {each.source} {each.id} ({each.link:.2f}): {each.task}")
    return "\n".join(lines)
