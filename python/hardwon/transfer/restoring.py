"""Merges an export into a store, all or nothing. Where both have a thing, the store's is kept.

Records are staged first, unseen. One transaction then adds the parts' rows and shows the records.
"""

import base64
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from hardwon.collections import Collection, records
from hardwon.collections.catalog import INTERNAL_PREFIX
from hardwon.collections.load import Load
from hardwon.collections.records import Batch
from hardwon.collections.tables import Tables
from hardwon.db import IN_LIST, Database, sql_list
from hardwon.db.format import FORMAT
from hardwon.db.schema import Table
from hardwon.engine.checks import check_metric, check_ndim, check_vectors
from hardwon.engine.contract import Progress
from hardwon.errors import FormatError, InputError
from hardwon.parts import Context, Part
from hardwon.transfer import layout
from hardwon.transfer.layout import CollectionLine, End, Header, Line, RecordLine, RowLine
from hardwon.transfer.source import Source
from hardwon.transfer.tally import ALREADY_THERE, Tally, collection_label

_RECORDS_PER_BATCH = 5000
_CHARS_PER_BATCH = 32 * 2**20
_PYTHON_TYPES: dict[str, Any] = {"TEXT": str, "INTEGER": int, "REAL": int | float, "BLOB": bytes}
_decode = msgspec.json.Decoder(Line).decode


@dataclass
class _Arriving:
    described: CollectionLine
    collection: Collection
    load: Load
    waiting: list[RecordLine] = field(default_factory=list)
    waiting_chars: int = 0


class Restore:
    def __init__(self, context: Context, source: Source, tally: Tally) -> None:
        self._context = context
        self._db = context.db
        self._source = source
        self._tally = tally
        self._tables = layout.copied_tables(context.db)
        self._embedder: str | None = None
        self._arriving: list[_Arriving] = []
        self._first_in_order: dict[str, int] = {}
        self._last_row_line = 0

    def run(self, parts: Mapping[str, Part], progress: Progress | None) -> None:
        with ExitStack() as loads:
            self._check_and_stage(loads, progress)
            with self._db.write():
                parts["kv"]._trim()  # A key that has expired here must not keep a live one out.
                self._merge_rows()
                for arriving in self._arriving:
                    arriving.load.publish()
                    self._create_if_empty(arriving)
                if self._embedder:
                    self._context.embeddings.record()
        if self._has_another_embedder:
            name = self._context.embeddings.name
            self._tally.notes.append(f"Its texts were embedded again: {self._embedder} to {name}.")
            for part in parts.values():
                part._reembed()

    @property
    def _has_another_embedder(self) -> bool:
        return self._embedder is not None and self._embedder != self._context.embeddings.name

    def _lines(self, progress: Progress | None = None) -> Iterator[tuple[int, int, Line]]:
        for number, text in self._source.filled_lines(progress):
            try:
                line = _decode(text)
            except (ValueError, RecursionError) as error:
                raise self._source.fault(f"line {number}", error) from None
            yield number, len(text), line

    def _check_and_stage(self, loads: ExitStack, progress: Progress | None) -> None:
        ended = False
        for earlier, (number, size, line) in enumerate(self._lines(progress)):
            try:
                if ended or isinstance(line, Header) != (earlier == 0):
                    raise InputError("a file holds one export, from its header to its end line")
                ended = isinstance(line, End)
                self._take(line, number, size, earlier, loads)
            except InputError as error:
                raise self._source.fault(f"line {number}", error) from None
        if not ended:
            raise InputError(f"{self._source.path} was cut short: its end line is missing")

    def _take(self, line: Line, number: int, size: int, earlier: int, loads: ExitStack) -> None:
        match line:
            case Header(format=format) if format > FORMAT:
                raise FormatError(f"{self._source.path} comes from a newer Hardwon: upgrade")
            case Header():
                self._embedder = line.embedder
            case RowLine():
                self._last_row_line = number
                table, row = self._row(line)
                if order := _order_column(table):
                    first = self._first_in_order.get(table.name, row[order])
                    self._first_in_order[table.name] = min(first, row[order])
            case CollectionLine(name=name):
                self._stage()
                check_metric(line.metric), check_ndim(line.ndim)
                own, collections = name.removeprefix(INTERNAL_PREFIX), self._context.collections
                found = (
                    collections.open(name, line.metric)
                    if own == name
                    else collections.internal(own, keywords=name not in layout.INDEXED_TABLES)
                )
                self._arriving.append(_Arriving(line, found, loads.enter_context(found.load())))
            case RecordLine() if self._arriving:
                last = self._arriving[-1]
                if not line.vectors or len(line.vectors) % (4 * last.described.ndim):
                    raise InputError(f"the vector of {line.id!r} has the wrong size")
                last.waiting.append(line)
                last.waiting_chars += size
                if len(last.waiting) >= _RECORDS_PER_BATCH or last.waiting_chars > _CHARS_PER_BATCH:
                    self._stage()
            case RecordLine():
                raise InputError("this record has no collection line above it")
            case End(lines=lines):
                if lines != earlier:
                    raise InputError(f"the export had {lines} lines before this, not {earlier}")
                self._stage()

    def _stage(self) -> None:
        if not (self._arriving and self._arriving[-1].waiting):
            return
        last = self._arriving[-1]
        lines, last.waiting, last.waiting_chars = last.waiting, [], 0
        name, ids = (
            last.described.name,
            records.check_ids([line.id for line in lines], distinct=True),
        )
        if table := layout.INDEXED_TABLES.get(name):
            known = set(
                self._db.column(f"SELECT id FROM {table} WHERE id {IN_LIST}", (sql_list(ids),))
            )
        else:
            known = {record.id for record in last.collection.get(ids) if record}
            self._tally.offered(collection_label(name), len(ids), len(ids) - len(known))
        if new := [line for line in lines if line.id not in known]:
            last.load.write(self._batch(last, new))

    def _batch(self, arriving: _Arriving, lines: list[RecordLine]) -> Batch:
        described, metric = arriving.described, check_metric(arriving.described.metric)
        ids, texts = [line.id for line in lines], [line.text for line in lines]
        metadata, expiry = [line.metadata for line in lines], [line.expires_at for line in lines]
        if described.embedded and self._has_another_embedder:
            return arriving.collection.prepare(ids, texts, None, metadata).expiring(expiry)
        joined = np.frombuffer(b"".join(line.vectors for line in lines), "<f4")
        check_vectors(joined.reshape(-1, described.ndim), described.ndim, metric)
        return Batch(
            ids,
            records.check_texts(texts, ids, required=described.embedded),
            records.check_metadata(metadata, ids),
            [np.frombuffer(line.vectors, "<f4").reshape(-1, described.ndim) for line in lines],
            *(expiry, metric, described.embedded, self._embedder if described.embedded else None),
        )

    def _create_if_empty(self, arriving: _Arriving) -> None:
        described = arriving.described
        tables, metric = Tables(self._db), check_metric(described.metric)
        spec = tables.spec(described.name)
        if not (spec and spec.ndim) and not (described.embedded and self._has_another_embedder):
            spec = arriving.collection._writer.ensure(metric)
            tables.describe(spec, metric, described.ndim, described.embedded)

    def _row(self, line: RowLine) -> tuple[Table, dict[str, Any]]:
        table = self._tables.get(line.table)
        if table is None:
            raise InputError(f"this Hardwon imports no table named {line.table!r}")
        if odd := line.row.keys() ^ table.types.keys():
            raise InputError(f"the column {min(odd)!r} of {table.name} is unknown or missing")
        row = {
            column: _read(line.row[column], kind, column) for column, kind in table.types.items()
        }
        if table.name == "settings" and row["name"] in layout.LOCAL_SETTINGS:
            raise InputError(f"the setting {row['name']!r} belongs to one store alone")
        if (order := _order_column(table)) and row[order] is None:
            raise InputError(f"the column {order!r} must not be null")
        return table, row

    def _merge_rows(self) -> None:
        shifts = _shifts(self._db, self._tables, self._first_in_order)
        inserts = {name: _insert(table) for name, table in self._tables.items()}
        owners = {name: layout.owners(table) for name, table in self._tables.items()}
        parents = {link.parent for links in owners.values() for link in links}
        kept: defaultdict[str, set[tuple[Any, ...]]] = defaultdict(set)
        for number, _, line in self._lines() if self._last_row_line else ():
            if isinstance(line, RowLine):
                table, row = self._row(line)
                if order := _order_column(table):
                    row[order] += shifts[table.name]
                stays_out = any(
                    tuple(row[column] for column in link.columns) in kept[link.parent]
                    for link in owners[table.name]
                )
                try:
                    added = not stays_out and self._db.execute(inserts[table.name], [*row.values()])
                except InputError as error:
                    raise self._source.fault(f"line {number}", error) from None
                if added:
                    self._tally.added[table.name] += 1
                else:
                    self._tally.pass_over(table.name, ALREADY_THERE)
                    if table.name in parents:
                        kept[table.name].add(tuple(row[column] for column in table.key))
            if number >= self._last_row_line:
                break


