from typing import IO, Any

import click

from hardwon.cli import learning
from hardwon.cli.console import JSON, Console, table, with_console


@click.group("experience")
def command() -> None:
    """Record trajectories, and replay them as guidance."""


@command.command()
@click.argument("task")
@learning.trajectory_options
@click.option("--metadata", type=JSON, help="Any JSON value to keep with it.")
@click.option("--id", help="Your own id for it. If that is taken, nothing changes.")
@with_console
def record(console: Console, **fields: Any) -> None:
    """Store one attempt at a TASK, and print its id."""
    experience = console.open(create=True).experiences.record(**fields)
    console.show(experience, experience.id)


@command.command()
@click.argument("file", type=click.File("rb"))
@with_console
def load(console: Console, file: IO[bytes]) -> None:
    """Store all the experiences in FILE (a JSON array, JSON Lines, or -), or none.

    Each is an object with a task, and any of the options of `record`.
    """
    learning.load_all(console, file, "experience", lambda mem: mem.experiences.record_many)


@command.command()
@click.argument("id")
@with_console
def get(console: Console, id: str) -> None:
    """Show one experience."""
    learning.show_fields(console, learning.require(console.open().experiences, id, "experience"))


@command.command("list")
@learning.category_option
@learning.agent_option
@click.option("--success/--failure", default=None, help="Only those that ended so.")
@click.option("--limit", type=int, help="At most this many.")
@with_console
def list_(console: Console, **request: Any) -> None:
    """List experiences, newest first."""
    found = console.open().experiences.list(**request)
    rows = [(each.id, each.reward, each.applications, each.task, each.approach) for each in found]
    console.show(found, table(("id", "reward", "applied", "task", "approach"), rows, "None yet."))


@command.command()
@click.argument("ids", nargs=-1, required=True)
@with_console
def delete(console: Console, ids: tuple[str, ...]) -> None:
    """Erase experiences and their applications."""
    learning.delete_all(console, console.open().experiences, ids, "experience")


@command.command()
@click.argument("task")
@learning.category_option
@learning.agent_option
@learning.floor_option
@learning.prompt_option
@with_console
def guidance(console: Console, budget: int | None, **request: Any) -> None:
    """Give the strategy, steps and pitfalls of the experiences that are like TASK."""
    found = console.open().experiences.guidance(**request)
    if budget is not None:
        text = found.prompt(budget)
        console.show({"experience_id": found.experience_id, "prompt": text}, text)
        return
    source = f"experience {found.experience_id}, confidence {found.confidence:.2f}"
    closing = source if found.experience_id else "Nothing relevant has worked yet."
    console.show(found, f"{found.prompt()}\n{closing}".strip())


@command.command()
@click.argument("experience_id")
@learning.outcome_options
@click.option("--task", help="The task that it was applied to.")
@click.option("--tokens-saved", type=int, help="Tokens saved by following it.")
@click.option("--id", help="Your own id for this report, so that it counts once.")
@with_console
def applied(console: Console, **report: Any) -> None:
    """Say how following an experience went. Later guidance takes it into account."""
    counted = console.open().experiences.applied(**report)
    console.show({"counted": counted}, "Recorded." if counted else "This was reported before.")


@command.command()
@click.argument("experience_id")
@with_console
def applications(console: Console, experience_id: str) -> None:
    """List the latest applications of an experience."""
    found = console.open().experiences.applications(experience_id)
    rows = [(each.reward, each.tokens_saved, each.task) for each in found]
    console.show(found, table(("reward", "tokens saved", "task"), rows, "None yet."))


@command.command()
@with_console
def stats(console: Console) -> None:
    """Count experiences, their applications and the tokens saved."""
    learning.show_fields(console, console.open().experiences.status())
