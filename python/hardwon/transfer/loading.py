"""Streams users' rows into a collection, all or none."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_128

from hardwon.collections import Collection, records
from hardwon.engine.checks import check_vectors
from hardwon.engine.contract import Progress
from hardwon.errors import InputError, MismatchError
from hardwon.parts import Context
from hardwon.transfer.readers import Reader
from hardwon.transfer.source import Source
from hardwon.transfer.tally import Tally, collection_label
from hardwon.values import from_json

_TEXTS_PER_BATCH = 256
_VECTORS_PER_BATCH = 4096
_encode = msgspec.json.Encoder(order="sorted").encode


def folded(name: str) -> str:
    return name.strip().casefold()


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    collection: str | None = None
    id_field: str | None = None
    text_field: str | None = None
    vector_field: str | None = None
    vectors: str | None = None
    metric: str | None = None
    encoding: str = "utf-8"
    overwrite: bool = False
    as_number: tuple[str, ...] = ()
    as_text: tuple[str, ...] = ()

    @property
    def id_names(self) -> tuple[str, ...]:
        return (folded(self.id_field),) if self.id_field else ("id", "_id")

    @property
    def text_names(self) -> tuple[str, ...]:
        usual = ("text", "content", "document", "page_content")
        return (folded(self.text_field),) if self.text_field else usual

    @property
    def vector_names(self) -> tuple[str, ...]:
        return (folded(self.vector_field),) if self.vector_field else ("vector", "embedding")


class Roles(NamedTuple):
    """Which fields hold the id, the text and the vector. The others are metadata."""

    id: str | None
    text: str | None
    vector: str | None

    @classmethod
    def among(cls, fields: Iterable[str], options: Options) -> "Roles":
        spelled = {folded(field): field for field in sorted(fields)}
        return cls(
            *(
                next((spelled[name] for name in names if name in spelled), None)
                for names in (options.id_names, options.text_names, options.vector_names)
            )
        )


class _Record(NamedTuple):
    place: str
    id: str
    text: Any
    vector: Any
    metadata: dict[str, Any]


def load_records(
    context: Context,
    source: Source,
    rows: Reader | None,
    options: Options,
    tally: Tally,
    progress: Progress | None,
) -> None:
    """Without `rows`, the records are those of `options.vectors` alone, named by row number."""
    name = source.plain_name.stem if options.collection is None else options.collection
    collection = context.collections.open(name, options.metric)
    file = _File(source, rows, options, collection)
    first = next(file.records(None, Tally()), None)
    if first is None:
        raise InputError(f"{source.path} holds no records")
    embedded = first.vector is None
    if embedded:
        # Embedding is slow: a bad row near the end should not be found an hour from now.
        file.check(file.records(None, Tally()), first)
    before, count, stream = len(collection), 0, file.records(progress, tally)
    with collection.load(progress) as load:
        size = _TEXTS_PER_BATCH if embedded else _VECTORS_PER_BATCH
        while batch := list(itertools.islice(stream, size)):
            _, ids, texts, vectors, metadata = zip(*batch, strict=True)
            try:
                prepared = collection.prepare(ids, texts, None if embedded else vectors, metadata)
                if not embedded and prepared.ndim != len(first.vector):
                    raise InputError("the vectors differ in size")
            except InputError:
                file.check(batch, first)
                raise
            # Unrelated files share names and ids, such as data.csv and 1, 2, 3.
            row = _first_clash(collection, prepared) if before and not options.overwrite else None
            if row is not None:
                raise MismatchError(
                    f"{source.path}, {batch[row].place}: {name!r} has another record with the id "
                    f"{ids[row]!r}; name a new `collection` (--collection), or replace such "
                    "records with `overwrite` (--overwrite)"
                )
            load.write(prepared)
            count += len(batch)
        if options.text_field and not file.has_texts:
            raise InputError(f"no record of {source.path} has a field {options.text_field!r}")
    tally.added[collection_label(name)] = count
    if (replaced := count - (len(collection) - before)) > 0:
        tally.notes.append(f"{replaced:,} of them replaced records that had the same ids.")


class _File:
    def __init__(
        self, source: Source, rows: Reader | None, options: Options, collection: Collection
    ) -> None:
        self.has_texts = False
        self._source = source
        self._rows = rows or self._numbered_rows
        self._options = options
        self._collection = collection
        self._matrix = None if options.vectors is None else _matrix(options.vectors)
        self._fields: Any = None
        self._roles = Roles(None, None, None)

    def records(self, progress: Progress | None, tally: Tally) -> Iterator[_Record]:
        seen: dict[str, tuple[str, bytes]] = {}
        matrix, count = self._matrix, 0
        for place, row in self._rows(progress):
            count += 1
            if matrix is not None and count > len(matrix):
                continue
            try:
                record, digest = self._record(
                    place, row, None if matrix is None else matrix[count - 1]
                )
                first_place, first_digest = seen.setdefault(record.id, (place, digest))
                if first_digest != digest:
                    raise InputError(f"the id {record.id!r} is also that of {first_place}")
            except (InputError, UnicodeError, RecursionError) as error:
                raise self._source.fault(place, error) from None
            if first_place == place:
                yield record
            else:
                tally.pass_over("rows", "the same as an earlier row")
        if matrix is not None and count != len(matrix):
            raise InputError(
                f"{self._source.path} has {count:,} records, "
                f"but {self._options.vectors} has {len(matrix):,} vectors"
            )

    def check(self, some: Iterable[_Record], first: _Record) -> None:
        """What `prepare` checks for a whole batch, one record at a time to name the bad one."""
        ndim, metric = self._collection.ndim, self._collection.metric
        for record in itertools.chain([first], some):
            with self._source.blaming(record.place):
                ids = records.check_ids([record.id])
                if (record.vector is None) != (first.vector is None):
                    raise InputError(f"it or {first.place} has no vector; give all one, or none")
                records.check_texts([record.text], ids, required=record.vector is None)
                records.check_metadata([record.metadata], ids)
                if record.vector is not None:
                    ndim = check_vectors([record.vector], ndim, metric).shape[1]

    def _numbered_rows(self, progress: Progress | None) -> Iterator[tuple[str, Any]]:
        assert self._matrix is not None
        for row in range(len(self._matrix)):
            if progress and row % _VECTORS_PER_BATCH == 0:
                progress(row, len(self._matrix))
            yield f"row {row}", {"id": row}

    def _record(self, place: str, row: Any, vector: Any) -> tuple[_Record, bytes]:
        if not isinstance(row, dict):
            raise InputError(f"a record must be a JSON object, not {row!r:.40}")
        if row.keys() != self._fields:
            self._fields, self._roles = set(row), Roles.among(row, self._options)
        roles, options = self._roles, self._options
        if vector is not None and roles.vector:
            raise InputError(f"it has a vector of its own, besides that in {options.vectors}")
        if vector is None:
            vector = _array(row.get(roles.vector))
        text, id = row.get(roles.text), row.get(roles.id)
        self.has_texts |= text is not None
        for given, found in ((options.id_field, roles.id), (options.vector_field, roles.vector)):
            if given and not found:
                raise InputError(f"it has no field {given!r}, only {_listed(row)}")
        if vector is None and text is None:
            raise InputError(
                f"it has no {roles.text or options.text_names[0]!r}, only {_listed(row)}; "
                "fill it in, or name the field of texts with `text_field` (--text-field)"
            )
        if roles.id and type(id) not in (str, int):
            raise InputError(f"its {roles.id!r} must be a text or a whole number, not {id!r:.40}")
        metadata = _flattened({name: value for name, value in row.items() if name not in roles})
        digest = xxh3_128(_encode([text, metadata]))
        digest.update(b"" if vector is None else vector.tobytes())
        # An id that comes from the contents makes it safe to import the file again.
        id = digest.hexdigest() if id is None else str(id)
        return _Record(place, id, text, vector, metadata), digest.digest()


def _listed(row: dict[str, Any]) -> str:
    return ", ".join(repr(name) for name in row if row[name] is not None)[:200] or "nothing"


def _array(vector: Any) -> Any:
    if vector is None:
        return None
    try:
        return np.array(msgspec.convert(vector, list[float]))
    except msgspec.ValidationError as error:
        raise InputError(f"the vector is not a list of numbers: {error}") from None


def _flattened(fields: dict[str, Any]) -> dict[str, Any]:
    """Other stores keep metadata under that name. It stays there if its names would clash."""
    inner = fields.get("metadata")
    others = {name: value for name, value in fields.items() if name != "metadata"}
    return others | inner if isinstance(inner, dict) and not inner.keys() & others else fields


def _matrix(path: str) -> Any:
    try:
        matrix = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers: {error}") from None
    if matrix.ndim not in (1, 2):
        raise InputError(f"{path} must hold one vector a row, not an array of shape {matrix.shape}")
    return np.atleast_2d(np.asarray(matrix))


def _first_clash(collection: Collection, batch: records.Batch) -> int | None:
    """The row of a record whose id the collection has for something else."""
    stored = {row: record for row, record in enumerate(collection.get(batch.ids)) if record}
    vectors = collection.vectors([record.id for record in stored.values()])
    for (row, record), vector in zip(stored.items(), vectors, strict=True):
        if (record.text, record.metadata) != (batch.texts[row], from_json(batch.metadata[row])):
            return row
        if not (batch.embedded or np.array_equal(vector, batch.vectors[row])):
            return row
    return None
