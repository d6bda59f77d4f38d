import click

from hardwon.cli.console import Console, file_size, with_console


@click.command("backup")
@click.argument("file")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@with_console
def command(console: Console, file: str, overwrite: bool) -> None:
    """Copy the store to FILE, while others go on using it. The copy is a store too.

    It is compressed if its name ends in .gz.
    """
    size = console.open().backup(file, overwrite=overwrite, progress=console.progress("Copying"))
    console.show({"path": file, "bytes": size}, f"Wrote {file_size(size)} to {file}.")
