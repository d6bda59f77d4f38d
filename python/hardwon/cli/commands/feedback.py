"""`hardwon feedback`: say how work turned out, and see how quality moves."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.console import Console, HintingGroup, table, with_console

if TYPE_CHECKING:
    from hardwon.feedback import CoverageSession, TestRun

_Command = Callable[..., None]


def _outcome_options(function: _Command) -> _Command:
    verdict = click.option("--success/--failure", default=None, help="How the task went.")
    graded = click.option("--reward", type=float, help="Or a grade, from 0 to 1.")
    return verdict(graded(function))


def _report_options(function: _Command) -> _Command:
    recall = click.option("--recall", "recall_id", metavar="ID", help="The recall to credit.")
    decision = click.option(
        "--decision", "decision_id", metavar="ID", help="The routing to credit."
    )
    id = click.option("--id", help="Names the report, which is otherwise known by its contents.")
    return recall(decision(id(function)))


def _when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def _once(duplicate: bool) -> str:
    return " (already recorded)" if duplicate else ""


def _counts(run: TestRun) -> str:
    counts = f"{run.passed} passed, {run.failed} failed, {run.errors} errors, {run.skipped} skipped"
    return f"{run.total} tests: {counts}" + (f", {run.flaky} flaky" if run.flaky else "")


def _covered(session: CoverageSession) -> str:
    lines = f" ({session.lines_covered} of {session.lines_total})" if session.lines_total else ""
    gain = "" if session.gain is None else f", {100 * session.gain:+.1f} points"
    return f"{session.rate:.1%} of lines{lines}{gain}"


@click.group(
    "feedback",
    cls=HintingGroup,
    hint="After a recall, type `hardwon feedback recall ID --success` (or --failure).\n"
    "After a routing decision, type `hardwon feedback routing ID --success`.",
)
def command() -> None:
    """Say how work turned out, and see how quality moves."""


@command.command()
@click.argument("recall_id")
@_outcome_options
@click.option("--used", multiple=True, metavar="ID", help="A pattern that was followed.")
@with_console
def recall(console: Console, recall_id: str, used: tuple[str, ...], **outcome: Any) -> None:
    """Credit the patterns of a recall with how the task went. It counts once."""
    credit = console.open().bank.feedback(recall_id, used=used or None, **outcome)
    console.show(credit, f"Reward {credit.reward:g}{_once(not credit.counted)}")


@command.command()
@click.argument("decision_id")
@_outcome_options
@click.option("--cost", type=float, help="What the task cost.")
@click.option("--agent", help="Who took the task, if not the agent advised.")
@with_console
def routing(console: Console, decision_id: str, **outcome: Any) -> None:
    """Tell the router what came of a decision. It counts once."""
    record = console.open().feedback.routing(decision_id, **outcome)
    console.show(record, f"Reward {record.reward:g} for {record.agent}{_once(record.duplicate)}")


@command.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--revision", help="The commit that was tested, which helps to tell flaky tests.")
@_report_options
@with_console
def junit(console: Console, files: tuple[str, ...], **options: Any) -> None:
    """Store one test run from JUnit XML FILES, or folders of them."""
    run = console.open(create=True).feedback.junit(files, **options)
    console.show(run, _counts(run) + _once(run.duplicate))


@command.command()
@click.argument("file", required=False)
@click.option("--technique", help="What was done to raise coverage.")
@click.option("--scope", help="The project. Default: told from the files in the report.")
@click.option("--rate", type=float, help="In place of a FILE, the fraction of lines covered.")
@_report_options
@with_console
def coverage(console: Console, file: str | None, rate: float | None, **options: Any) -> None:
    """Store a Cobertura, JaCoCo, LCOV or coverage.py JSON report."""
    if file is not None and rate is None:
        session = console.open(create=True).feedback.coverage(file, **options)
    elif file is None and rate is not None:
        session = console.open(create=True).feedback.record_coverage(rate, **options)
    else:
        raise click.UsageError("give either a FILE or --rate")
    console.show(session, _covered(session) + _once(session.duplicate))


@command.command()
@click.option("--limit", default=20, show_default=True)
@with_console
def runs(console: Console, limit: int) -> None:
    """List the latest test runs."""
    found = console.open().feedback.runs(limit)
    rows = [(_when(run.at), run.revision, _counts(run), run.duration) for run in found]
    console.show(found, table(("when", "revision", "result", "seconds"), rows, "No test runs."))


@command.command()
@click.option("--limit", default=20, show_default=True)
@click.option("--scope", help="Only this project.")
@with_console
def sessions(console: Console, limit: int, scope: str | None) -> None:
    """List the latest coverage sessions."""
    found = console.open().feedback.sessions(limit, scope)
    rows = [(_when(s.at), s.scope, s.technique, _covered(s)) for s in found]
    console.show(found, table(("when", "scope", "technique", "coverage"), rows, "No sessions."))


@command.command()
@click.argument("test")
@with_console
def history(console: Console, test: str) -> None:
    """List the latest results of TEST, named as classname::name."""
    found = console.open().feedback.history(test)
    rows = [(_when(r.at), r.revision, r.status, r.time, r.message) for r in found]
    console.show(found, table(("when", "revision", "status", "seconds", "message"), rows))


@command.command()
@with_console
def flaky(console: Console) -> None:
    """List tests whose results change for no lasting reason."""
    found = console.open().feedback.flaky()
    rows = [(t.runs, t.failures, t.reason, t.test) for t in found]
    console.show(found, table(("runs", "failures", "reason", "test"), rows, "No flaky tests."))


@command.command()
@click.option("--last", default=30, show_default=True, help="How many reports to go back.")
@click.option("--scope", help="The project whose coverage to follow. Default: the latest.")
@with_console
def trends(console: Console, last: int, scope: str | None) -> None:
    """Show where pass rate, test time and coverage are heading."""
    found = console.open().feedback.trends(last, scope)
    measures = {"pass rate": found.pass_rate, "seconds": found.duration, "coverage": found.coverage}
    rows = [
        (name, trend.direction, trend.points[0][1], trend.points[-1][1], len(trend.points))
        for name, trend in measures.items()
        if trend.points
    ]
    console.show(
        found, table(("measure", "trend", "first", "last", "reports"), rows, "No reports.")
    )


@command.command()
@with_console
def techniques(console: Console) -> None:
    """Rank techniques by how much they raised coverage."""
    found = console.open().feedback.techniques()
    rows = [(t.name, t.sessions, t.raised, f"{100 * t.mean_gain:+.1f}") for t in found]
    header = ("technique", "sessions", "raised", "mean points")
    console.show(found, table(header, rows, "No session with a technique follows another."))
