import click

from hardwon.cli.console import Console, table, with_console


@click.command("query")
@click.argument("text")
@click.option("-k", type=int, default=10, show_default=True, help="How many hits.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    help="Only kv, pattern, experience, collection or collection:NAME. Repeatable.",
)
@with_console
def command(console: Console, text: str, k: int, sources: tuple[str, ...]) -> None:
    """Search keys, patterns, experiences and collections at once.

    Values that look like secrets are masked.
    """
    hits = console.open().query(text, k, sources=sources or None)
    rows = [(hit.score, hit.source, hit.id, hit.text) for hit in hits]
    console.show(hits, table(("score", "source", "id", "text"), rows, "Nothing matches."))
