"""The public face of one collection."""

from __future__ import annotations

import builtins
import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from hardwon.collections import filters, paging, records
from hardwon.collections.keeper import Keeper
from hardwon.collections.load import Load, rows_per_transaction
from hardwon.collections.rankings import Query
from hardwon.collections.records import Batch, Hit, Record
from hardwon.collections.searcher import Reranker, Searcher, Selection, reranked
from hardwon.collections.tables import Spec
from hardwon.collections.writer import Writer, check_source
from hardwon.embedding.embeddings import Embeddings
from hardwon.engine.checks import check_vectors
from hardwon.engine.contract import Metric, Progress, Vectors
from hardwon.errors import FilterError, InputError, InputTypeError, MismatchError, NotFoundError
from hardwon.values import check_count, check_name, check_number, check_text, expiry, from_json

Ids: TypeAlias = str | Iterable[str]
Where: TypeAlias = Mapping[str, Any]
Ttl: TypeAlias = float | datetime.timedelta | None
Mode: TypeAlias = Literal["hybrid", "vector", "keyword"]

_UNCHANGED: Any = object()
_NO_OPTIONS = (None,) * 5
_CANDIDATES_PER_HIT = 4


class Collection:
    """Records with an id, and any of text, metadata and a vector."""

    def __init__(self, keeper: Keeper, embeddings: Embeddings) -> None:
        self.name = keeper.name
        self._expansion = 0
        self._keeper = keeper
        self._tables = keeper.tables
        self._db = keeper.tables.db
        self._embeddings = embeddings
        self._writer = Writer(keeper, embeddings)
        self._searcher = Searcher(keeper)
        self._asked_metric: Metric | None = None

    def __repr__(self) -> str:
        return f"<hardwon.Collection {self.name!r}>"

    def __len__(self) -> int:
        with self._db.read():
            spec = self._spec()
            return spec.size - len(self._tables.expired_keys(spec, self._now())) if spec else 0

    def __bool__(self) -> bool:
        return True

    def __contains__(self, id: str) -> bool:
        return self.get(check_name(id, "an id")) is not None

    @property
    def expansion_search(self) -> int:
        """How widely the graph is searched: more is slower and misses less. 0 is the default."""
        return self._expansion

    @expansion_search.setter
    def expansion_search(self, expansion: int) -> None:
        self._expansion = check_count(expansion, "expansion_search")

    @property
    def metric(self) -> Metric:
        return spec.metric if (spec := self._spec()) else self._asked_metric or "cos"

    @property
    def ndim(self) -> int | None:
        return spec.ndim if (spec := self._spec()) else None

    @property
    def embedded(self) -> bool | None:
        """Whether the vectors come from the embedder. None before the first `put`."""
        return bool(spec.embedded) if (spec := self._spec()) else None

    @property
    def private(self) -> bool:
        """Whether `mem.query` leaves it out unless it is named. Not even `drop` resets this."""
        return self._tables.is_private(self.name)

    @private.setter
    def private(self, private: bool) -> None:
        if not isinstance(private, bool):
            raise InputTypeError(f"private must be True or False, not {private!r}")
        if private != self.private:
            self._tables.set_private(self.name, private)

    def put(
        self,
        ids: Ids,
        texts: Any = None,
        vectors: Any = None,
        metadata: Any = None,
        *,
        ttl: Ttl | Sequence[Ttl] = None,
        progress: Progress | None = None,
        **unknown: Any,
    ) -> None:
        """Add or replace records, all or none. Texts are embedded unless vectors are given."""
        _refuse(unknown)
        self.write(
            self.prepare(ids, texts, vectors, metadata, ttl=ttl, progress=progress), progress
        )

    def prepare(
        self,
        ids: Ids,
        texts: Any = None,
        vectors: Any = None,
        metadata: Any = None,
        *,
        ttl: Ttl | Sequence[Ttl] = None,
        progress: Progress | None = None,
    ) -> Batch:
        """The slow half of `put`, which checks and embeds. Do it ahead of a transaction."""
        ids = records.check_ids(records.check_ordered(ids, "ids"), distinct=True)
        _check_function(progress, "progress")
        embedded, spec, now = vectors is None, self._spec(), self._now()
        metric = self._asked_metric or (spec.metric if spec else "cos")
        texts = records.check_texts(texts, ids, required=embedded and bool(ids))
        metadata = records.check_metadata(metadata, ids)
        if isinstance(ttl, builtins.list | tuple):
            expires_at = [expiry(one, now) for one in records.check_length(ttl, ids, "ttls")]
        else:
            expires_at = [expiry(ttl, now)] * len(ids)  # type: ignore[arg-type]
        if spec and ids:
            check_source(spec, embedded)
        model = self._embeddings.name if embedded else None
        if embedded:
            vectors = self._embed(ids, texts, progress) if ids else []
        elif ids or np.size(vectors):
            vectors = check_vectors(vectors, spec.ndim if spec else None, metric)
            records.check_length(vectors, ids, "vectors")
        return Batch(ids, texts, metadata, vectors, expires_at, metric, embedded, model)

    def write(self, batch: Batch, progress: Progress | None = None) -> None:
        """The quick half of `put`."""
        if not batch:
            return
        if len(batch) <= rows_per_transaction(batch) or self._db.writing:
            self._writer.put(batch)
        else:
            with self.load(progress) as load:
                load.write(batch)

    def load(self, progress: Progress | None = None) -> Load:
        """`with notes.load() as load:` takes many `load.put` calls, and shows all or none."""
        return Load(self._writer, self.prepare, progress)

    def update(self, ids: Ids, metadata: Any = None, *, ttl: Ttl = _UNCHANGED) -> None:
        """Replace the metadata of records, or their time to live (None: forever), or both."""
        if metadata is not None:
            records.check_ordered(ids, "ids")
        ids = records.check_ids(ids, distinct=True)
        encoded = None if metadata is None else records.check_metadata(metadata, ids)
        with self._db.write():
            spec, keys = self._existing(ids)
            if spec and keys:
                if encoded is not None:
                    self._tables.set_metadata(keys, encoded)
                if ttl is not _UNCHANGED:
                    self._tables.set_expiry(spec, ids, keys, expiry(ttl, self._now()))
                self._tables.log(spec, keys, [], 0)

    def delete(self, ids: Ids | None = None, *, where: Where | None = None) -> int:
        """Delete by id, by filter, or those of the ids that match it. Gives how many went."""
        if ids is None and where is None:
            raise FilterError("give ids or a filter with a condition; `drop` deletes everything")
        wanted = None if ids is None else records.check_ids(ids)
        condition = None if where is None else filters.parse(where)
        if condition:
            self._matching(condition)  # Loads the index while other writers need not wait.
        with self._db.write():
            spec = self._spec()
            if spec is None:
                return 0
            keys = set(self._matching(condition)) if condition else None
            if wanted is not None:
                named = set(self._tables.keys_of(spec, wanted, self._now()).values())
                keys = named if keys is None else keys & named
            self._writer.delete(spec, sorted(keys or ()))
        return len(keys or ())

    def drop(self) -> None:
        """Delete the whole collection. The next `put` starts a new one."""
        with self._db.write():
            if spec := self._tables.spec(self.name):
                self._writer.drop(spec)
            self._keeper.forget()

    @overload
    def get(self, ids: str) -> Record | None: ...  # type: ignore[overload-overlap]
    @overload
    def get(self, ids: Iterable[str]) -> builtins.list[Record | None]: ...
    def get(self, ids: Ids) -> Any:
        """The records in order, with None where there is none. One id gives one record."""
        wanted = records.check_ids(ids)
        with self._db.read():
            spec = self._spec()
            keys = self._tables.keys_of(spec, wanted, self._now()) if spec else {}
            found = {record.id: record for record in self._records([*keys.values()])}
        return found.get(ids) if isinstance(ids, str) else [found.get(one) for one in wanted]

    def vectors(self, ids: Ids) -> Vectors:
        """One row for each id. That of a long text is the mean of its parts."""
        with self._db.read():
            spec, keys = self._existing(records.check_ids(ids))
            stored = self._stored_vectors(spec, keys) if spec else []
        rows = [parts[0] if len(parts) == 1 else parts.mean(axis=0) for parts in stored]
        return np.array(rows, np.float32).reshape(len(rows), (spec and spec.ndim) or 0)

    def list(
        self, where: Where | None = None, *, limit: int | None = None, after: str | None = None
    ) -> builtins.list[Record]:
        """Records in order of id. For the next page, pass the last id as `after`."""
        most = 2**62 if limit is None else check_count(limit, "limit")
        start = "" if after is None else check_text(after, "after", allow_blank=True)
        if condition := _parsed(where):
            page = self._searcher.in_one_state(
                lambda replica, allow: self._records(
                    paging.page(self._tables, replica, allow, start, most)
                ),
                condition,
            )
            return page or []
        with self._db.read():
            spec = self._spec()
            rows = self._tables.page(spec, start, most, self._now()) if spec else []
            return self._records([key for _, key in rows])

    def count(self, where: Where | None = None) -> int:
        condition = _parsed(where)
        return len(self._matching(condition)) if condition else len(self)

    def search(
        self,
        query: Any,
        k: int = 10,
        where: Where | None = None,
        *,
        vector: Any = None,
        mode: Mode | None = None,
        min_score: float | None = None,
        diversity: float | None = None,
        rerank: Reranker | None = None,
        candidates: int | None = None,
        context: float | None = None,
        exact: bool = False,
        **unknown: Any,
    ) -> builtins.list[Hit]:
        """The k best records for a text or a vector, best first.

        A text is searched by meaning and by keyword together, unless `mode` picks one. Where
        the vectors are the caller's, meaning needs the text's `vector`. `diversity` (0 to 1)
        and `rerank(query, hits) -> scores` choose among the best `candidates`. `context`
        (0 to 1) is the credit that a hybrid hit lends the records written beside it.
        """
        if unknown:
            _refuse(unknown)
        if type(k) is not int or not 0 < k < 2**31:
            k = min(check_count(k, "k", 1), 2**31)
        condition = None if where is None else _parsed(where)
        exact = bool(exact)
        options = (mode, min_score, diversity, rerank, context)
        if vector is None and options == _NO_OPTIONS and not isinstance(query, str):
            return self._searcher.by_vector(query, k, condition, self._expansion, exact)
        if min_score is not None:
            min_score = check_number(min_score, "min_score")
        if diversity is not None:
            diversity = check_number(diversity, "diversity", 0, 1)
        if context is not None:
            context = check_number(context, "context", 0, 1)
        _check_function(rerank, "rerank")
        if diversity and rerank:
            raise InputError("give `diversity` or `rerank`, not both")
        pool = k
        if diversity or rerank:
            default = max(20, _CANDIDATES_PER_HIT * k)
            pool = default if candidates is None else check_count(candidates, "candidates", k)
        model, is_callers = self._embeddings.name, vector is not None
        text, vector = self._text_and_vector(query, vector, mode)
        if text is None and min_score is None and not diversity:
            hits = self._searcher.by_vector(vector, pool, condition, self._expansion, exact)
        else:
            ranked = Query(text, vector, pool, self._expansion, exact, context)
            hits = self._searcher.run(ranked, condition, Selection(k, min_score, diversity))
        if isinstance(query, str) and vector is not None and not is_callers:
            self._embeddings.check(model)  # The store may have been re-embedded meanwhile.
        return reranked(rerank, query, hits, k) if rerank else hits

    def search_many(
        self, vectors: Any, k: int = 10, where: Where | None = None, *, exact: bool = False
    ) -> builtins.list[builtins.list[Hit]]:
        """A vector search for each row, on all cores."""
        k = min(check_count(k, "k", 1), 2**31)
        condition, expansion = _parsed(where), self._expansion
        if isinstance(vectors, builtins.list | tuple) and not vectors:
            return []
        return self._searcher.by_vectors(vectors, k, condition, expansion, bool(exact))

    def optimize(self) -> None:
        """Erase expired rows, tune the index and save it. Nothing depends on calling this."""
        self._writer.sweep()
        self._searcher.in_one_state(lambda replica, _: replica.optimize(), None)
        self._keeper.save()
        self._keeper.settle()

    def _text_and_vector(self, query: Any, vector: Any, mode: Any) -> tuple[str | None, Any]:
        if mode not in (None, "hybrid", "vector", "keyword"):
            raise InputError(f"mode must be 'hybrid', 'vector' or 'keyword', not {mode!r}")
        if not isinstance(query, str):
            if vector is not None or mode not in (None, "vector"):
                raise InputTypeError("a keyword or hybrid search needs a text as its query")
            return None, check_vectors(query, None, "ip")
        text = check_text(query, "the query")
        if mode == "keyword":
            return text, None
        if vector is None and (embedded := self.embedded):
            vector = self._embeddings.query(text)
        elif vector is None and mode and embedded is not None:
            raise MismatchError(
                f"{self.name!r} holds its callers' vectors, so a {mode} search needs `vector=`"
            )
        return None if mode == "vector" and vector is not None else text, vector

    def _embed(
        self, ids: Sequence[str], texts: Sequence[str], progress: Progress | None
    ) -> builtins.list[Vectors]:
        """A text that a record already has keeps its vectors."""
        known: dict[str | None, Vectors] = {}
        with self._db.read():
            self._embeddings.check()
            if spec := self._spec():
                keys = [*self._tables.keys_of(spec, ids, self._now()).values()]
                old_texts = [row[1] for row in self._tables.records(keys)]
                known.update(zip(old_texts, self._stored_vectors(spec, keys), strict=True))
        new = [text for text in texts if text not in known]
        known.update(zip(new, self._embeddings.documents(new, progress), strict=True))
        return [known[text] for text in texts]

    def _spec(self) -> Spec | None:
        spec = self._tables.spec(self.name)
        return spec if spec and spec.ndim else None

    def _now(self) -> float:
        return self._keeper.clock()

    def _existing(self, ids: Sequence[str]) -> tuple[Spec | None, builtins.list[int]]:
        spec = self._spec()
        keys = self._tables.keys_of(spec, ids, self._now()) if spec else {}
        if absent := [one for one in ids if one not in keys]:
            raise NotFoundError(f"{self.name!r} has no record {absent[0]!r}")
        return spec, [keys[one] for one in ids]

    def _matching(self, condition: filters.Filter) -> builtins.list[int]:
        found = self._searcher.in_one_state(
            lambda replica, allow: replica.record_keys(allow).tolist(), condition
        )
        return found or []

    def _records(self, keys: Sequence[int]) -> builtins.list[Record]:
        rows = self._tables.records(keys)
        return [Record(id, text, from_json(fields), expires) for id, text, fields, expires in rows]

    def _stored_vectors(self, spec: Spec, keys: Sequence[int]) -> builtins.list[Vectors]:
        blobs = self._tables.vectors(spec, keys)
        return [np.frombuffer(blob, "<f4").reshape(-1, spec.ndim or 0) for blob in blobs]


def _parsed(where: Where | None) -> filters.Filter | None:
    """To a read, an empty filter is no filter."""
    if where is None or (isinstance(where, dict) and not where):
        return None
    return filters.parse(where)


def _check_function(given: object, what: str) -> None:
    if given is not None and not callable(given):
        raise InputTypeError(f"{what} must be a function, not {type(given).__name__}")


def _refuse(unknown: Mapping[str, Any]) -> None:
    if unknown:
        raise InputTypeError(f"unknown option {next(iter(unknown))!r}")
