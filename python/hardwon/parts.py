"""What every part of a memory is given, and what it answers to in return."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec

from hardwon.db import Database
from hardwon.db.jobs import Jobs

if TYPE_CHECKING:
    from hardwon.collections import Collections
    from hardwon.embedding import Embedder
    from hardwon.embedding.embeddings import Embeddings


T = TypeVar("T")


class built_once(cached_property[T]):
    """Threads that race to build the value all get the same one, which `close` then finds."""

    if not TYPE_CHECKING:

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


@dataclass
class Context:
    """The members that need NumPy are built on first use, which keeps `kv get` quick."""

    db: Database
    clock: Callable[[], float]
    rng: random.Random
    load_embedder: Callable[[], Embedder]

    @built_once
    def jobs(self) -> Jobs:
        return Jobs(self.db, self.clock)

    @built_once
    def embeddings(self) -> Embeddings:
        from hardwon.embedding.embeddings import Embeddings

        return Embeddings(self.db, self.load_embedder())

    @built_once
    def collections(self) -> Collections:
        from hardwon.collections import Collections

        return Collections(self.db, self.embeddings, self.clock, self.jobs)

    def close(self) -> None:
        try:
            for name in ("collections", "embeddings"):
                if name in vars(self):
                    getattr(self, name).close()
        finally:
            self.db.close()


PART_OF_FOLDER = {
    "qlearning": "qlearner",
    "routing": "router",
    "planning": "planner",
    **{name: name for name in ("kv", "bank", "experiences", "feedback", "dreams", "code")},
    **{name: name for name in ("swarm", "healing", "recovery")},
}
"""The attribute of `Memory` that owns the tables in each folder's schema.sql."""


class Finding(msgspec.Struct, frozen=True):
    """One line of `doctor`'s report. A problem that is not fixed makes the command fail."""

    part: str
    level: Literal["notice", "problem"]
    message: str
    fixed: bool = False


class Candidate(msgspec.Struct, frozen=True):
    """Something that a part offers to `Memory.query`, which ranks all of them together."""

    id: str
    text: str
    similarity: float | None = None
    """Cosine to the query, if the part knows it. Otherwise the text is embedded."""
    metadata: dict[str, Any] = {}


class Part:
    """The hooks by which the whole memory reaches a part. Override those that apply."""

    def status(self) -> dict[str, Any]:
        """Counts and sizes, as JSON values. Loads no model and no index."""
        return {}

    def _audit(self, fix: bool) -> list[Finding]:
        """For `doctor`: what is wrong or idle here. With `fix`, mend what is safe to mend."""
        return []

    def _trim(self) -> None:
        """For `compact`: apply the retention of logs, which writes also apply as they go."""

    def _reembed(self) -> None:
        """After a change of model: rebuild, from their texts, vectors kept outside collections."""

    def _candidates(self, text: str, k: int) -> list[Candidate]:
        """For `query`: up to about `k` things that may answer the text."""
        return []

    def _close(self) -> None:
        """Stop any threads and processes."""
