"""`hardwon heal`: run a command, and recover from failures of its environment."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

import hardwon
from hardwon.cli.console import Console, _printable, table, with_console
from hardwon.errors import StorageError
from hardwon.processes import exit_on_sigterm

if TYPE_CHECKING:
    from hardwon.recovery import Report

_PLAYBOOK = "heal.toml"
_VERDICTS = {
    "recovered": "recovered",
    "failed": "this failure shows no sign of coming from the environment",
    "unrecovered": "the playbook did not mend the environment",
    "diagnosed": "the environment failed, and no step of a playbook mends that",
}


@click.command("heal", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@click.option("--playbook", metavar="FILE", help=f"Default: {_PLAYBOOK}, if there is one.")
@click.option("--no-playbook", is_flag=True, help="Only diagnose.")
@click.option("--junit", metavar="FILE", help="The report that COMMAND writes. pytest needs none.")
@click.option("--log", metavar="FILE", help="Treat the saved output of a failed run instead.")
@click.option("--history", is_flag=True, help="List earlier runs instead.")
@with_console
def command(
    console: Console,
    words: tuple[str, ...],
    playbook: str | None,
    no_playbook: bool,
    junit: str | None,
    log: str | None,
    history: bool,
) -> None:
    """Run a test or build COMMAND, and recover if its environment fails.

    A database, cache, broker or WebDriver that is down, a port in use, a missing dependency or a
    full disk is answered by the matching step of the playbook, and the failed tests are run again.
    The exit code is that of the last run.
    """
    if bool(words) + (log is not None) + history != 1:
        raise click.UsageError("give one of `-- COMMAND`, --log and --history")
    if playbook and no_playbook:
        raise click.UsageError("give --playbook or --no-playbook, not both")
    if history:
        runs = console.open().recovery.history()
        rows = (
            [r.outcome, r.command, ", ".join(d.label for d in r.diagnoses), r.seconds] for r in runs
        )
        console.show(runs, table(["outcome", "command", "failures", "seconds"], rows, "No runs."))
        return
    if playbook is None and not no_playbook and os.path.exists(_PLAYBOOK):
        playbook = _PLAYBOOK

    from hardwon.recovery.recovery import pass_on

    with ExitStack() as cleanup:
        try:
            recovery = console.open(create=True).recovery
        except StorageError as error:
            _say(f"warning: nothing will be remembered: {error}")
            recovery = cleanup.enter_context(hardwon.open(":memory:")).recovery
        cleanup.enter_context(exit_on_sigterm())
        if log is not None:
            report = recovery.treat_log(log, playbook, say=_say)
        else:
            report = recovery.run(
                words,
                playbook,
                junit=junit,
                echo=lambda piece, is_error: pass_on(piece, is_error or console.as_json),
                say=_say,
            )
    console.show(report, "")
    _conclude(report, lacks_playbook=playbook is None and not no_playbook)
    raise SystemExit(report.exit_code)


def _conclude(report: Report, *, lacks_playbook: bool) -> None:
    for warning in report.warnings:
        _say(f"warning: {warning}")
    for fix in report.past_fixes:
        _say(f"past fix: {fix}")
    if report.outcome == "diagnosed" and report.attempts:
        _say("the environment had failed, but the playbook's checks find nothing to mend now")
    elif report.outcome == "diagnosed" and lacks_playbook:
        _say(f"the environment failed, and there is no ./{_PLAYBOOK} or --playbook to mend it")
    elif report.outcome != "passed":
        _say(_VERDICTS[report.outcome])


def _say(message: str) -> None:
    click.echo(f"hardwon heal: {_printable(' '.join(message.split()))}", err=True)
