from __future__ import annotations

import os
import shlex
import subprocess
from collections import deque
from typing import IO, TYPE_CHECKING, Any

import click

from hardwon.cli import learning
from hardwon.cli.console import Console, table, with_console
from hardwon.errors import InputError, MissingFileError

if TYPE_CHECKING:
    from hardwon.memory import Memory
    from hardwon.runs import Attempt, Learned

KEPT_LINES = 40

recall_options = learning.options(
    click.option("--recall", "recall_id", metavar="ID", help="The recall to credit."),
    click.option("--used", multiple=True, metavar="ID", help="A match of it that was followed."),
)
sequential_option = click.option(
    "--sequential", is_flag=True, help="Each attempt revises the one before."
)
steps_option = click.option(
    "--step", "steps", multiple=True, required=True, help="A step, with its result. Repeat it."
)


@click.group("task")
def command() -> None:
    """Learn from runs: credit what was recalled, and store the trajectory and its lesson."""


@command.command()
@click.argument("task")
@learning.trajectory_options
@recall_options
@learning.llm_option
@with_console
def learn(console: Console, used: tuple[str, ...], **run: Any) -> None:
    """Learn from a run of TASK that is over. With no outcome, --llm judges it."""
    _show(console, console.open(create=True).task.learn(**run, used=used or None))


@command.command()
@click.argument("task")
@click.argument("file", type=click.File("rb"))
@sequential_option
@learning.category_option
@learning.agent_option
@recall_options
@learning.llm_option
@with_console
def contrast(console: Console, file: IO[bytes], used: tuple[str, ...], **runs: Any) -> None:
    """Learn from several attempts at TASK, given in FILE (a JSON array, JSON Lines, or -).

    Each is an object with any of steps, success, reward, strategy, error, duration and tokens.
    """
    rollouts, mem = learning.read_records(file), console.open(create=True)
    _show(console, mem.task.contrast(rollouts=rollouts, used=used or None, **runs))


@command.command()
@click.argument("task")
@click.argument("program", nargs=-1, required=True)
@click.option("--attempts", "n", default=1, show_default=True, help="How often to run it.")
@sequential_option
@learning.category_option
@learning.agent_option
@learning.llm_option
@with_console
def run(console: Console, program: tuple[str, ...], **request: Any) -> None:
    """Run PROGRAM for TASK and learn from its exit status: `hardwon task run TASK -- PROGRAM...`.

    The program finds what was recalled in $HARDWON_PROMPT. Its output goes to standard error.
    Exits with 1 unless an attempt succeeded.
    """
    import shutil

    if shutil.which(program[0]) is None:
        raise MissingFileError(f"there is no program {program[0]!r}, or it is not executable")
    mem = console.open(create=True)
    learned = mem.task.explore(attempt=lambda attempt: _execute(program, attempt), **request)
    _show(console, learned)
    if not learned.success:
        raise SystemExit(1)


@command.command()
@click.argument("task")
@steps_option
@learning.llm_option
@with_console
def judge(console: Console, **trajectory: Any) -> None:
    """Ask a language model whether some steps completed TASK. Stores nothing."""
    verdict = _open_any(console).task.judge(**trajectory)
    if verdict is None:
        raise InputError("the model gave no usable verdict")
    console.show(verdict, f"{'success' if verdict.success else 'failure'} {verdict.reason}".strip())


@command.command()
@click.argument("task")
@steps_option
@click.option("--success/--failure", required=True, default=None, help="How it went.")
@learning.llm_option
@with_console
def distill(console: Console, **trajectory: Any) -> None:
    """Print the lessons of some steps. Stores nothing."""
    lessons = _open_any(console).task.distill(**trajectory)
    console.show(
        lessons, table(("reward", "lesson"), [(each.reward, each.text) for each in lessons])
    )


def _open_any(console: Console) -> Memory:
    """A command that stores nothing needs no store, and must not leave an empty one behind."""
    try:
        return console.open()
    except MissingFileError:
        console.db = ":memory:"
        return console.open()


def _execute(program: tuple[str, ...], attempt: Attempt) -> None:
    environment = os.environ | {"HARDWON_PROMPT": attempt.prompt().replace("\0", "")}
    ending: deque[str] = deque(maxlen=KEPT_LINES)
    with subprocess.Popen(
        program, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        for line in process.stdout or ():
            click.echo(line, nl=False, err=True)
            ending.append(line)
    output = "".join(ending).strip()
    attempt.step(shlex.join(program), output, ok=not process.returncode)
    if process.returncode:
        last_line = attempt.steps[-1].result.rpartition("\n")[2] if attempt.steps[-1].result else ""
        attempt.fail(f"exit status {process.returncode} {last_line}".strip())
    else:
        attempt.succeed()


def _show(console: Console, learned: Learned) -> None:
    outcome = {True: "success", False: "failure", None: "unknown"}[learned.success]
    lessons = [f"lesson {pattern.id}: {pattern.strategy}" for pattern in learned.lessons]
    stored = [f"experience {experience.id}" for experience in learned.experiences]
    console.show(learned, "\n".join([f"outcome: {outcome}", *stored, *lessons]))
