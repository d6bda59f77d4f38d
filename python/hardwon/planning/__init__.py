"""Goal-oriented planning: the cheapest sequence of actions, carried out and learned from."""

from hardwon.planning.calling import Command
from hardwon.planning.files import Problem, read_problem
from hardwon.planning.model import Action
from hardwon.planning.planner import Planner
from hardwon.planning.records import ActionRecord, Plan, PlanCheck, PlanFeedback, Run, Step
from hardwon.planning.search import NoPlanError

__all__ = [
    "Action",
    "ActionRecord",
    "Command",
    "NoPlanError",
    "Plan",
    "PlanCheck",
    "PlanFeedback",
    "Planner",
    "Problem",
    "Run",
    "Step",
    "read_problem",
]
