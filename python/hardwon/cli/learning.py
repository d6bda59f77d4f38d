"""Options and output that the commands for patterns, experiences and runs share."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from typing import IO, TYPE_CHECKING, Any

import click

from hardwon.cli.console import JSON, Console, table
from hardwon.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from hardwon.bank import Bank, Pattern
    from hardwon.experiences import Experiences
    from hardwon.memory import Memory

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
MODEL_SECONDS = 600


def options(*decorators: Any) -> Decorator:
    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


category_option = click.option("--category", "-c", help="The category.")
agent_option = click.option("--agent", help="The agent's name.")
floor_option = click.option(
    "--min-similarity", default=0.2, show_default=True, help="Leave out what is less relevant."
)
prompt_option = click.option(
    "--prompt", "budget", type=int, metavar="TOKENS", help="Print prompt text within this budget."
)
outcome_options = options(
    click.option("--success/--failure", default=None, help="How it went."),
    click.option("--reward", type=float, help="How it went, from 0 to 1."),
)
cost_options = options(
    click.option("--duration", type=float, help="Seconds taken."),
    click.option("--tokens", type=int, help="Tokens spent."),
)
trajectory_options = options(
    click.option("--strategy", help="What was tried, in a sentence."),
    click.option("--step", "steps", multiple=True, help="A step. Repeat it, in order."),
    click.option("--error", help="What went wrong."),
    outcome_options,
    cost_options,
    category_option,
    agent_option,
)
pattern_options = options(
    category_option,
    click.option(
        "--success-score", "--score", type=float, help="From 0 to 1. Under 0.5 records a failure."
    ),
    click.option("--context", type=JSON, help="Any JSON value to keep with it."),
    click.option("--tag", "tags", multiple=True, help="A tag. Repeat it for several."),
    cost_options,
)


def _model(
    _context: object, _parameter: object, command: str | None
) -> Callable[[str], str] | None:
    def ask(prompt: str) -> str:
        return subprocess.run(
            command or "",
            shell=True,
            input=prompt,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            timeout=MODEL_SECONDS,
            check=True,
        ).stdout

    return ask if command else None


llm_option = click.option(
    "--llm",
    metavar="COMMAND",
    callback=_model,
    help="A shell command that reads a prompt and prints a language model's reply.",
)


def read_records(file: IO[bytes]) -> list[Any]:
    """The objects of a JSON array, or of JSON Lines."""
    data, records, decoder = file.read(), [], json.JSONDecoder()
    try:
        text, position = data.decode(json.detect_encoding(data)), 0
        while start := re.compile(r"\S").search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            records += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        name = getattr(file, "name", "the input")
        raise InputError(f"{name} is not JSON or JSON Lines: {error}") from None
    return records


def pattern_table(patterns: Iterable[Pattern]) -> str:
    header = ("id", "category", "tier", "confidence", "uses", "task", "strategy")
    rows = [
        (p.id, p.category, p.tier, p.confidence, p.usage_count, p.task, p.strategy)
        for p in patterns
    ]
    return table(header, rows, "No patterns.")


def fields(record: Any) -> str:
    """A struct or a dict, one field a line."""
    import msgspec

    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in msgspec.to_builtins(record).items()
        if value is not None
    )


def load_all(console: Console, file: IO[bytes], what: str, adder: Callable[[Memory], Any]) -> None:
    """`adder` picks the method that stores them. A bad file creates no store."""
    records = read_records(file)
    added = adder(console.open(create=True))(records, progress=console.progress("Embedding"))
    console.show([each.id for each in added], f"Loaded {len(added):,} {what}s.")


def require(part: Bank | Experiences, id: str, what: str) -> object:
    found = part.get(id)
    if found is None:
        raise NotFoundError(f"there is no {what} {id!r}")
    return found


def show_fields(console: Console, record: object) -> None:
    console.show(record, fields(record))


def delete_all(console: Console, part: Bank | Experiences, ids: Sequence[str], what: str) -> None:
    """A mistyped id is an error, and then nothing is deleted."""
    for id in ids:
        require(part, id, what)
    deleted = part.delete(ids)
    console.show({"deleted": deleted}, f"Deleted {deleted}.")
