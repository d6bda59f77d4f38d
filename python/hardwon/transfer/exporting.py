"""Writes one state of a store as JSON Lines."""

import base64
import math
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import IO, Any

import msgspec

from hardwon.collections.tables import Spec, Tables
from hardwon.db import Database, files, settings
from hardwon.db.format import FORMAT
from hardwon.db.schema import Table
from hardwon.engine.contract import Progress
from hardwon.errors import DamagedError
from hardwon.parts import Context
from hardwon.transfer import compression, layout
from hardwon.transfer.layout import CollectionLine, End, Header, Line, RecordLine, RowLine
from hardwon.transfer.tally import Exported, collection_label
from hardwon.values import from_json

_LINES_PER_REPORT = 1000


def export(context: Context, path: object, overwrite: bool, progress: Progress | None) -> Exported:
    target = compression.check_target(path, "the export's path")
    with (
        context.db.twin() as db,
        files.replacing(target, db.path, overwrite) as temporary,
        open(temporary, "wb") as raw,
        compression.through(raw, target, "wb") as file,
    ):
        return write(db, context.clock(), file, progress)


def write(db: Database, now: float, file: IO[bytes], progress: Progress | None) -> Exported:
    encode, counts, written = msgspec.json.Encoder().encode, Counter[str](), 0
    with db.read():
        tables = layout.copied_tables(db).values()
        specs = [
            spec
            for spec in Tables(db).specs()
            if spec.ndim and spec.name not in layout.REBUILT_COLLECTIONS
        ]
        total = sum(spec.size for spec in specs)
        total += sum(db.value(f"SELECT count(*) FROM {table.name}") for table in tables)

        def lines() -> Generator[tuple[str | None, Line], None, None]:
            yield None, Header(FORMAT, settings.get(db, "embedder"), now)
            for table in tables:
                yield from ((table.name, line) for line in _rows(db, table, now))
            for spec in specs:
                yield (
                    None,
                    CollectionLine(spec.name, spec.metric, spec.ndim or 0, bool(spec.embedded)),
                )
                label = None if spec.name in layout.INDEXED_TABLES else collection_label(spec.name)
                yield from ((label, line) for line in _records(db, spec, now))

        with closing(lines()) as labelled:
            for label, line in labelled:
                file.write(encode(line) + b"\n")
                written += 1
                if label:
                    counts[label] += 1
                if progress and written % _LINES_PER_REPORT == 0:
                    progress(min(written, total), total)
    file.write(encode(End(written)) + b"\n")
    return Exported(dict(counts))


def _rows(db: Database, table: Table, now: float) -> Iterator[RowLine]:
    selected = ", ".join(f'"{column}"' for column in table.types)
    for values in db.each(f"SELECT {selected} FROM {table.name}"):
        row = dict(zip(table.types, values, strict=True))
        expired = row.get("expires_at") is not None and row["expires_at"] <= now
        if not (expired or (table.name == "settings" and row["name"] in layout.LOCAL_SETTINGS)):
            row |= layout.RESET_COLUMNS.get(table.name, {})
            yield RowLine(table.name, {column: _written(value) for column, value in row.items()})


def _written(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _records(db: Database, spec: Spec, now: float) -> Iterator[RecordLine]:
    """In the order of writing, which breaks ties in a search."""
    for id, text, metadata, expires_at, vectors in db.each(
        "SELECT id, text, metadata, expires_at, vectors FROM "
        "(SELECT key FROM live_records WHERE collection = ? ORDER BY key LIMIT -1) "
        "LEFT JOIN records USING (key) LEFT JOIN record_vectors ON position = 2 * key + ?",
        (spec.number, spec.generation % 2),
    ):
        if id is None or vectors is None:
            raise DamagedError(f"a record of {spec.name!r} is missing; run `hardwon doctor`")
        if expires_at is None or expires_at > now:
            yield RecordLine(id, text, from_json(metadata), expires_at, vectors)
