from typing import Any

import click

from hardwon.cli.console import JSON, Console, table, with_console
from hardwon.cli.lookup import existing_collection, where_option


@click.command("search")
@click.argument("collection")
@click.argument("text", required=False)
@click.option("-k", type=int, default=10, show_default=True, help="How many hits.")
@where_option
@click.option("--vector", type=JSON, help="A query vector, such as [0.1, 0.7].")
@click.option("--mode", type=click.Choice(["hybrid", "vector", "keyword"]), help="Default: hybrid.")
@click.option("--min-score", type=float, help="Leave out hits that score lower.")
@click.option("--diversity", type=float, help="From 0 to 1: prefer hits unlike one another.")
@click.option("--context", type=float, help="From 0 to 1: credit for records beside a hit.")
@click.option("--exact", is_flag=True, help="Scan every vector.")
@with_console
def command(
    console: Console, collection: str, text: str | None, vector: Any, **options: Any
) -> None:
    """Search a collection by meaning and by keyword."""
    if text is None and vector is None:
        raise click.UsageError("give a TEXT to search for, or --vector")
    records = existing_collection(console.open(), collection)
    if text is None:
        hits = records.search(vector, **options)
    else:
        hits = records.search(text, vector=vector, **options)
    rows = [(hit.score, hit.id, hit.text) for hit in hits]
    console.show(hits, table(("score", "id", "text"), rows, "Nothing matches."))
