"""Updates one transition at a time: as it happens, or replayed."""

import random

from hardwon.engine import qtable
from hardwon.qlearning.store import Agent, Cell, Cells, Store, Transition

MAX_REWARD = 1e100

# From Schaul et al., "Prioritized Experience Replay": the proportional variant's exponents.
_PRIORITY_EXPONENT = 0.6
_CORRECTION_EXPONENT = 0.4
_LEAST_PRIORITY = 1e-3


class Workspace(dict[str, Cells]):
    """States read on first use, inside one write."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __missing__(self, state: str) -> Cells:
        self[state] = self._store.cells(state)
        return self[state]


def apply(agent: Agent, states: Workspace, step: Transition) -> float:
    """Learn from a transition that has just happened. Gives its error."""
    rule, cells = agent.rule, states[step.state]
    visits = cells.get(step.action, Cell()).visits
    error = _correct(agent, states, step, qtable.uses_twin(rule, visits), rule.alpha)
    cell = cells[step.action]
    tallies = list(cell[2:])
    qtable.tally([tallies], [step.reward], [error])
    cells[step.action] = Cell(cell.value, cell.twin, *tallies)
    agent.epsilon = qtable.decayed(rule, agent.epsilon)
    agent.updates += 1
    return error


def replay(store: Store, count: int, rng: random.Random) -> int:
    """Learn again from stored transitions, drawn by the size of their last error."""
    priorities = store.priorities()
    if not priorities:
        return 0
    # A floor keeps in play a transition that was no surprise before its next state was learned.
    floor = _LEAST_PRIORITY * (max(priority for _, priority in priorities) or 1.0)
    weights = {slot: (priority + floor) ** _PRIORITY_EXPONENT for slot, priority in priorities}
    drawn = rng.choices(list(weights), list(weights.values()), k=count)
    lightest = min(weights[slot] for slot in drawn)
    agent, states, transitions = store.agent(), Workspace(store), store.transitions(set(drawn))
    errors = {}
    for slot in drawn:
        # What is drawn more often moves the value less, which offsets the bias of the draw.
        alpha = agent.alpha * (lightest / weights[slot]) ** _CORRECTION_EXPONENT
        twin = agent.algorithm == "double-q" and rng.random() < 0.5
        errors[slot] = _correct(agent, states, transitions[slot], twin, alpha)
    for state in {step.state for step in transitions.values()}:
        store.save_cells(state, states[state])
    store.remember((slot, error, transitions[slot]) for slot, error in errors.items())
    return count


def _correct(agent: Agent, states: Workspace, step: Transition, twin: bool, alpha: float) -> float:
    future = 0.0
    if step.next_state is not None:
        after = states[step.next_state]
        ordered = [after[action] for action in sorted(after)]
        own, other = [cell[twin] for cell in ordered], [cell[not twin] for cell in ordered]
        taken = after.get(step.next_action or "", Cell()).value
        future = qtable.outlook(agent.rule, own, other, taken, agent.epsilon)
    cell = states[step.state].get(step.action, Cell())
    error = step.reward + agent.gamma * future - cell[twin]
    value = cell[twin] + alpha * error
    if agent.algorithm != "double-q":
        pair = (value, value)
    else:
        pair = (cell.value, value) if twin else (value, cell.twin)
    states[step.state][step.action] = Cell(*pair, *cell[2:])
    return error
