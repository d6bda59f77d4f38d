import json
from typing import Any

import click

from hardwon.cli.console import JSON, Console, table, with_console
from hardwon.cli.lookup import existing_collection, where_option
from hardwon.errors import NotFoundError


@click.group("collection")
def command() -> None:
    """Put, read and delete records. `hardwon import` loads whole files."""


@command.command()
@with_console
def names(console: Console) -> None:
    """List the collections."""
    found = console.open().collections.status()
    rows = [(name, one["records"], one["ndim"], one["metric"]) for name, one in found.items()]
    console.show(found, table(("name", "records", "ndim", "metric"), rows, "No collections."))


@command.command()
@click.argument("collection")
@click.argument("id")
@click.argument("text", required=False)
@click.option("--vector", type=JSON, help="Your own vector. Otherwise TEXT is embedded.")
@click.option("--metadata", type=JSON, help="A JSON object.")
@click.option("--metric", type=click.Choice(["cos", "ip", "l2sq"]), help="For a new collection.")
@click.option("--ttl", type=float, help="Seconds until the record expires.")
@with_console
def put(
    console: Console,
    collection: str,
    id: str,
    text: str | None,
    vector: Any,
    metadata: Any,
    metric: str | None,
    ttl: float | None,
) -> None:
    """Add or replace one record."""
    records = console.open(create=True).collection(collection, metric)
    records.put(id, text, vector, [metadata], ttl=ttl)
    console.show({"id": id}, f"Stored {id}.")


@command.command()
@click.argument("collection")
@click.argument("ids", nargs=-1, required=True)
@with_console
def get(console: Console, collection: str, ids: tuple[str, ...]) -> None:
    """Print records whole."""
    records = existing_collection(console.open(), collection).get(ids)
    if None in records:
        raise NotFoundError(f"{collection!r} has no record {ids[records.index(None)]!r}")
    blocks = [f"{one.id} {_compact(one.metadata)}\n{one.text or ''}" for one in records if one]
    console.show(records, "\n\n".join(blocks))


@command.command("list")
@click.argument("collection")
@where_option
@click.option("--limit", type=int, default=100, show_default=True, help="How many at most.")
@click.option("--after", metavar="ID", help="The last id of the previous page.")
@with_console
def list_(console: Console, collection: str, **options: Any) -> None:
    """List records in order of id."""
    records = existing_collection(console.open(), collection).list(**options)
    rows = [(record.id, record.text, _compact(record.metadata)) for record in records]
    console.show(records, table(("id", "text", "metadata"), rows, "No records."))


@command.command()
@click.argument("collection")
@where_option
@with_console
def count(console: Console, collection: str, where: Any) -> None:
    """Count records."""
    number = existing_collection(console.open(), collection).count(where)
    console.show({"count": number}, str(number))


@command.command()
@click.argument("collection")
@click.argument("ids", nargs=-1, required=True)
@click.option("--metadata", type=JSON, help="A JSON object that replaces the metadata.")
@click.option("--ttl", type=float, help="Seconds from now until the records expire.")
@click.option("--forever", is_flag=True, help="Remove their expiry.")
@with_console
def update(
    console: Console,
    collection: str,
    ids: tuple[str, ...],
    metadata: Any,
    ttl: float | None,
    forever: bool,
) -> None:
    """Change the metadata or the expiry of records."""
    if (ttl is not None and forever) or (metadata is None and ttl is None and not forever):
        raise click.UsageError("give --metadata, or one of --ttl and --forever")
    expiry = {"ttl": ttl} if forever or ttl is not None else {}
    fields = None if metadata is None else [metadata] * len(ids)
    existing_collection(console.open(), collection).update(ids, fields, **expiry)
    console.show({"updated": len(ids)}, f"Updated {len(ids)}.")


@command.command()
@click.argument("collection")
@click.argument("ids", nargs=-1)
@where_option
@with_console
def delete(console: Console, collection: str, ids: tuple[str, ...], where: Any) -> None:
    """Delete records by id or by filter."""
    number = existing_collection(console.open(), collection).delete(ids or None, where=where)
    console.show({"deleted": number}, f"Deleted {number}.")


@command.command()
@click.argument("collection")
@click.option("--off", is_flag=True, help="Let `hardwon query` search it again.")
@with_console
def private(console: Console, collection: str, off: bool) -> None:
    """Keep a collection out of `hardwon query`, unless --source names it."""
    existing_collection(console.open(), collection).private = not off
    console.show({"private": not off}, f"{collection} is {'not ' * off}private.")


@command.command()
@click.argument("collection")
@click.confirmation_option(prompt="Delete the collection and all of its records?")
@with_console
def drop(console: Console, collection: str) -> None:
    """Delete a whole collection."""
    existing_collection(console.open(), collection).drop()
    console.show({"dropped": collection}, f"Dropped {collection}.")


def _compact(metadata: dict[str, Any]) -> str:
    return json.dumps(metadata, ensure_ascii=False) if metadata else ""
