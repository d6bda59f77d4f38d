"""Moves every embedded collection to another model, in steps that survive a crash.

A record has two places for vectors. The new ones fill the unused place while the old ones serve,
and one small commit then swaps the two for all collections.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hardwon.collections import repacking
from hardwon.collections.tables import Spec, in_steps
from hardwon.collections.upkeep_tables import UpkeepTables
from hardwon.db import Database, settings
from hardwon.embedding.embeddings import Embeddings
from hardwon.engine.contract import Progress
from hardwon.errors import EmbedderError, MismatchError

TARGET, PHASE = "reembedding_to", "reembedding_phase"
_CLEARING, _FILLING, _FINISHING = "clearing", "filling", "finishing"
_TEXTS_PER_STEP = 512
# So few are embedded while writers wait, or a busy store could put off the swap for ever.
_STRAGGLERS = 64
_MOST_ROUNDS = 8


def target(db: Database) -> str | None:
    """The model that an unfinished run was moving to."""
    name: str | None = settings.get(db, TARGET)
    return name


class Reembedding:
    """Call `fill`, `swap` and `finish` in turn. Each goes on from where any process stopped."""

    def __init__(self, db: Database, new: Embeddings, progress: Progress | None) -> None:
        self.embedded = 0
        self._db = db
        self._tables = UpkeepTables(db)
        self._new = new
        self._progress = progress
        self._ndim = 0
        self._filled_at: dict[int, int] = {}
        """For each collection, the change up to which its records have new vectors."""

    def fill(self) -> bool:
        """Embed all but the latest records. False if the store has this model already."""
        if settings.get(self._db, "embedder") != self._new.name:
            # A model that cannot run must not cost another run its work.
            self._ndim = self._new.compute(["dimension"], self._new.embedder)[0].shape[1]
        with self._db.write():
            if not self._ndim or settings.get(self._db, "embedder") == self._new.name:
                self._enter(_FINISHING)
                return False
            resuming = self._is_at(_FILLING)
            if not resuming:
                self._enter(_CLEARING)
        if not resuming:
            self._clear_unused_side(_CLEARING)
            with self._step(_CLEARING):
                self._enter(_FILLING)
        for _ in range(_MOST_ROUNDS):
            if self._catch_up() <= _STRAGGLERS:
                break
        return True

    @contextmanager
    def swap(self) -> Iterator[None]:
        """The block runs just after the commit, before any other thread of this handle."""
        with self._db.lock:
            with self._step(_FILLING):
                self._catch_up()
                self._tables.swap_sides(self._ndim)
                settings.put(self._db, "embedder", self._new.name)
                self._enter(_FINISHING)
            yield

    @contextmanager
    def finish(self) -> Iterator[None]:
        """Erase the old vectors. The run stays on record until the block has succeeded too."""
        self._clear_unused_side(_FINISHING)
        if self.embedded:
            repacking.repack_all(self._db)
        yield
        with self._step(_FINISHING):
            settings.delete(self._db, TARGET)
            settings.delete(self._db, PHASE)

    def _catch_up(self) -> int:
        with self._db.read():
            work = [(spec, self._lacking(spec)) for spec in self._specs()]
        total = self.embedded + sum(len(keys) for _, keys in work)
        before = self.embedded
        for spec, keys in work:
            for some in in_steps(keys, _TEXTS_PER_STEP):
                self._embed(spec, some)
                if self._progress:
                    self._progress(self.embedded, total)
            self._filled_at[spec.number] = spec.change
        return total - before

    def _lacking(self, spec: Spec) -> list[int]:
        since = self._filled_at.get(spec.number)
        logged = None if since is None else self._tables.changes_since(spec, since)
        keys = self._tables.live_keys(spec) if logged is None else logged[0]
        return self._tables.lacking_next_vectors(spec, keys)

    def _embed(self, spec: Spec, keys: Sequence[int]) -> None:
        rows = self._tables.texts(keys)
        texts = list(dict.fromkeys(text for _, text in rows))
        made = dict(zip(texts, self._new.compute(texts, self._new.embedder), strict=True))
        if any(vectors.shape[1] != self._ndim for vectors in made.values()):
            raise EmbedderError(f"the embedder {self._new.name!r} changed its dimension midway")
        with self._step(_FILLING):
            self._tables.write_next_vectors(
                spec, ((key, made[text].tobytes()) for key, text in rows)
            )
        self.embedded += len(rows)
        self._db.give_way()

    def _clear_unused_side(self, phase: str) -> None:
        for spec in self._specs():
            for some in in_steps(sorted(self._tables.live_keys(spec))):
                with self._step(phase):
                    if (now := self._tables.spec(spec.name)) and now.number == spec.number:
                        self._tables.clear_unused_side(now, some)
                self._db.give_way()

    def _specs(self) -> list[Spec]:
        return [spec for spec in self._tables.specs() if spec.embedded]

    def _is_at(self, phase: str) -> bool:
        return (target(self._db), settings.get(self._db, PHASE)) == (self._new.name, phase)

    def _enter(self, phase: str) -> None:
        settings.put(self._db, TARGET, self._new.name)
        settings.put(self._db, PHASE, phase)

    @contextmanager
    def _step(self, phase: str) -> Iterator[None]:
        with self._db.write():
            if not self._is_at(phase):
                raise MismatchError(f"another process took over re-embedding {self._db.path}")
            yield
