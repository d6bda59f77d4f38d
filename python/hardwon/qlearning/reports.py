"""Recommendations and convergence statistics."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from hardwon.db import Row
from hardwon.qlearning.results import Stats
from hardwon.qlearning.store import Cell, Store, unpack

_RECENT_UPDATES = 500
_PRIOR_VISITS = 2.0
_RIVALS = 10


def confidences(ranked: Sequence[Cell], alpha: float) -> list[float]:
    """For cells ordered best first: each one's chance of beating its rivals, cut by few visits."""
    # With a constant step size, a value rests on about (2 - alpha) / alpha recent samples.
    variances = [cell.spread * max(1 / max(cell.visits, 1), alpha / (2 - alpha)) for cell in ranked]
    results = []
    for own, cell in enumerate(ranked):
        chance = cell.visits / (cell.visits + _PRIOR_VISITS)
        for rival in range(min(len(ranked), _RIVALS)):
            if rival != own:
                noise = math.sqrt(variances[own] + variances[rival]) or 1e-12
                chance *= NormalDist(sigma=noise).cdf(cell.estimate - ranked[rival].estimate)
        results.append(chance)
    return results


def stats(store: Store) -> Stats:
    agent, rows = store.agent(), store.packed_states()
    sizes = [abs(cell.estimate) for row in rows for cell in unpack(*row[1:]).values()]
    history = store.history()
    recent, earlier = _pop_means(history), _pop_means(history)
    scale = sum(sizes) / len(sizes) if sizes else 0.0
    return Stats(
        *(agent.name, agent.algorithm, agent.alpha, agent.gamma, agent.epsilon, agent.updates),
        states=len(rows),
        pairs=len(sizes),
        mean_reward=recent[0] if recent else None,
        mean_error=recent[1] if recent else None,
        earlier_error=earlier[1] if earlier else None,
        converged=bool(recent and agent.updates >= _RECENT_UPDATES and recent[1] <= 0.01 * scale),
    )


def _pop_means(history: list[Row]) -> tuple[float, float] | None:
    """Take the newest points off the history, and give their mean reward and error."""
    count, reward, error = 0, 0.0, 0.0
    while history and count < _RECENT_UPDATES:
        point = history.pop()
        count, reward, error = count + point[0], reward + point[1], error + point[2]
    return (reward / count, error / count) if count else None
