"""Tells the formats apart by what a file holds, and hands it to their reader."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from hardwon.db import Database, files, foreign
from hardwon.engine.contract import Progress
from hardwon.errors import FormatError, InputError, InputTypeError
from hardwon.files import check_path, explained
from hardwon.parts import Context, Part
from hardwon.transfer import compression, exporting, readers
from hardwon.transfer.earlier import agentic_qe, claude_flow
from hardwon.transfer.earlier.intake import Intake
from hardwon.transfer.earlier.rehearsal import rehearsed
from hardwon.transfer.loading import Options, load_records
from hardwon.transfer.restoring import Restore
from hardwon.transfer.sheets import Sheet
from hardwon.transfer.source import Source
from hardwon.transfer.tally import Imported, Tally
from hardwon.values import from_json

PartsOf: TypeAlias = Callable[[Context], Mapping[str, Part]]

_NPY_MAGIC = b"\x93NUMPY"
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"


def import_file(
    context: Context,
    parts_of: PartsOf,
    path: object,
    collection: str | None,
    given: dict[str, Any],
    progress: Progress | None,
) -> Imported:
    file = check_path(path, "the path to import")
    if given.get("vectors") is not None:
        given["vectors"] = str(check_path(given["vectors"], "vectors"))
    try:
        options = msgspec.convert(given | {"collection": collection}, Options)
    except msgspec.ValidationError as error:
        raise InputTypeError(f"cannot import with these options: {error}") from None
    with explained(f"import {file}"):
        if files.belongs_to(context.db.path, file):
            raise InputError(f"{file} is the store itself")
        if file.exists() and not file.is_file():
            raise InputError(f"{file} is not a regular file, which an import reads more than once")
        run = _Import(context, parts_of, Source(file, options.encoding), options, progress)
        format = run.read()
    return run.tally.result(format)


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """For the formats that cannot be read from a stream."""
    if not compression.is_gzipped(path):
        yield path
        return
    # Windows will not delete a file that is still mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with (
            path.open("rb") as raw,
            compression.through(raw, path, "rb") as packed,
            (plain := Path(folder, path.stem)).open("wb") as file,
        ):
            shutil.copyfileobj(packed, file)
        yield plain


class _Import:
    """Each method gives the name of the format that it read."""

    def __init__(
        self,
        context: Context,
        parts_of: PartsOf,
        source: Source,
        options: Options,
        progress: Progress | None,
    ) -> None:
        self.tally = Tally()
        self._context = context
        self._parts_of = parts_of
        self._source = source
        self._options = options
        self._progress = progress

    def read(self) -> str:
        source = self._source
        with source.path.open("rb") as raw, compression.through(raw, source.path, "rb") as file:
            head = file.read(len(foreign.MAGIC))
        if head == foreign.MAGIC:
            return self._database()
        if head.startswith(_NPY_MAGIC):
            if self._options.vectors is not None:
                raise InputError(f"{source.path} holds vectors itself, so it takes no `vectors`")
            with _unpacked(source.path) as plain:
                self._options = msgspec.structs.replace(self._options, vectors=str(plain))
                return self._records(".npy", None)
        if head.startswith(_GZIP_MAGIC):
            raise FormatError(f"{source.path} is compressed with gzip; add .gz to its name")
        if head.startswith(_ZIP_MAGIC):
            raise FormatError(f"{source.path} is a workbook or an archive; save it as CSV or .npy")
        first = next((line.strip() for _, line in source.filled_lines()), "")
        if not first:
            raise InputError(f"{source.path} is empty")
        suffix = source.plain_name.suffix.lower()
        if suffix not in (".jsonl", ".ndjson", ".json") and (
            suffix in (".csv", ".tsv") or first[0] not in "{["
        ):
            return self._records("CSV", Sheet(source, self._options, self.tally).rows)
        return self._json(first, suffix in (".jsonl", ".ndjson"))

    def _json(self, first_line: str, named_as_lines: bool) -> str:
        first = None
        with suppress(ValueError, RecursionError):
            first = from_json(first_line)
        if isinstance(first, dict) and first.get("type") == "hardwon-export":
            return self._export(self._source)
        is_record = isinstance(first, dict) and not claude_flow.is_memory_store(first)
        if is_record or (named_as_lines and first_line[0] != "["):
            return self._records("JSON Lines", readers.json_lines(self._source))
        document = self._source.document()
        if claude_flow.is_memory_store(document):
            self._refuse_options()
            with self._context.db.write():
                intake = self._intake(self._context, self.tally, self._progress)
                claude_flow.read_memory_store(document, intake)
            return "claude-flow's memory-store.json"
        return self._records("JSON", readers.json_items(document))

    def _database(self) -> str:
        with _unpacked(self._source.path) as plain, foreign.opened(plain) as db:
            if db.is_store:
                return self._store(db.copy)
            if agentic_qe.recognises(db):
                self._earlier_store(db, agentic_qe.read)
                return "agentic-qe's memory.db"
            if claude_flow.recognises(db):
                self._earlier_store(db, claude_flow.read)
                return "claude-flow's memory.db"
        raise FormatError(
            f"{self._source.path} is a database of a program that Hardwon cannot read"
        )

    def _store(self, copy: str) -> str:
        with tempfile.TemporaryDirectory() as folder, closing(Database(copy)) as db:
            exported = Path(folder, "export.jsonl")
            with exported.open("wb") as file:
                exporting.write(db, self._context.clock(), file, None)
            self._export(Source(exported))
        return "a Hardwon store"

    def _export(self, source: Source) -> str:
        self._refuse_options()
        Restore(self._context, source, self.tally).run(
            self._parts_of(self._context), self._progress
        )
        return "a Hardwon export"

    def _records(self, format: str, rows: readers.Reader | None) -> str:
        if format != "CSV" and (self._options.as_number or self._options.as_text):
            raise InputError(f"`as_number` and `as_text` are for CSV, and this is {format}")
        load_records(self._context, self._source, rows, self._options, self.tally, self._progress)
        return format

    def _earlier_store(
        self, db: foreign.Foreign, read: Callable[[foreign.Foreign, Intake], None]
    ) -> None:
        def rehearse(scratch: Context) -> None:
            read(db, self._intake(scratch, Tally(), self._progress))

        self._refuse_options()
        with rehearsed(self._context, rehearse):
            read(db, self._intake(self._context, self.tally, None))

    def _intake(self, context: Context, tally: Tally, progress: Progress | None) -> Intake:
        return Intake(context, self._parts_of(context), tally, progress)

    def _refuse_options(self) -> None:
        if self._options != Options(encoding=self._options.encoding):
            raise InputError(
                f"{self._source.path} holds a whole store; these options are for records"
            )
