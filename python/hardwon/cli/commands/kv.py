import json
import sys
from typing import Any

import click

from hardwon.cli.console import JSON, Console, table, with_console
from hardwon.errors import NotFoundError

namespace_option = click.option(
    "-n", "--namespace", default="default", show_default=True, help="The group of keys."
)


@click.group("kv")
def command() -> None:
    """Keep values under keys."""


@command.command("set")
@click.argument("key")
@click.argument("value")
@namespace_option
@click.option("--ttl", type=float, help="Seconds until the key expires.")
@click.option("--parse", is_flag=True, help="VALUE is JSON. Otherwise it is kept as text.")
@click.option(
    "--private/--no-private",
    default=None,
    help="Keep it out of `hardwon query`. Default: as the key was.",
)
@with_console
def set_(
    console: Console, key: str, value: str, namespace: str, parse: bool, **options: Any
) -> None:
    """Store a value. Put -- before one that starts with a dash."""
    console.open(create=True).kv.set(key, JSON(value) if parse else value, namespace, **options)
    console.show({"key": key, "namespace": namespace}, f"Stored {key}.")


@command.command()
@click.argument("key")
@namespace_option
@with_console
def get(console: Console, key: str, namespace: str) -> None:
    """Print a value whole. Fails if there is none."""
    entry = console.open().kv.entry(key, namespace)
    if entry is None:
        raise _absent(key, namespace)
    if console.as_json or sys.stdout.isatty():
        console.show(entry.value, _as_text(entry.value))
    else:  # A file or a program gets every character, even those that a terminal would obey.
        click.echo(_as_text(entry.value).encode())


@command.command("list")
@click.argument("prefix", default="")
@namespace_option
@click.option("--limit", type=int, help="How many at most.")
@click.option("--after", metavar="KEY", help="The last key of the previous page.")
@with_console
def list_(console: Console, **options: Any) -> None:
    """List the keys that start with PREFIX."""
    entries = console.open().kv.list(**options)
    rows = [(entry.key, _as_text(entry.value)) for entry in entries]
    console.show(entries, table(("key", "value"), rows, "No keys."))


@command.command()
@click.argument("key")
@namespace_option
@with_console
def delete(console: Console, key: str, namespace: str) -> None:
    """Delete a key. Fails if there is none."""
    if not console.open().kv.delete(key, namespace):
        raise _absent(key, namespace)
    console.show({"deleted": 1}, f"Deleted {key}.")


@command.command()
@click.argument("namespace")
@click.confirmation_option(prompt="Delete every key of the namespace?")
@with_console
def clear(console: Console, namespace: str) -> None:
    """Delete every key of a namespace."""
    number = console.open().kv.clear(namespace)
    console.show({"deleted": number}, f"Deleted {number}.")


@command.command()
@with_console
def namespaces(console: Console) -> None:
    """List the namespaces that hold keys."""
    names = console.open().kv.namespaces()
    console.show(names, "\n".join(names))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _absent(key: str, namespace: str) -> NotFoundError:
    return NotFoundError(f"there is no key {key!r} in the namespace {namespace!r}")
