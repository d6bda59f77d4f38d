"""Compaction, and the change to another model."""

from collections.abc import Mapping

import msgspec

from hardwon.collections import audit, reembedding
from hardwon.collections.tables import Tables
from hardwon.db import Database, settings, upkeep
from hardwon.embedding.embedder import Embedder, check_embedder, load_embedder
from hardwon.embedding.embeddings import Embeddings
from hardwon.engine.contract import Progress
from hardwon.errors import BusyError
from hardwon.parts import Context, Part


class Compaction(msgspec.Struct, frozen=True):
    bytes_before: int
    bytes_after: int


class Reembedding(msgspec.Struct, frozen=True):
    embedder: str
    previous: str | None
    records: int
    """How many this call embedded. An interrupted call may have done the others."""


def compact(context: Context, parts: Mapping[str, Part], progress: Progress | None) -> Compaction:
    db, tables = context.db, Tables(context.db)
    before = _bytes_on_disk(db)
    for part in parts.values():
        part._trim()
    collections = context.collections.all()
    for done, collection in enumerate(collections):
        if progress:
            progress(done, len(collections) + 1)
        collection._keeper.settle()  # Lets go of an index from before a change of model.
        collection.optimize()
        audit.tidy(collection)
        with db.write():
            if (spec := tables.spec(collection.name)) and spec.has_keywords:
                tables.fulltext(spec).merge()
    upkeep.vacuum(db)
    if not db.empty_log():
        raise BusyError(f"a long read of {db.path} keeps its log from shrinking; compact it again")
    return Compaction(before, _bytes_on_disk(db))


def reembed(
    context: Context,
    parts: Mapping[str, Part],
    embedder: Embedder | str | None,
    progress: Progress | None,
) -> Reembedding:
    db, embeddings = context.db, context.embeddings
    if embedder is None:
        embedder = embeddings.embedder
    new = load_embedder(embedder) if isinstance(embedder, str) else check_embedder(embedder)
    previous = settings.get(db, "embedder")
    run = reembedding.Reembedding(db, Embeddings(db, new), progress)
    if run.fill():
        with run.swap():
            embeddings.embedder = new
    embeddings.embedder = new
    with run.finish():
        embeddings.cache.clear()
        for collection in context.collections.all():
            audit.tidy(collection)
        for part in parts.values():
            part._reembed()
    return Reembedding(new.name, previous, run.embedded)


def _bytes_on_disk(db: Database) -> int:
    sizes = upkeep.sizes(db)
    return sizes["database"] + sizes["log"]
