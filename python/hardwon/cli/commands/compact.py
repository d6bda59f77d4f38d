import click

from hardwon.cli.console import Console, with_console


@click.command("compact")
@with_console
def command(console: Console) -> None:
    """Trim logs, erase what has expired, tune the indexes and shrink the file."""
    done = console.open().compact(progress=console.progress("Compacting"))
    console.show(done, f"From {done.bytes_before / 1e6:.1f} MB to {done.bytes_after / 1e6:.1f} MB.")
