"""What a store holds, and how its background work is going. Loads no model and no index."""

from collections.abc import Mapping
from typing import Any

import msgspec

import hardwon
from hardwon.collections import reembedding
from hardwon.collections.catalog import INTERNAL_PREFIX
from hardwon.collections.snapshots import Snapshots
from hardwon.collections.tables import Tables
from hardwon.db import Database, settings, upkeep
from hardwon.db.format import FORMAT
from hardwon.engine import backend, engine
from hardwon.parts import Context, Part


def installation() -> dict[str, Any]:
    """The part of the status that needs no store."""
    running = engine()
    return {
        "version": hardwon.__version__,
        "engine": str(running),
        "engine_reason": running.reason,
        "kernel": backend().kernel(),
    }


def status(context: Context, parts: Mapping[str, Part]) -> dict[str, Any]:
    db, jobs = context.db, context.jobs.all()
    return installation() | {
        "path": db.path,
        "format": FORMAT,
        "read_only": db.read_only,
        "embedder": settings.get(db, "embedder"),
        "reembedding_to": reembedding.target(db),
        "bytes": upkeep.sizes(db),
        "collections": _collections(context),
        "indexes": _indexes(db),
        "parts": {name: part.status() for name, part in parts.items()},
        "jobs": msgspec.to_builtins(jobs),
        "failures": {job.name: job.error for job in jobs if job.failures},
    }


def _indexes(db: Database) -> dict[str, Any]:
    """What the running engine has saved of each collection's index, the parts' own included."""
    snapshots, indexes = Snapshots(db, str(engine())), {}
    with db.read():
        for spec in Tables(db).specs():
            if spec.ndim:
                saved = snapshots.change(spec)
                indexes[spec.name] = {
                    "records": spec.size,
                    "ndim": spec.ndim,
                    "saved_bytes": snapshots.size(spec),
                    "unsaved_changes": None if saved is None else spec.change - saved,
                }
    return indexes


def _collections(context: Context) -> dict[str, Any]:
    """Goes to the tables, since building a collection would import a custom embedder."""
    tables = Tables(context.db)
    with context.db.read():
        return {
            spec.name: {
                "records": spec.size - len(tables.expired_keys(spec, context.clock())),
                "ndim": spec.ndim,
                "metric": spec.metric,
                "embedded": bool(spec.embedded),
            }
            for spec in tables.specs()
            if spec.ndim and not spec.name.startswith(INTERNAL_PREFIX)
        }
