"""Forecasts each agent's success from a task's embedding. It is a cache of the stored outcomes.

Each agent has a linear model under each of two priors: that the task matters much, and that it
matters little. The outcomes themselves weigh one against the other.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from hardwon.engine.contract import Vectors
from hardwon.routing import store as limits
from hardwon.routing.regression import Floats, Ridge, calibrate, drift
from hardwon.routing.store import Lesson, Store

# The prior precision of the weights on the task, and of the agent's general level.
_PRIORS = ((1.0, 1.0), (10.0, 3.0))
_MAX_DIMENSIONS = 384
_CENTRE = 0.5
_OPTIMISM = 1.3
_RECENT = 25
_RECENT_FADES_OVER = 200
_CALIBRATION_OUTCOMES = 1000
# Past this many changes, fitting anew is quicker than applying them.
_MOST_CHANGES = 64


class Forecast(NamedTuple):
    agent: str
    estimate: float
    optimistic: float
    confidence: float
    cost: float | None
    outcomes: int


def pack(vectors: Vectors) -> list[bytes]:
    """Unit vectors as bytes. Long ones are projected, since a fit costs the square of the size."""
    if vectors.shape[1] > _MAX_DIMENSIONS:
        vectors = vectors @ _projection(vectors.shape[1])
    lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    return [row.tobytes() for row in (vectors / lengths).astype("<f2")]


@cache
def _projection(ndim: int) -> Vectors:
    # NumPy promises that RandomState, unlike Generator, never changes its stream.
    return np.random.RandomState(0).standard_normal((ndim, _MAX_DIMENSIONS)).astype(np.float32)


def _features(vectors: Sequence[bytes]) -> Floats:
    features = np.ones((len(vectors), len(vectors[0]) // 2 + 1))
    features[:, :-1] = np.frombuffer(b"".join(vectors), "<f2").reshape(len(vectors), -1)
    return features


def _precision(prior: tuple[float, float], width: int) -> Floats:
    return np.append(np.full(width - 1, prior[0]), prior[1])


class _Agent:
    """An agent's outcomes, oldest first, and what is fitted to them."""

    def __init__(self) -> None:
        self.lessons: list[Lesson] = []
        self._fits: list[Ridge] = []
        self._changes: list[tuple[Lesson, int]] = []
        self._recent: Floats = np.empty(0)
        self.cost: float | None = None

    def add(self, lesson: Lesson) -> None:
        bisect.insort(self.lessons, lesson)
        self._changes.append((lesson, 1))

    def trim(self) -> list[Lesson]:
        """Drop, and give, the outcomes that the store has dropped."""
        dropped = self.lessons[: -limits.OUTCOMES_PER_AGENT]
        del self.lessons[: len(dropped)]
        self._changes += [(lesson, -1) for lesson in dropped]
        if len(self._changes) > _MOST_CHANGES:
            self._fits, self._changes = [], []
        return dropped

    def fits(self) -> list[Ridge]:
        if self._fits and not self._changes:
            return self._fits
        if self._fits:
            for lesson, sign in self._changes:
                for fit in self._fits:
                    fit.change(_features([lesson.vector])[0], lesson.reward - _CENTRE, sign)
        else:
            features = _features([lesson.vector for lesson in self.lessons])
            targets = np.array([lesson.reward for lesson in self.lessons]) - _CENTRE
            width = features.shape[1]
            self._fits = [Ridge(features, targets, _precision(prior, width)) for prior in _PRIORS]
        self._changes = []
        self._recent = _features([lesson.vector for lesson in self.lessons[-_RECENT:]])
        costs = [lesson.cost for lesson in self.lessons[-200:] if lesson.cost is not None]
        self.cost = sum(costs) / len(costs) if costs else None
        return self._fits

    def predict(self, features: Floats, shares: Floats, position: int) -> tuple[float, float]:
        """The expected reward, and its variance as a multiple of the noise's."""
        fits, recent = self.fits(), self.lessons[-_RECENT:]
        weights = shares @ np.array([fit.weights for fit in fits])
        residuals = (
            np.array([lesson.reward for lesson in recent]) - _CENTRE - self._recent @ weights
        )
        # An agent that broke is dropped at once, and tried again as the news gets old.
        ages = position - np.array([lesson.position for lesson in recent])
        shift = drift(residuals, np.exp(-ages / _RECENT_FADES_OVER))
        leverage = sum(s * fit.leverage(features) for s, fit in zip(shares, fits, strict=True) if s)
        return _CENTRE + float(weights @ features) + shift, float(leverage)


