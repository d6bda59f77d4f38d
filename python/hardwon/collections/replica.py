"""A collection's index and filter columns in memory: a cache of the rows, at some change."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from hardwon.collections.columns import Column, field
from hardwon.collections.filters import MAX_FIELDS, Filter
from hardwon.collections.floats import PART, Floats, VanishedError
from hardwon.collections.row_cache import LONGEST_ROW, RowCache
from hardwon.collections.snapshots import Snapshots
from hardwon.collections.tables import Spec, Tables, as_keys, in_steps
from hardwon.engine import backend
from hardwon.engine.contract import Keys, Mask, Progress, Vectors
from hardwon.errors import DamagedError
from hardwon.values import from_json

_SEARCHES_BEFORE_WARMING = 16
_BYTES_WARMED_AT_ONCE = 2**20


def warn(message: str) -> None:
    import logging  # Late, since it is slow to load and seldom needed.

    logging.getLogger("hardwon").warning("%s", message)


class TextTraits(msgspec.Struct):
    """What searches have learned about a collection of about this many texts."""

    texts: int
    common_phrases: set[str] = msgspec.field(default_factory=set)
    is_sequence: bool | None = None


class Replica:
    def __init__(
        self, tables: Tables, snapshots: Snapshots, spec: Spec, clock: Callable[[], float]
    ) -> None:
        """Starts from the snapshot, or from nothing if none is usable. Then call `catch_up`."""
        assert spec.ndim
        self.spec = spec
        self.ndim = spec.ndim
        self.next_expiry: float | None = None
        self.damaged_snapshot = False
        self.text_traits = TextTraits(spec.texts)
        self._tables = tables
        self._clock = clock
        self._searches = 0
        self._forget_rows()
        self.change: int | None = None
        """None while the keys have still to be compared with the rows."""
        self._floats = Floats(tables, spec)
        engine = backend(snapshots.engine)
        self.index = engine.new_index(spec.ndim, spec.metric)
        try:
            if (change := snapshots.change(spec)) and (snapshot := snapshots.read(spec)):
                self.index = engine.load_index(snapshot, spec.ndim, spec.metric, self._floats)
                self.change = change
        except DamagedError as error:
            warn(f"rebuilding the index of {spec.name!r} from its rows: {error}")
            self.damaged_snapshot = True
        self._verified = False
        keys = self.index.keys()
        records, counts = np.unique(keys[keys >= PART] % PART, return_counts=True)
        self.later_parts: dict[int, int] = dict(zip(records.tolist(), counts.tolist(), strict=True))
        """For each record whose text has several parts, how many follow the first."""

    def __len__(self) -> int:
        return len(self.index) - sum(self.later_parts.values())

    def catch_up(self, spec: Spec) -> int:
        """Call inside a read. Gives the number of records that had to be indexed."""
        if abs(spec.texts - self.text_traits.texts) > self.text_traits.texts * 0.1:
            self.text_traits = TextTraits(spec.texts)
        elif (spec.texts, spec.change) != (self.spec.texts, self.spec.change):
            self.text_traits.common_phrases.clear()
        self.spec = spec
        if self.change == spec.change and self._verified:
            return 0
        change, self.change = self.change, None
        logged = None if change is None else self._tables.changes_since(spec, change)
        indexed = self._apply(sorted(logged[0]), sorted(logged[1])) if logged else 0
        # A snapshot lacks what had expired by its writer's clock.
        if not logged or (not self._verified and len(self) != spec.size):
            live, held = as_keys(self._tables.live_keys(spec)), self.record_keys()
            self._forget_rows()
            indexed += self._apply(np.setdiff1d(live, held), np.setdiff1d(held, live))
        self.next_expiry = self._tables.next_expiry(spec, -math.inf)
        self.change, self._verified = spec.change, True
        return indexed

    def resume_from(self, change: int) -> None:
        """Declare the change that the keys stand at, as a snapshot does."""
        self.change, self._verified = change, False

    def expire(self) -> None:
        """Forget what has expired, whether or not its rows have been swept."""
        if self.next_expiry is not None and (now := self._clock()) >= self.next_expiry:
            self.remove(as_keys(self._tables.expired_keys(self.spec, now)))
            self.next_expiry = self._tables.next_expiry(self.spec, now)

    def add(self, records: Keys, progress: Progress | None = None) -> int:
        """Index those records that are new, and give their number."""
        new = records[self.index.slots(records) < 0]
        if len(new):
            keys, vectors = self._floats.of_records(new)
            if len(keys) > len(new):
                later, counts = np.unique(keys[keys >= PART] % PART, return_counts=True)
                self.later_parts.update(zip(later.tolist(), counts.tolist(), strict=True))
            self.index.add(keys, vectors, 0, progress)
        if len(records):
            self._fill(self._columns, records)
            if self._cold is not None:
                self._cache_rows(records)
        return len(new)

    def remove(self, records: Keys) -> None:
        if len(records):
            self._rows.discard(self.index.slots(records))
            self.index.remove(self.with_parts(records))
            for record in records.tolist() if self.later_parts else ():
                self.later_parts.pop(record, None)

    def optimize(self) -> None:
        self._forget_rows()
        self.index.optimize()

    def warm(self, searches: int = 1) -> None:
        """Read floats and rows ahead: the more searches there have been, the more will follow."""
        for _ in range(searches):
            self._searches += 1
            if self._searches >= _SEARCHES_BEFORE_WARMING and not self.is_warm:
                self._read_ahead()

    def fields(self, records: Keys) -> list[Any]:
        """The id, text and metadata of each record in turn."""
        if (fields := self._rows.fields(self.index.slots(records))) is not None:
            return fields
        rows = self._tables.records(records)
        if len(rows) < len(records):
            raise VanishedError
        return [one for id, text, metadata, _ in rows for one in (id, text, from_json(metadata))]

    def holds(self, keys: Keys, allow: Mask | None) -> Mask:
        slots = self.index.slots(keys)
        return slots >= 0 if allow is None or not len(allow) else (slots >= 0) & allow[slots]

    def count_allowed(self, allow: Mask) -> int:
        """Roughly: a free slot may still carry the value of the record that it held."""
        return min(int(np.count_nonzero(allow)), len(self.index))

    def stored_vectors(self, records: Keys) -> Vectors:
        """The first part of each record, from the rows."""
        keys, vectors = self._floats.of_records(records)
        return vectors[keys < PART]

    def record_keys(self, allow: Mask | None = None) -> Keys:
        keys = self.index.keys()
        keys = keys[keys < PART]
        return keys if allow is None else keys[allow[self.index.slots(keys)]]

    def with_parts(self, records: Keys) -> Keys:
        """The index's keys for some records: the records' own first, then their later parts."""
        if not self.later_parts:
            return records
        later = [
            record + part * PART
            for record in records.tolist()
            for part in range(1, self.later_parts.get(record, 0) + 1)
        ]
        return np.concatenate([records, as_keys(later)])

    def matching(self, where: Filter) -> Mask:
        return where(self._column)

    def _forget_rows(self) -> None:
        self._columns: dict[str, Column] = {}
        self._rows = RowCache(self.ndim)
        self._cold: Keys | None = None
        """The records that `warm` has still to read, once it has begun."""
        self.is_warm = False

    def _read_ahead(self) -> None:
        cold = np.sort(self.record_keys()) if self._cold is None else self._cold
        count = min(4 * self._searches, _BYTES_WARMED_AT_ONCE // (4 * self.ndim))
        records = cold[:count][self.holds(cold[:count], None)]
        if self._floats.were_asked_for:
            self.index.get(self.with_parts(records))
        self._cache_rows(records)
        self._cold, self.is_warm = cold[count:], len(cold) <= count

    def _cache_rows(self, records: Keys) -> None:
        self._rows.discard(self.index.slots(records))
        for some in in_steps(records):
            if not self._rows.outgrown and (found := self._tables.short_rows(some, LONGEST_ROW)):
                keys, rows = zip(*found, strict=True)
                self._rows.keep(self.index.slots(as_keys(keys)), rows, self.index.slot_count)

    def _apply(self, written: Sequence[int] | Keys, removed: Sequence[int] | Keys) -> int:
        written, removed = as_keys(written), as_keys(removed)
        # Adding first lets a record that kept its vector keep its place in the graph.
        if len(removed) < len(self.index) // 4:
            try:
                indexed = self.add(written)
            except VanishedError:
                pass  # The index wanted the floats of a record that is about to be removed.
            else:
                self.remove(removed)
                return indexed
        self.remove(removed)
        return self.add(written)

    def _column(self, path: str) -> Column:
        # Put back last, so that the fields of the filter in hand are not those that make room.
        column = self._columns.pop(path, None)
        if column is None or column.bloated:
            column = Column()
            self._fill({path: column}, np.sort(self.record_keys()))
            if len(self._columns) >= MAX_FIELDS:
                del self._columns[next(iter(self._columns))]
        self._columns[path] = column
        return column

    def _fill(self, columns: dict[str, Column], records: Keys) -> None:
        if not columns:
            return
        # With no records, the columns must still grow to the index's slots.
        for some in in_steps(records) if len(records) else [records]:
            documents = list(map(from_json, self._tables.metadata(some)))
            if len(documents) < len(some):
                raise VanishedError
            keys = self.with_parts(some)
            if len(keys) > len(some):
                document_of = dict(zip(some.tolist(), documents, strict=True))
                documents = [document_of[record] for record in (keys % PART).tolist()]
            slots = self.index.slots(keys)
            for path, column in columns.items():
                values = [field(document, path) for document in documents]
                column.assign(slots, values, self.index.slot_count)
