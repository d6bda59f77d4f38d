"""Consolidation: finds what the patterns and experiences amount to, and acts on it if asked."""

from hardwon.dreams.dreams import Dreams
from hardwon.dreams.records import Cycle, Evidence, Insight

__all__ = ["Cycle", "Dreams", "Evidence", "Insight"]
