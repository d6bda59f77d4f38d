"""A vector index in memory, shaped like usearch's, and pairwise similarity."""

from hardwon.index.index import Index
from hardwon.index.matches import BatchMatches, Match, Matches
from hardwon.index.pairwise import similarity

__all__ = ["BatchMatches", "Index", "Match", "Matches", "similarity"]
