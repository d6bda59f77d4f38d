"""Goal-oriented planning: the cheapest sequence of actions, carried out and learned from."""

from hardwon.planning.planner import Planner

__all__ = ["Planner"]
