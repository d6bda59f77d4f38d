"""`hardwon q`: train and ask Q-learners."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any

import click

from hardwon.cli.console import Console, table, with_console
from hardwon.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from hardwon.qlearning import QLearner

_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}
_STEP_FIELDS = ("state", "action", "reward", "next_state", "next_action", "terminal")


class _Key(click.ParamType):  # type: ignore[type-arg]
    """JSON if it reads as JSON, and otherwise the text itself."""

    name = "value"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value.startswith("--"):
            self.fail(f"there is no option {value}", param, ctx)
        try:
            parsed = json.loads(value, parse_constant=int)  # NaN and Infinity stay words.
        except (ValueError, RecursionError):
            return value
        return value if parsed is None else parsed


_KEY = _Key()


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _existing(console: Console, agent: str) -> QLearner:
    """A mistyped name must not pass for an agent that has learned nothing."""
    learners = console.open().qlearner
    if agent not in learners.agents():
        raise NotFoundError(f"there is no agent {agent!r}; `hardwon q agents` lists them")
    return learners(agent)


@click.group("q")
def command() -> None:
    """Learn which action pays best in which state.

    A state or an action is read as JSON if it is JSON, and otherwise as text: 5 is a number,
    and '"5"' a string.
    """


@command.command()
@click.argument("agent")
@click.option("--algorithm", type=click.Choice(["q", "sarsa", "expected-sarsa", "double-q"]))
@click.option("--alpha", type=float, help="The step size. At first 0.1.")
@click.option("--gamma", type=float, help="The discount. At first 0.95.")
@click.option("--epsilon", type=float, help="The chance of exploring. At first 0.3.")
@click.option("--epsilon-decay", type=float, help="Its factor at each update. At first 0.995.")
@click.option("--min-epsilon", type=float, help="Where its decay stops. At first 0.01.")
@click.option("--discover/--no-discover", default=None, help="Put what pays off in the bank.")
@with_console
def configure(console: Console, agent: str, **settings: Any) -> None:
    """Change an agent's settings. Those not named stay as they are."""
    _show_stats(console, console.open(create=True).qlearner(agent, **settings).stats())


@command.command(context_settings=_NEGATIVE_NUMBERS)
@click.argument("agent")
@click.argument("state", type=_KEY)
@click.argument("action", type=_KEY)
@click.argument("reward", type=float)
@click.option("--next-state", type=_KEY, help="Leave it out when the episode ended.")
@click.option("--next-action", type=_KEY, help="The action taken next, which SARSA needs.")
@with_console
def update(console: Console, agent: str, **step: Any) -> None:
    """Learn from one step, and print the new value."""
    value = console.open(create=True).qlearner(agent).update(**step)
    console.show({"value": value}, f"{value:g}")


@command.command()
@click.argument("agent")
@click.argument("file", type=click.File("rb"))
@with_console
def train(console: Console, agent: str, file: IO[bytes]) -> None:
    """Learn from a FILE of steps (- for standard input), all or none.

    Each line is a JSON object with state, action and reward, and optionally next_state,
    next_action and terminal.
    """
    steps = _read_steps(file)
    *columns, next_actions, terminal = ([step.get(f) for step in steps] for f in _STEP_FIELDS)
    given = next_actions if any(action is not None for action in next_actions) else None
    learner = console.open(create=True).qlearner(agent)
    count = learner.update_many(*columns, next_actions=given, terminal=[*map(bool, terminal)])  # type: ignore[misc]
    console.show({"updates": count}, f"Learned from {count:,} steps.")


