"""`hardwon route`: choose an agent or a model for a task."""

from typing import Any

import click

from hardwon.cli.console import Console, HintingGroup, table, with_console


@click.group("route", cls=HintingGroup, hint="To choose an agent, type `hardwon route task TASK`.")
def command() -> None:
    """Choose an agent or a model for a task. Report back with `hardwon feedback routing`."""


@command.command("task")
@click.argument("task")
@click.option("-a", "--agent", "agents", multiple=True, help="Default: those registered.")
@click.option("--requires", multiple=True, help="A capability that the agent must have.")
@click.option("--cost-weight", default=0.0, help="The chance of success that a unit of cost buys.")
@click.option("--explore/--no-explore", default=True, help="Give little-tried agents a chance.")
@with_console
def task_(console: Console, task: str, agents: tuple[str, ...], **options: Any) -> None:
    """Choose an agent for TASK. Repeat --agent and --requires to name several."""
    decision = console.open(create=True).router.route(task, agents or None, **options)
    choices = (decision, *decision.alternatives)
    rows = [(c.agent, c.confidence, c.expected_cost, c.outcomes) for c in choices]
    ranking = table(("agent", "confidence", "cost", "outcomes"), rows)
    console.show(decision, f"Decision {decision.id}: {decision.agent}\n{ranking}")


@command.command()
@click.argument("name")
@click.option("-c", "--capability", "capabilities", multiple=True, help="Repeat it for several.")
@click.option("--cost", type=float, help="Its cost for a task, until real costs are reported.")
@with_console
def register(console: Console, name: str, capabilities: list[str], cost: float | None) -> None:
    """Add or redefine an agent."""
    console.open(create=True).router.register(name, capabilities, cost)
    console.show({"registered": name}, f"Registered {name}.")


@command.command()
@click.argument("name")
@click.option("--forget", is_flag=True, help="Erase its outcomes too.")
@with_console
def retire(console: Console, name: str, forget: bool) -> None:
    """Stop offering an agent."""
    console.open().router.retire(name, forget=forget)
    console.show({"retired": name}, f"Retired {name}.")


@command.command()
@click.argument("task")
@click.argument("agent")
@click.argument("reward", type=float)
@click.option("--cost", type=float, help="What the task cost.")
@click.option("--id", help="With an id, repeating the command changes nothing.")
@with_console
def record(console: Console, **outcome: Any) -> None:
    """Learn from a task that was not routed. REWARD is from 0, failure, to 1, success."""
    from hardwon.routing import Outcome

    new = console.open(create=True).router.record([Outcome(**outcome)])
    console.show({"recorded": new}, "Recorded." if new else "Already recorded.")


@command.command()
@click.option("--limit", default=20, show_default=True)
@with_console
def decisions(console: Console, limit: int) -> None:
    """List the latest decisions, and what came of them."""
    found = console.open().router.decisions(limit)
    rows = [(d.id, d.advised, d.confidence, d.agent, d.reward, d.task) for d in found]
    header = ("id", "advised", "confidence", "done by", "reward", "task")
    console.show(found, table(header, rows, "No decisions."))


@command.command()
@with_console
def stats(console: Console) -> None:
    """Show how each agent has done, and whether the advice was followed."""
    found = console.open().router.stats()
    agents = table(
        ("agent", "registered", "outcomes", "success", "cost", "capabilities"),
        [
            (a.name, a.active, a.outcomes, a.success_rate, a.cost, ", ".join(a.capabilities))
            for a in found.agents
        ],
        "No agents.",
    )
    advice = [
        ("followed", found.followed, found.success_when_followed),
        ("overridden", found.overridden, found.success_when_overridden),
        ("pending", found.pending, None),
    ]
    console.show(found, f"{agents}\n\n{table(('advice', 'count', 'success'), advice)}")
