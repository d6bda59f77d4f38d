"""LangGraph's `BaseStore`. An item is one record, with a vector for each indexed field."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice, takewhile
from math import inf
from typing import TYPE_CHECKING, Any, Literal

from hardwon.adapters import langgraph_filters as filters
from hardwon.adapters.extras import needs_extra
from hardwon.adapters.opening import Adapter, Source
from hardwon.aio import offload
from hardwon.embedding.windows import FIELD_SEPARATOR
from hardwon.errors import InputError, InputTypeError, NotFoundError
from hardwon.values import check_count, check_number, plain

with needs_extra("langgraph"):
    from langgraph.store.base import (
        BaseStore,
        GetOp,
        IndexConfig,
        Item,
        ListNamespacesOp,
        Op,
        PutOp,
        Result,
        SearchItem,
        SearchOp,
        TTLConfig,
        validate_op_namespace,
    )
    from langgraph.store.base.embed import ensure_embeddings, get_text_at_path

if TYPE_CHECKING:
    from hardwon.collections import Collection
    from hardwon.collections.records import Batch, Hit, Record

__all__ = ["HardwonStore"]

# Labels are not empty and have no dots, so the first ".." of an id ends its namespace.
_BEFORE_KEY = ".."
_AFTER_ALL_KEYS = "./"
_AFTER_ALL_BELOW = "/"
# Every record needs a vector, so the items that are not indexed share this one.
_NO_MEANING = [1.0]


class HardwonStore(Adapter, BaseStore):
    """Semantic search is on unless `index` is False, and uses the store's embedder."""

    supports_ttl = True

    def __init__(
        self,
        memory: Source = None,
        *,
        index: IndexConfig | Literal[False] | None = None,
        ttl: TTLConfig | None = None,
        collection: str = "langgraph",
        hybrid: bool = False,
    ) -> None:
        config: Mapping[str, Any] = index or {}
        _check_settings(config, "index", IndexConfig)
        _check_settings(ttl or {}, "ttl", TTLConfig)
        self._fields = None if index is False else _checked_fields(config.get("fields") or ["$"])
        embed = config.get("embed")
        is_ours = embed is None or hasattr(embed, "name")
        self._open(memory, embed if is_ours else ensure_embeddings(embed))
        self.ttl_config = ttl
        self.collection = self.memory.collection(collection)
        self._unindexed = self.memory.collection(f"{collection}.unindexed")
        # Namespaces keep users apart here, and `Memory.query` knows nothing of them.
        self.collection.private = self._unindexed.private = True
        # Items that were written one after another need not be related, so they lend no context.
        self._mode: Any = {"mode": "hybrid", "context": 0} if hybrid else {"mode": "vector"}

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see the store as it was before the batch. Its writes happen all or none."""
        results: list[Result] = []
        puts: dict[str, PutOp] = {}
        for op in ops:
            validate_op_namespace(op)
            if isinstance(op, SearchOp):
                results.append(self._search(op))
            elif isinstance(op, GetOp):
                results.append(self._get(op))
            elif isinstance(op, PutOp):
                puts[_record_id(op.namespace, op.key)] = op
                results.append(None)
            elif isinstance(op, ListNamespacesOp):
                results.append(self._list_namespaces(op))
            else:
                raise InputTypeError(f"{type(op).__name__} is not an operation of a store")
        if puts:
            self._write(puts)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await offload(self.memory, lambda: self.batch(ops))

    def _get(self, op: GetOp) -> Item | None:
        id = _record_id(op.namespace, op.key)
        # The last look finds an item that another writer moved between the first two.
        record = self.collection.get(id) or self._unindexed.get(id) or self.collection.get(id)
        if record is None:
            return None
        if op.refresh_ttl:
            self._refresh([record])
        fields = record.metadata
        return Item(
            value=fields["value"],
            key=op.key,
            namespace=op.namespace,
            created_at=fields["created"],
            updated_at=fields["updated"],
        )

    def _search(self, op: SearchOp) -> list[SearchItem]:
        end = check_count(op.offset, "offset") + check_count(op.limit, "limit")
        where = filters.where(op.namespace_prefix, op.filter)
        hits: list[Hit] = []
        unranked = [self.collection, self._unindexed]
        if op.query and op.query.strip() and self._fields and end:
            hits = self.collection.search(op.query, end, where, **self._mode)
            unranked = [self._unindexed]
        rest: list[Record] = []
        if wanted := end - len(hits):
            pages = [_page(one, op, where, wanted) for one in unranked]
            rest = [*islice(heapq.merge(*pages, key=lambda record: record.id), wanted)]
        rest, hits = rest[max(0, op.offset - len(hits)) :], hits[op.offset :]
        if op.refresh_ttl:
            self._refresh([*hits, *rest])
        return [_found(hit, hit.score) for hit in hits] + [_found(one, None) for one in rest]

    def _list_namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        end = check_count(op.offset, "offset") + check_count(op.limit, "limit")
        conditions = op.match_conditions or ()
        prefix = next((path for side, path in conditions if side == "prefix"), ())
        start = _id_prefix(takewhile(lambda label: label != "*", prefix))
        # Where no condition looks deeper than `max_depth`, what lies below it need not be read.
        reach = max(
            (len(path) if side == "prefix" else inf for side, path in conditions), default=1
        )
        depth = op.max_depth if op.max_depth and op.max_depth >= reach else None
        found = {
            namespace[: op.max_depth]
            for collection in (self.collection, self._unindexed)
            for namespace in _namespaces(collection, start, depth)
            if all(filters.matches(namespace, *condition) for condition in conditions)
        }
        return sorted(found)[op.offset : end]

    def _write(self, puts: dict[str, PutOp]) -> None:
        ids, now = list(puts), datetime.now(UTC).isoformat()
        collections = (self.collection, self._unindexed)
        # Most stores use one of the two, and the other has no dimension.
        stored = {one.id: one for each in collections if each.ndim for one in each.get(ids) if one}
        rows: tuple[list[Any], list[Any]] = ([], [])
        for id, op in puts.items():
            if op.value is not None:
                old = stored.get(id)
                fields = _metadata(op, old.metadata["created"] if old else now, now)
                text = self._text(op, fields["value"])
                rows[0 if text else 1].append((id, text, fields, fields.get("ttl")))
        batches = [_prepared(each, some) for each, some in zip(collections, rows, strict=True)]
        with self.memory.transaction():
            for collection, batch in zip(collections, batches, strict=True):
                gone = puts.keys() - set(batch.ids if batch else ())
                if gone and collection.ndim:
                    collection.delete(gone)
                if batch:
                    collection.write(batch)

    def _text(self, op: PutOp, value: dict[str, Any]) -> str | None:
        if self._fields is None or op.index is False:
            return None
        fields = self._fields if op.index is None else _checked_fields(op.index)
        texts = (text for field in fields for text in get_text_at_path(value, field))
        return FIELD_SEPARATOR.join(text for text in texts if text.strip()) or None

    def _refresh(self, read: Sequence[Hit | Record]) -> None:
        if not (ids := [one.id for one in read if "ttl" in one.metadata]):
            return
        with self.memory.transaction():
            for collection in (self.collection, self._unindexed):
                # Read again, since the item may have been replaced, with another ttl.
                for record in filter(None, collection.get(ids)):
                    with suppress(NotFoundError):  # It expired this instant.
                        collection.update(record.id, ttl=record.metadata.get("ttl"))


def _check_settings(given: Mapping[str, Any], what: str, shape: type) -> None:
    known = shape.__annotations__
    if not isinstance(given, Mapping) or not given.keys() <= known.keys():
        raise InputError(f"{what} takes a dict of {', '.join(known)}, not {given!r}")


def _checked_fields(fields: Any) -> Sequence[str]:
    if not isinstance(fields, list | tuple) or not all(isinstance(one, str) for one in fields):
        raise InputTypeError(f"the fields to index must be a list of paths, not {fields!r}")
    return fields


def _record_id(namespace: tuple[str, ...], key: str) -> str:
    return f"{'.'.join(namespace)}{_BEFORE_KEY}{key}"


def _id_prefix(labels: Iterable[str]) -> str:
    return "".join(f"{label}." for label in labels)


def _metadata(op: PutOp, created: str, updated: str) -> dict[str, Any]:
    if not op.namespace:
        raise InputError("a namespace needs at least one label")
    if not isinstance(op.value, Mapping):
        raise InputTypeError(f"the value of {op.key!r} must be a dict, not {op.value!r}")
    fields = {
        "value": plain(op.value, f"the value of {op.key!r}"),
        "under": [".".join(op.namespace[: depth + 1]) for depth in range(len(op.namespace))],
        "created": created,
        "updated": updated,
    }
    return fields if op.ttl is None else fields | {"ttl": 60 * check_number(op.ttl, "ttl", 0)}


def _prepared(collection: Collection, rows: list[Any]) -> Batch | None:
    if not rows:
        return None
    ids, texts, metadata, ttls = zip(*rows, strict=True)
    vectors = None if texts[0] else [_NO_MEANING] * len(ids)
    return collection.prepare(ids, texts, vectors, metadata, ttl=ttls)


def _page(collection: Collection, op: SearchOp, where: Any, limit: int) -> Iterable[Record]:
    if op.filter:
        return collection.list(where, limit=limit)
    # A namespace is a range of ids, which is read without loading the index.
    start = _id_prefix(op.namespace_prefix)
    page = collection.list(after=start, limit=limit)
    return takewhile(lambda record: record.id.startswith(start), page)


def _namespaces(collection: Collection, start: str, depth: int | None) -> Iterator[tuple[str, ...]]:
    """Reads one record of each namespace, cut to `depth` labels, and skips the rest."""
    after = start
    while (page := collection.list(after=after, limit=1)) and page[0].id.startswith(start):
        labels = page[0].id.partition(_BEFORE_KEY)[0].split(".")[:depth]
        yield tuple(labels)
        after = ".".join(labels) + (_AFTER_ALL_BELOW if len(labels) == depth else _AFTER_ALL_KEYS)


def _found(record: Hit | Record, score: float | None) -> SearchItem:
    joined, _, key = record.id.partition(_BEFORE_KEY)
    fields = record.metadata
    namespace = tuple(joined.split("."))
    return SearchItem(namespace, key, fields["value"], fields["created"], fields["updated"], score)
