"""The code hypergraph: what a change to a project can break, and what no test reaches."""

from hardwon.code.graph import CodeGraph
from hardwon.code.results import CodeHit, Details, Function, Gap, Impact, IndexReport, Neighbour

__all__ = [
    "CodeGraph",
    "CodeHit",
    "Details",
    "Function",
    "Gap",
    "Impact",
    "IndexReport",
    "Neighbour",
]
