import click

from hardwon.cli.console import Console, table, with_console


@click.command("export")
@click.argument("file")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@with_console
def command(console: Console, file: str, overwrite: bool) -> None:
    """Write all that is stored to FILE as JSON Lines, compressed if its name ends in .gz."""
    done = console.open().export(file, overwrite=overwrite, progress=console.progress("Exporting"))
    console.show(done, table(["exported", "count"], done.counts.items(), "The store is empty."))