def _read(value: Any, declared: str, column: str) -> Any:
    try:
        if isinstance(value, str) and declared == "BLOB":
            value = base64.b64decode(value, validate=True)
    except ValueError:
        raise InputError(f"the column {column!r} must hold base64") from None
    if declared == "REAL" and value in ("inf", "-inf"):
        value = float(value)
    too_big = isinstance(value, int) and not -(2**63) <= value < 2**63
    if too_big or not isinstance(value, _PYTHON_TYPES.get(declared, object) | None):
        raise InputError(f"the column {column!r} must hold {declared}, not {value!r:.80}")
    return value


def _order_column(table: Table) -> str | None:
    return next((column for column in layout.ORDER_COLUMNS if column in table.types), None)


def _shifts(db: Database, tables: dict[str, Table], firsts: dict[str, int]) -> dict[str, int]:
    shifts: dict[str, int] = {}
    for name, table in tables.items():
        if name in firsts:
            # A detail repeats the number of the row that it belongs to.
            inherited = [
                shifts[link.parent] for link in layout.owners(table) if link.parent in shifts
            ]
            last = db.value(f"SELECT max({_order_column(table)}) FROM {name}")
            shifts[name] = (
                inherited[0] if inherited else 0 if last is None else last + 1 - firsts[name]
            )
    return shifts


def _insert(table: Table) -> str:
    columns = ", ".join(f'"{column}"' for column in table.types)
    values = ", ".join("?" * len(table.types))
    return f"INSERT INTO {table.name} ({columns}) VALUES ({values}) ON CONFLICT DO NOTHING"
