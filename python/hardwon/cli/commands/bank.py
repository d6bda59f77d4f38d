from __future__ import annotations

from typing import IO, TYPE_CHECKING, Any

import click

from hardwon.cli import learning
from hardwon.cli.console import Console, table, with_console
from hardwon.errors import InputError

if TYPE_CHECKING:
    from hardwon.bank import Credit


@click.group("bank")
def command() -> None:
    """Manage patterns, and report how they did. See also `add` and `recall`."""


@command.command()
@click.argument("file", type=click.File("rb"))
@with_console
def load(console: Console, file: IO[bytes]) -> None:
    """Add all the patterns in FILE (a JSON array, JSON Lines, or - for standard input), or none.

    Each is an object with task and strategy, and any of category, success_score, context, tags,
    duration, tokens and id.
    """
    learning.load_all(console, file, "pattern", lambda mem: mem.bank.add_many)


@command.command()
@click.argument("id")
@with_console
def get(console: Console, id: str) -> None:
    """Show one pattern."""
    learning.show_fields(console, learning.require(console.open().bank, id, "pattern"))


@command.command("list")
@learning.category_option
@click.option("--tag", help="Only patterns with this tag.")
@click.option("--tier", type=click.Choice(["trial", "proven", "failing"]), help="Only this tier.")
@click.option("--retired", is_flag=True, help="List the retired patterns instead.")
@click.option("--limit", type=int, help="At most this many.")
@click.option("--offset", default=0, help="Skip this many.")
@with_console
def list_(console: Console, **request: Any) -> None:
    """List patterns, newest first."""
    patterns = console.open().bank.list(**request)
    console.show(patterns, learning.pattern_table(patterns))


@command.command()
@click.argument("id")
@click.option("--task", help="The new task.")
@click.option("--strategy", help="The new strategy.")
@learning.pattern_options
@click.option("--reset-outcomes", is_flag=True, help="Forget how it has done so far.")
@with_console
def update(console: Console, id: str, reset_outcomes: bool, **fields: Any) -> None:
    """Change the given fields of a pattern."""
    changes = {name: value for name, value in fields.items() if value not in (None, ())}
    if not (changes or reset_outcomes):
        raise InputError("nothing to change: give at least one option")
    pattern = console.open().bank.update(id, reset_outcomes=reset_outcomes, **changes)
    learning.show_fields(console, pattern)


@command.command()
@click.argument("ids", nargs=-1, required=True)
@with_console
def delete(console: Console, ids: tuple[str, ...]) -> None:
    """Erase patterns and their outcomes."""
    learning.delete_all(console, console.open().bank, ids, "pattern")


@command.command()
@click.argument("ids", nargs=-1, required=True)
@click.option("--into", metavar="ID", help="The pattern that takes over their outcomes.")
@with_console
def retire(console: Console, ids: tuple[str, ...], into: str | None) -> None:
    """Stop recalling patterns, but keep them."""
    console.open().bank.retire(ids, into=into)
    console.show({"retired": ids}, f"Retired {len(ids)}.")


@command.command()
@click.argument("ids", nargs=-1, required=True)
@with_console
def restore(console: Console, ids: tuple[str, ...]) -> None:
    """Bring retired or merged patterns back."""
    console.open().bank.restore(ids)
    console.show({"restored": ids}, f"Restored {len(ids)}.")


@command.command()
@click.argument("recall_id")
@learning.outcome_options
@click.option("--used", multiple=True, metavar="ID", help="A match that was followed.")
@with_console
def feedback(console: Console, used: tuple[str, ...], **report: Any) -> None:
    """Say how a recall's task went. Only the first report counts."""
    _show_credit(console, console.open().bank.feedback(**report, used=used or None))


@command.command()
@click.argument("ids", nargs=-1, required=True)
@click.option("--task", help="The task that they were used for. Default: their own.")
@learning.outcome_options
@with_console
def credit(console: Console, **report: Any) -> None:
    """Give patterns an outcome without a recall."""
    _show_credit(console, console.open().bank.credit(**report))


@command.command()
@click.argument("task", required=False)
@learning.category_option
@click.option("--time-weight", default=0.1, show_default=True, help="How much speed matters.")
@click.option("--token-weight", default=0.1, show_default=True, help="How much tokens matter.")
@learning.floor_option
@with_console
def recommend(console: Console, **request: Any) -> None:
    """Recommend a strategy for a TASK, a category or both."""
    best = console.open().bank.recommend(**request)
    rows = [
        (each.score, each.success_rate, each.samples, each.duration, each.tokens, each.strategy)
        for each in ([best, *best.alternatives] if best else [])
    ]
    header = ("score", "success", "samples", "seconds", "tokens", "strategy")
    console.show(best, table(header, rows, "Nothing relevant has worked yet."))


@command.command()
@with_console
def stats(console: Console) -> None:
    """Count patterns by category and tier, with their use and success."""
    learning.show_fields(console, console.open().bank.stats())


@command.command()
@click.argument("id")
@with_console
def outcomes(console: Console, id: str) -> None:
    """Show the tasks that a pattern has been used for, and how it did on them."""
    found = console.open().bank.outcomes(id)
    rows = [(each.success_rate, each.weight, each.task) for each in found]
    console.show(found, table(("success", "weight", "task"), rows, "No outcomes yet."))


def _show_credit(console: Console, credit: Credit) -> None:
    shares = table(("pattern", "share"), credit.shares.items(), "No pattern was credited.")
    console.show(credit, shares if credit.counted else "This recall already has its feedback.")
