"""`hardwon plan`: find the cheapest plan for a TOML file's goal, and carry it out."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.console import JSON, Console, HintingGroup, table, with_console
from hardwon.errors import NotFoundError
from hardwon.processes import exit_on_sigterm

if TYPE_CHECKING:
    from hardwon.planning import Problem, Run, Step

_file = click.argument("file")
_state = click.option("--state", type=JSON, help="Values that replace the file's, as JSON.")
_max_cost = click.option("--max-cost", type=float, help="Accept no dearer plan.")
_max_states = click.option(
    "--max-states", default=250_000, show_default=True, help="Give up after this many states."
)
_limit = click.option("--limit", default=20, show_default=True, help="How many to show.")


@click.group("plan", cls=HintingGroup, hint="To plan, type `hardwon plan find FILE`.")
def command() -> None:
    """Plan the cheapest way to a goal, carry it out, and learn from it."""


@command.command()
@_file
@_state
@_max_cost
@_max_states
@with_console
def find(console: Console, file: str, state: Any, max_cost: float | None, max_states: int) -> None:
    """Print the cheapest plan for FILE. No command is run, not even its `observe`."""
    problem = _read(file, state)
    plan = console.open(create=True).planner.plan(
        problem.goal,
        problem.actions,
        problem.state,
        name=problem.name,
        max_cost=max_cost,
        max_states=max_states,
    )
    steps = table(("step", "action"), enumerate(plan.steps, 1), "The goal holds already.")
    console.show(plan, f"{steps}\ncost {plan.cost:g}, plan {plan.id}")


@command.command()
@_file
@click.option("--id", "run_id", help="Name the run. The same id later goes on with it.")
@_state
@_max_cost
@_max_states
@click.option("--max-replans", default=10, show_default=True, help="Then give up.")
@with_console
@exit_on_sigterm()
def run(console: Console, file: str, state: Any, **options: Any) -> None:
    """Run the commands of FILE until its goal holds. Exits with 1 if it cannot be reached."""
    problem = _read(file, state)
    done = console.open(create=True).planner.execute(
        problem.goal,
        problem.actions,
        problem.state,
        name=problem.name,
        observe=problem.observe,
        on_step=_announce(console),
        **options,
    )
    _conclude(console, done)


@command.command()
@_file
@click.argument("run_id", required=False)
@with_console
@exit_on_sigterm()
def resume(console: Console, file: str, run_id: str | None) -> None:
    """Go on with a run that was cut short. Default: the newest one with the goal of FILE."""
    from hardwon.planning.model import check_goal, goal_name

    problem, planner = _read(file, None), console.open().planner
    name = goal_name(problem.name, check_goal(problem.goal))
    unfinished = (run.id for run in planner.runs(1000, unfinished=True) if run.goal == name)
    if not (run_id := run_id or next(unfinished, None)):
        raise NotFoundError(f"no unfinished run has the goal of {file}")
    on_step = _announce(console)
    done = planner.resume(run_id, problem.actions, observe=problem.observe, on_step=on_step)
    _conclude(console, done)


@command.command()
@_file
@click.argument("plan_id")
@_state
@with_console
def check(console: Console, file: str, plan_id: str, state: Any) -> None:
    """Say whether a stored plan works with the actions and state of FILE. Exits with 1 if not."""
    problem = _read(file, state)
    verdict = console.open().planner.check(plan_id, problem.actions, problem.state)
    console.show(verdict, verdict.fault or "The plan reaches its goal.")
    if not verdict.valid:
        raise SystemExit(1)


@command.command()
@click.argument("plan_id")
@click.argument("outcome", type=click.Choice(["success", "failure"], case_sensitive=False))
@click.option("--failed-step", type=int, help="Which step failed, counting from 1.")
@with_console
def feedback(console: Console, plan_id: str, outcome: str, failed_step: int | None) -> None:
    """Report on a plan that you carried out yourself. It counts once each time it is planned."""
    done = console.open().planner.feedback(plan_id, outcome == "success", failed_step=failed_step)
    said = "Recorded" if done.counted else "Already recorded"
    console.show(done, f"{said} as pattern {done.pattern_id}" if done.pattern_id else said)


@command.command("list")
@_limit
@with_console
def list_plans(console: Console, limit: int) -> None:
    """List the stored plans, newest first."""
    plans = console.open().planner.plans(limit)
    rows = [(plan.id, plan.goal, plan.cost, ", ".join(plan.steps)) for plan in plans]
    console.show(plans, table(("id", "goal", "cost", "steps"), rows, "No plans."))


@command.command()
@_limit
@click.option("--unfinished", is_flag=True, help="Only those still going, or cut short.")
@with_console
def runs(console: Console, limit: int, unfinished: bool) -> None:
    """List runs, newest first."""
    found = console.open().planner.runs(limit, unfinished=unfinished)
    rows = [(run.id, run.status, len(run.steps), run.replans, run.goal) for run in found]
    console.show(found, table(("id", "status", "steps", "replans", "goal"), rows, "No runs."))


@command.command()
@click.argument("run_id")
@with_console
def show(console: Console, run_id: str) -> None:
    """Show every step of a run."""
    found = console.open().planner.run(run_id)
    console.show(found, "\n".join([*map(_step_line, found.steps), _summary(found)]))


@command.command()
@with_console
def actions(console: Console) -> None:
    """List how each action has done. Its cost is divided by its success rate."""
    found = console.open().planner.actions()
    rows = [(each.name, each.successes, each.failures, each.success_rate) for each in found]
    header = ("action", "successes", "failures", "success rate")
    console.show(found, table(header, rows, "No action has been tried."))


def _read(file: str, state: Any) -> Problem:
    import msgspec

    from hardwon.planning import read_problem
    from hardwon.planning.model import check_state

    problem = read_problem(file)
    given = check_state({} if state is None else state, "--state")
    return msgspec.structs.replace(problem, state=check_state(problem.state) | given)


def _announce(console: Console) -> Callable[[Step], None] | None:
    return None if console.as_json else lambda step: console.show(step, _step_line(step))


def _step_line(step: Step) -> str:
    return f"{step.number}. {step.action}: {step.status}{f' ({step.error})' if step.error else ''}"


def _summary(run: Run) -> str:
    return f"run {run.id} {run.status}{f': {run.error}' if run.error else ''}"


def _conclude(console: Console, run: Run) -> None:
    console.show(run, _summary(run))
    if not run.succeeded:
        raise SystemExit(1)
