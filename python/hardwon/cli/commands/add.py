from typing import Any

import click

from hardwon.cli.console import Console, with_console
from hardwon.cli.learning import pattern_options


@click.command("add")
@click.argument("task")
@click.argument("strategy")
@pattern_options
@click.option("--id", help="Your own id for it. If that is taken, nothing changes.")
@with_console
def command(console: Console, **fields: Any) -> None:
    """Store a STRATEGY that worked for a TASK, and print the pattern's id."""
    pattern = console.open(create=True).bank.add(**fields)
    console.show(pattern, pattern.id)