class Model:
    def __init__(self, embedder: str) -> None:
        self.embedder = embedder
        self._agents: dict[str, _Agent] = defaultdict(_Agent)
        self._last: Lesson | None = None
        self._checked: dict[str, tuple[float, float]] = {}

    def catch_up(self, store: Store) -> bool:
        """Read new outcomes, inside one read. False if the model is spoilt and must be dropped."""
        lessons = store.lessons(self._last.position if self._last else 0)
        if self._last:
            if self._last not in lessons:
                return False
            lessons = lessons[lessons.index(self._last) + 1 :]
        if any(lesson.embedder != self.embedder for lesson in lessons):
            return False
        for lesson in lessons:
            self._agents[lesson.agent].add(lesson)
            if lesson.estimate is not None:
                self._checked[lesson.id] = (lesson.estimate, lesson.reward)
        if self._last:
            for name in {lesson.agent for lesson in lessons}:
                for dropped in self._agents[name].trim():
                    self._checked.pop(dropped.id, None)
        is_new, self._last = self._last is None, lessons[-1] if lessons else self._last
        # The counts differ after an import, or once an agent is forgotten.
        held = sum(len(agent.lessons) for agent in self._agents.values())
        return is_new or held == store.count("outcomes")

    def forecast(self, vector: bytes, names: Sequence[str]) -> list[Forecast]:
        features = _features([vector])[0]
        tried = {name: self._agents[name] for name in names if name in self._agents}
        shares, noise = _weigh_priors(list(tried.values()))
        untried = sum(
            s * (1 / task + 1 / level) for s, (task, level) in zip(shares, _PRIORS, strict=True)
        )
        position = self._last.position if self._last else 0
        estimates, leverages = np.array(
            [
                tried[name].predict(features, shares, position)
                if name in tried
                else (_CENTRE, untried)
                for name in names
            ]
        ).T
        optimistic = estimates + _OPTIMISM * noise * np.sqrt(leverages)
        latest = islice(reversed(self._checked.values()), _CALIBRATION_OUTCOMES)
        past = np.fromiter(chain.from_iterable(latest), float).reshape(-1, 2)
        confidences = calibrate(estimates, past[:, 0], past[:, 1])
        forecasts = []
        for row, name in enumerate(names):
            agent = tried.get(name) or _Agent()
            # However sure the others' past makes the model, a newcomer gets its first try.
            hope = float(optimistic[row] if agent.lessons else max(optimistic.max(), 1.0) + 1e-6)
            numbers = (float(estimates[row]), hope, float(confidences[row]))
            forecasts.append(Forecast(name, *numbers, agent.cost, len(agent.lessons)))
        return forecasts


def _weigh_priors(agents: list[_Agent]) -> tuple[Floats, float]:
    """Each prior's posterior probability, and the standard deviation of the noise."""
    # A few imagined coin tosses keep a short run of luck from passing for certainty.
    count = 4 + sum(len(agent.lessons) for agent in agents)
    misfits, complexities = np.ones(len(_PRIORS)), np.zeros(len(_PRIORS))
    for agent in agents:
        misfits += [fit.misfit for fit in agent.fits()]
        complexities += [fit.complexity for fit in agent.fits()]
    evidence = -(count * np.log(misfits) + complexities) / 2
    shares = np.exp(evidence - evidence.max())
    shares[shares < 1e-4] = 0
    shares /= shares.sum()
    return shares, max(0.2, math.sqrt(shares @ misfits / count))