def _read_steps(lines: Iterable[bytes]) -> list[dict[str, Any]]:
    import msgspec

    class Step(msgspec.Struct, forbid_unknown_fields=True):
        state: Any
        action: Any
        reward: float
        next_state: Any = None
        next_action: Any = None
        terminal: bool = False

    decode, steps = msgspec.json.Decoder(Step).decode, []
    for number, line in enumerate(lines, 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                steps.append(msgspec.structs.asdict(decode(text)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {number} is not a step in UTF-8 JSON: {error}") from None
    return steps


@command.command(context_settings=_NEGATIVE_NUMBERS)
@click.argument("agent")
@click.argument("state", type=_KEY)
@click.argument("action", type=_KEY)
@with_console
def value(console: Console, agent: str, state: Any, action: Any) -> None:
    """Print the value of an action in a state."""
    learner = console.open().qlearner(agent)
    found = learner.value(state, action)
    console.show({"value": found, "visits": learner.visits(state, action)}, f"{found:g}")


@command.command("set", context_settings=_NEGATIVE_NUMBERS)
@click.argument("agent")
@click.argument("state", type=_KEY)
@click.argument("action", type=_KEY)
@click.argument("value", type=float)
@click.option("--visits", default=0, show_default=True, help="How often it has been tried.")
@with_console
def set_(console: Console, agent: str, state: Any, action: Any, value: float, visits: int) -> None:
    """Store a value as given, in place of what was learned."""
    console.open(create=True).qlearner(agent).set_values([(state, action, value, visits)])
    console.show({"value": value, "visits": visits}, f"{value:g}")


@command.command(context_settings=_NEGATIVE_NUMBERS)
@click.argument("agent")
@click.argument("state", type=_KEY)
@click.argument("actions", type=_KEY, nargs=-1, required=True)
@click.option("--explore/--no-explore", default=True, help="Now and then pick at random.")
@with_console
def choose(console: Console, agent: str, state: Any, actions: list[Any], explore: bool) -> None:
    """Pick one of ACTIONS for a state."""
    action = console.open(create=True).qlearner(agent).choose(state, actions, explore=explore)
    console.show({"action": action}, _text(action))


@command.command(context_settings=_NEGATIVE_NUMBERS)
@click.argument("agent")
@click.argument("state", type=_KEY)
@click.argument("actions", type=_KEY, nargs=-1)
@with_console
def recommend(console: Console, agent: str, state: Any, actions: list[Any]) -> None:
    """Rank ACTIONS, or those tried in this state, with the confidence in each."""
    best = console.open().qlearner(agent).recommend(state, actions or None)
    rows = [(_text(o.action), o.value, o.confidence, o.visits) for o in (best, *best.alternatives)]
    console.show(best, table(("action", "value", "confidence", "visits"), rows))


@command.command("table")
@click.argument("agent")
@click.option("--state", type=_KEY, help="Only this state.")
@with_console
def table_(console: Console, agent: str, state: Any) -> None:
    """List an agent's values."""
    entries = _existing(console, agent).entries(state)
    rows = [(_text(e.state), _text(e.action), e.value, e.visits) for e in entries]
    console.show(entries, table(("state", "action", "value", "visits"), rows, "No values."))


@command.command()
@click.argument("agent")
@click.option("--count", default=32, show_default=True, help="How many steps to draw.")
@with_console
def replay(console: Console, agent: str, count: int) -> None:
    """Learn again from recent steps, mostly the surprising ones."""
    drawn = _existing(console, agent).replay(count)
    console.show({"replayed": drawn}, f"Replayed {drawn:,} steps.")


@command.command()
@click.argument("agent")
@with_console
def stats(console: Console, agent: str) -> None:
    """Show an agent's settings, and whether its values have converged."""
    _show_stats(console, _existing(console, agent).stats())


def _show_stats(console: Console, found: Any) -> None:
    rows = [(name, getattr(found, name)) for name in found.__struct_fields__[1:]]
    console.show(found, table(("agent", found.agent), rows))


@command.command()
@click.argument("agent")
@with_console
def history(console: Console, agent: str) -> None:
    """Show reward and error over the course of learning."""
    points = _existing(console, agent).history()
    rows = [(p.updates, p.mean_reward, p.mean_error, p.epsilon) for p in points]
    console.show(points, table(("updates", "reward", "error", "epsilon"), rows, "No updates."))


@command.command()
@click.argument("agent")
@with_console
def discover(console: Console, agent: str) -> None:
    """Put each state and action that keeps paying off in the bank, and list them."""
    found = _existing(console, agent).discover()
    rows = [(_text(d.state), _text(d.action), d.pattern_id) for d in found]
    console.show(found, table(("state", "action", "pattern"), rows, "Nothing keeps paying off."))


@command.command()
@with_console
def agents(console: Console) -> None:
    """List the agents that have a learner."""
    names = console.open().qlearner.agents()
    console.show(names, "\n".join(names) or "No agents.")


@command.command()
@click.argument("agent")
@with_console
def delete(console: Console, agent: str) -> None:
    """Forget an agent's settings, values and history."""
    deleted = console.open().qlearner.delete(agent)
    console.show({"deleted": deleted}, "Deleted." if deleted else f"There is no agent {agent!r}.")
