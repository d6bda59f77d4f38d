import click

from hardwon.cli.console import Console, file_size, with_console


@click.command("compact")
@with_console
def command(console: Console) -> None:
    """Trim logs, erase what has expired, tune the indexes and shrink the file."""
    done = console.open().compact(progress=console.progress("Compacting"))
    console.show(done, f"From {file_size(done.bytes_before)} to {file_size(done.bytes_after)}.")
