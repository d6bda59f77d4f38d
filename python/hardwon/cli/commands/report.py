import click

from hardwon.cli.console import Console, with_console


@click.command("report")
@click.argument("file", required=False)
@click.option("--audit", is_flag=True, help="Add doctor's findings and each index's recall.")
@click.option("--overwrite", is_flag=True, help="Replace FILE even if it is not a report.")
@with_console
def command(console: Console, file: str | None, audit: bool, overwrite: bool) -> None:
    """Write what the store has learned as one HTML page: FILE, or hardwon-report.html."""
    from hardwon import report

    target = report.DEFAULT_PATH if file is None else file
    path = report.write(console.open(), target, audit=audit, overwrite=overwrite)
    console.show({"path": str(path), "bytes": path.stat().st_size}, f"Wrote {path}")
