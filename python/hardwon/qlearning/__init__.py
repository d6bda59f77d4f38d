"""Which action pays best in which state? Tabular Q-learning, with a table for each agent."""

from hardwon.qlearning.learner import QLearner
from hardwon.qlearning.learners import QLearners
from hardwon.qlearning.results import Discovery, Entry, HistoryPoint, Option, Recommendation, Stats

__all__ = [
    "Discovery",
    "Entry",
    "HistoryPoint",
    "Option",
    "QLearner",
    "QLearners",
    "Recommendation",
    "Stats",
]
