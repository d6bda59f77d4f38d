"""The collections of one store."""

from collections.abc import Callable, Iterator
from typing import Any

from hardwon.collections.collection import Collection
from hardwon.collections.keeper import Keeper
from hardwon.collections.tables import Tables
from hardwon.db import Database
from hardwon.db.jobs import Jobs
from hardwon.embedding.embeddings import Embeddings
from hardwon.engine.checks import check_metric
from hardwon.errors import InputError, MismatchError
from hardwon.values import check_name

INTERNAL_PREFIX = "hardwon."


class Collections:
    """Iterates over the names of users' collections."""

    def __init__(
        self, db: Database, embeddings: Embeddings, clock: Callable[[], float], jobs: Jobs
    ) -> None:
        self._tables = Tables(db)
        self._embeddings = embeddings
        self._clock = clock
        self._jobs = jobs
        self._opened: dict[str, Collection] = {}

    def __iter__(self) -> Iterator[str]:
        specs = self._tables.specs()
        return (s.name for s in specs if s.ndim and not s.name.startswith(INTERNAL_PREFIX))

    def open(self, name: str, metric: str | None = None) -> Collection:
        if check_name(name, "a collection's name").startswith(INTERNAL_PREFIX):
            raise InputError(f"names that start with {INTERNAL_PREFIX!r} are reserved")
        collection = self._named(name)
        if metric is not None:
            wanted, spec = check_metric(metric), collection._spec()
            if spec and spec.metric != wanted:
                raise MismatchError(f"{name!r} uses the metric {spec.metric!r}, not {metric!r}")
            collection._asked_metric = wanted
        return collection

    def internal(self, name: str, *, keywords: bool = True) -> Collection:
        """A collection of one of Hardwon's own parts, which users do not see.

        Without `keywords` it is created with no keyword index, to be searched by vector alone.
        """
        collection = self._named(INTERNAL_PREFIX + name)
        collection._keeper.wants_keywords = keywords
        return collection

    def all(self) -> list[Collection]:
        """Users' collections and internal ones."""
        return [self._named(spec.name) for spec in self._tables.specs()]

    def status(self) -> dict[str, Any]:
        return {
            name: {
                "records": len(one),
                "ndim": one.ndim,
                "metric": one.metric,
                "embedded": one.embedded,
            }
            for name in self
            if (one := self._named(name))
        }

    def upkeep(self) -> None:
        """Erase expired and replaced rows, and bring the snapshots up to date."""
        for collection in self.all():
            collection._writer.sweep()
            collection._keeper.settle()

    def close(self) -> None:
        for collection in list(self._opened.values()):
            if collection._keeper.has_written and self._tables.db.idle:
                collection._keeper.settle()
                collection._keeper.reclaim_space()
            collection._keeper.forget()

    def _named(self, name: str) -> Collection:
        if name not in self._opened:
            keeper = Keeper(self._tables, name, self._clock, self._jobs)
            self._opened.setdefault(name, Collection(keeper, self._embeddings))
        return self._opened[name]
