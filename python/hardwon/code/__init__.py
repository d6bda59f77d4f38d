"""The code hypergraph: what a change to a project can break, and what no test reaches."""

from hardwon.code.graph import CodeGraph

__all__ = ["CodeGraph"]
