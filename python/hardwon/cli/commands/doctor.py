import click

from hardwon.cli.console import Console, with_console


@click.command("doctor")
@click.option("--fix", is_flag=True, help="Mend what can be mended without losing anything.")
@with_console
def command(console: Console, fix: bool) -> None:
    """Audit the file, the indexes and the loops. Exits with 1 while a problem is left."""
    report = console.open().doctor(fix)
    lines = [
        f"{'fixed' if finding.fixed else finding.level:<8} {finding.part}: {finding.message}"
        for finding in report.findings
    ]
    lines += [f"recall   {name}: {share:.1%}" for name, share in report.recall.items()]
    lines.append("The store is sound." if report.ok else "The store has problems.")
    console.show(report, "\n".join(lines))
    if not report.ok:
        raise SystemExit(1)
