"""The arithmetic of routing: Bayesian linear regression, drift and calibration."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

_DRIFT_ERRORS = 3.0
_CALIBRATION_PRIOR = 4.0


class Ridge:
    """Regression under a normal prior, which takes and gives up one observation at a time."""

    def __init__(self, features: Floats, targets: Floats, precision: Floats) -> None:
        matrix = features.T @ features + np.diag(precision)
        self._inverse = np.linalg.inv(matrix)
        self._moment = features.T @ targets
        self._squares = float(targets @ targets)
        self.weights = self._inverse @ self._moment
        self.complexity = float(np.linalg.slogdet(matrix)[1] - np.log(precision).sum())
        """With `misfit`, this gives the marginal likelihood."""

    @property
    def misfit(self) -> float:
        return self._squares - float(self.weights @ self._moment)

    def leverage(self, features: Floats) -> float:
        """The variance of a prediction, as a multiple of the noise's."""
        return float(features @ self._inverse @ features)

    def change(self, features: Floats, target: float, sign: int) -> None:
        """Add an observation with sign 1, or take one away with -1 (Sherman-Morrison)."""
        direction = self._inverse @ features
        scale = 1 + sign * float(direction @ features)
        gain = direction * (sign / scale)
        self.weights += gain * (target - self.weights @ features)
        self._inverse -= np.outer(gain, direction)
        self._moment += sign * target * features
        self._squares += sign * target * target
        self.complexity += math.log(scale)


def drift(residuals: Floats, weights: Floats) -> float:
    """The weighted mean of recent residuals, as far as chance cannot account for it."""
    total = float(weights.sum())
    if total < 1:
        return 0.0
    mean = float(weights @ residuals) / total
    # A reward between 0 and 1 has a variance of at most a quarter.
    by_chance = _DRIFT_ERRORS**2 * 0.25 / total
    return mean - by_chance / mean if mean * mean > by_chance else 0.0


def calibrate(estimates: Floats, past_estimates: Floats, past_rewards: Floats) -> Floats:
    """Estimates as probabilities, by logistic regression on how earlier ones turned out."""

    def design(values: Floats) -> Floats:
        # With coefficients (0, 1), the curve follows the diagonal through its middle.
        return np.column_stack([np.ones(len(values)), 4 * (values - 0.5)])

    def logistic(values: Floats) -> Floats:
        return 0.5 + 0.5 * np.tanh(values / 2)

    past, prior = design(past_estimates), np.array([0.0, 1.0])
    fitted = np.zeros(2)
    for _ in range(20):
        chance = logistic(past @ fitted)
        gradient = past.T @ (past_rewards - chance) - _CALIBRATION_PRIOR * (fitted - prior)
        curvature = (past.T * (chance * (1 - chance))) @ past + _CALIBRATION_PRIOR * np.eye(2)
        step = np.linalg.solve(curvature, gradient)
        fitted += step
        if np.abs(step).max() < 1e-3:
            break
    # A higher estimate never gives a lower confidence.
    return logistic(design(estimates) @ np.array([fitted[0], max(fitted[1], 0.0)]))
