import click

from hardwon.cli.console import Console, with_console


@click.command("reembed")
@click.argument("embedder", required=False)
@with_console
def command(console: Console, embedder: str | None) -> None:
    """Move the store to EMBEDDER, named as module:attribute.

    Default: $HARDWON_EMBEDDER, else all-MiniLM-L6-v2. The old model serves until the end, and
    an interrupted run goes on from where it stopped.
    """
    console.find_embedder(embedder)
    done = console.open().reembed(embedder, progress=console.progress("Embedding"))
    text = f"Embedded {done.records:,} records. The store now uses {done.embedder}."
    if embedder not in (None, "all-MiniLM-L6-v2"):
        text += f"\nOpen it with HARDWON_EMBEDDER={embedder}."
    console.show(done, text)
