"""Audits a whole store: the file, each index, the loops, and whether every part is in use."""

import os
import stat
import sys
from collections.abc import Iterator, Mapping

import msgspec

from hardwon.collections import audit, reembedding
from hardwon.collections.catalog import INTERNAL_PREFIX
from hardwon.collections.tables import Tables
from hardwon.db import Database, schema, upkeep
from hardwon.db.connection import IN_MEMORY
from hardwon.errors import Error, MismatchError
from hardwon.parts import PART_OF_FOLDER, Context, Finding, Part

_OVERDUE_AFTER_SECONDS = 600


class Report(msgspec.Struct):
    ok: bool
    """False while any problem is left. Notices do not count."""
    findings: list[Finding]
    recall: dict[str, float] = {}
    """For each collection, the share of the 10 nearest records that sampled searches found."""


def doctor(context: Context, parts: Mapping[str, Part], fix: bool) -> Report:
    with context.db.twin() as reader:
        if faults := upkeep.faults(reader):
            # Nothing is mended in a damaged file: each write could make it worse.
            advice = "it was left as it is; restore a backup"
            return Report(
                False, [Finding("store", "problem", f"damaged: {one} ({advice})") for one in faults]
            )
        recall: dict[str, float] = {}
        findings = [*_store(context), *_collections(context, reader, fix, recall)]
    for name, part in parts.items():
        try:
            findings += part._audit(fix)
        except Error as error:
            findings.append(Finding(name, "problem", f"its audit failed: {error}"))
    findings += [*_loops(context), *_unused(context.db)]
    findings.sort(key=lambda finding: finding.level != "problem")
    return Report(not any(f.level == "problem" and not f.fixed for f in findings), findings, recall)


def _store(context: Context) -> Iterator[Finding]:
    db = context.db
    if target := reembedding.target(db):
        yield Finding("store", "notice", f"`hardwon reembed` to {target!r} has not finished")
    try:
        context.embeddings.check()
    except MismatchError as error:
        yield Finding("store", "notice", str(error))
    if db.read_only:
        yield Finding("store", "notice", "it is read-only, so nothing can be learned")
    has_modes = db.path != IN_MEMORY and sys.platform != "win32"
    if has_modes and os.stat(db.path).st_mode & (stat.S_IROTH | stat.S_IWOTH):
        yield Finding("store", "notice", "every user may open it; `chmod 600` makes it private")


def _collections(
    context: Context, reader: Database, fix: bool, recall: dict[str, float]
) -> Iterator[Finding]:
    if stray := audit.stray_rows(reader):
        message = f"{stray} rows belong to no collection, and may be lost records; restore a backup"
        yield Finding("collections", "problem", message)
    for collection in context.collections.all():
        with reader.read():
            spec = Tables(reader).spec(collection.name)
            if spec is None:
                continue
            examined = audit.Audit(reader, spec, context.clock)
            try:
                faults = list(examined.faults())
            except Error as error:
                faults = [audit.Fault("problem", f"it cannot be read ({error}); restore a backup")]
        if collection._keeper.last_save_failed:
            faults.append(audit.Fault("notice", "its index could not be saved", audit.tidy))
        if examined.recall is not None:
            recall[spec.name] = examined.recall
        own = spec.name.removeprefix(INTERNAL_PREFIX)
        label = f"collection {own}" if own == spec.name else own
        for level, message, mend in faults:
            # A count that is put right would hide that rows had gone missing.
            fixed = fix and not stray and mend is not None
            if mend and fixed:
                mend(collection)
            yield Finding(label, level, message, fixed)


def _loops(context: Context) -> Iterator[Finding]:
    now = context.clock()
    for job in context.jobs.all():
        running = job.holder is not None and (job.lease_until or 0) > now
        if job.failures:
            times = "once" if job.failures == 1 else f"{job.failures} times in a row"
            yield Finding(job.name, "problem", f"it has failed {times}: {job.error}")
        elif job.holder is not None and not running:
            yield Finding(job.name, "notice", "its process stopped without finishing")
        elif not running and job.due_at is not None and now - job.due_at > _OVERDUE_AFTER_SECONDS:
            hours = (now - job.due_at) / 3600
            yield Finding(job.name, "notice", f"it is {hours:.1f} hours overdue; nothing runs it")


def _unused(db: Database) -> Iterator[Finding]:
    used = {
        folder
        for table, folder in schema.declared().items()
        if db.value(f"SELECT 1 FROM {table} LIMIT 1")
    }
    if unused := [part for folder, part in PART_OF_FOLDER.items() if folder not in used]:
        yield Finding("store", "notice", f"nothing is stored yet in {', '.join(unused)}")
