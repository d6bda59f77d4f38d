from typing import Any

import click

from hardwon.cli.console import Console, table, with_console


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--collection", help="Where records go. Default: the name of FILE.")
@click.option("--id-field", help="The field or column that holds ids. Default: id.")
@click.option("--text-field", help="The one that holds texts. Default: text or content.")
@click.option("--vector-field", help="The one that holds vectors. Default: vector or embedding.")
@click.option("--vectors", metavar="NPY", help="A .npy file with a vector for each record.")
@click.option("--metric", type=click.Choice(["cos", "ip", "l2sq"]), help="For a new collection.")
@click.option("--encoding", help="Of a text file, such as cp1252 or utf-16. Default: UTF-8.")
@click.option("--as-number", multiple=True, metavar="COLUMN", help="Read 1.10 there as 1.1.")
@click.option("--as-text", multiple=True, metavar="COLUMN", help="Keep its cells as they are.")
@click.option("--overwrite", is_flag=True, help="Replace stored records that have the same ids.")
@with_console
def command(console: Console, file: str, collection: str | None, **options: Any) -> None:
    """Read FILE into the store. Its format is recognised from what it holds.

    FILE is an export; records as JSON Lines, CSV or .npy; or the .swarm/memory.db,
    memory-store.json or .agentic-qe/memory.db of an earlier tool. FILE is never changed.
    """
    given = {name: value for name, value in options.items() if value is not None}
    done = console.open(create=True).import_file(
        file, collection, progress=console.progress("Importing"), **given
    )
    passed_over = [(each.kind, each.count, each.reason) for each in done.passed_over]
    sections = [
        f"Read {file} as {done.format}.",
        table(["imported", "count"], done.added.items(), "Nothing new came in."),
        table(["passed over", "count", "why"], passed_over),
        *done.notes,
    ]
    console.show(done, "\n\n".join(filter(None, sections)))
