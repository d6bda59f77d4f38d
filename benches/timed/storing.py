"""Operations on collections, keys and the whole store."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from benches.timed.inputs import other_embedder
from benches.timed.scene import Operation as Op
from benches.timed.scene import Operations, Scene
from hardwon import report

USER = {"user": 7}
_ROWS_PER_PUT = 50_000


def fill_collection(s: Scene) -> Operations:
    def load(texts: list[str]) -> None:
        with s.mem.collection("notes").load() as loading:
            for start in range(0, s.rows, _ROWS_PER_PUT):
                rows = range(start, min(s.rows, start + _ROWS_PER_PUT))
                metadata = [{"user": row % 50, "size": row} for row in rows]
                loading.put([f"r{row}" for row in rows], texts[start : rows.stop], None, metadata)

    yield Op("collection.load", load, prepare=lambda: s.inputs.texts(s.rows), job="once")


def searches(s: Scene) -> Operations:
    notes, where = s.mem.collection("notes"), f"--where '{json.dumps(USER)}'"

    def open_and_search(text: str) -> None:
        with s.open() as mem:
            mem.collection("notes").search(text)

    yield Op("collection.search after opening", open_and_search, job="rows")
    yield Op("collection.search hybrid", notes.search, "search notes {text}")
    for mode in ("vector", "keyword"):
        yield Op(
            f"collection.search {mode}",
            lambda x, mode=mode: notes.search(x, mode=mode),
            f"search notes {{text}} --mode {mode}",
        )
    yield Op(
        "collection.search filtered",
        lambda x: notes.search(x, where=USER),
        f"search notes {{text}} {where}",
    )
    yield Op("collection.search diverse", lambda x: notes.search(x, diversity=0.5))
    yield Op(
        "collection.search exact", lambda x: notes.search(x, mode="vector", exact=True), job="rows"
    )
    yield Op("collection.search_many 100", notes.search_many, prepare=lambda: s.inputs.vectors(100))


def collection(s: Scene) -> Operations:
    mem, notes, where = s.mem, s.mem.collection("notes"), f"--where '{json.dumps(USER)}'"

    def spare(name: str = "notes", **metadata: Any) -> str:
        id = s.fresh()
        mem.collection(name).put([id], [s.inputs.text()], metadata=[metadata])
        return id

    def spare_collection() -> str:
        spare(name := s.fresh())
        return name

    def put_and_search(text: str) -> None:
        notes.put([s.fresh()], [text])
        notes.search(text, where=USER)

    yield Op("memory.collection", lambda _: mem.collection("notes"))
    yield Op("collections.open", lambda _: mem.collections.open("notes"))
    yield Op("collections.all", lambda _: mem.collections.all(), "collection names")
    yield Op("collection.get", lambda x: notes.get([x]), "collection get notes {x}", prepare=s.id)
    yield Op("collection.vectors", lambda x: notes.vectors([x]), prepare=s.id)
    yield Op("collection.__len__", lambda _: len(notes))
    yield Op(
        "collection.count filtered",
        lambda _: notes.count(USER),
        f"collection count notes {where}",
        job="rows",
    )
    yield Op(
        "collection.list 20",
        lambda x: notes.list(limit=20, after=x),
        "collection list notes --limit 20",
        prepare=s.id,
    )
    yield Op("collection.list 20 filtered", lambda _: notes.list(USER, limit=20))
    yield Op("collection.list", lambda _: notes.list(), job="rows")
    yield Op(
        "collection.put", lambda x: notes.put([s.fresh()], [x]), "collection put notes a {text}"
    )
    yield Op("collection.put then search", put_and_search)
    yield Op(
        "collection.private",
        lambda x: setattr(mem.collection(x), "private", True),
        "collection private {x}",
        prepare=spare_collection,
    )
    yield Op("collection.prepare", lambda x: notes.prepare(["a"], [x]))
    yield Op(
        "collection.write", notes.write, prepare=lambda: notes.prepare(["a"], [s.inputs.text()])
    )
    yield Op(
        "collection.update",
        lambda x: notes.update([x], [USER]),
        f"collection update notes {{x}} --metadata '{json.dumps(USER)}'",
        prepare=s.id,
    )
    yield Op(
        "collection.delete",
        lambda x: notes.delete([x]),
        "collection delete notes {x}",
        prepare=spare,
    )
    yield Op(
        "collection.delete filtered",
        lambda _: notes.delete(where={"user": -1}),
        prepare=lambda: spare(user=-1),
        job="rows",
    )
    yield Op(
        "collection.drop a small one",
        lambda x: mem.collection(x).drop(),
        "collection drop {x} --yes",
        prepare=spare_collection,
    )


def fill_keys(s: Scene) -> Operations:
    def set_all(texts: list[str]) -> None:
        with s.mem.transaction():
            for key, text in zip(s.ids(), texts, strict=True):
                s.mem.kv.set(key, text)

    yield Op(
        "memory.transaction of all keys",
        set_all,
        prepare=lambda: s.inputs.texts(s.rows),
        job="once",
    )
    yield Op(
        "memory.query that embeds all keys", lambda x: s.mem.query(x, sources=["kv"]), job="once"
    )


def keys(s: Scene) -> Operations:
    kv = s.mem.kv

    def spare(namespace: str = "default") -> str:
        kv.set(key := s.fresh(), 1, namespace)
        return key

    yield Op("kv.get", kv.get, "kv get {x}", prepare=s.id, tool=lambda x: ("keys", {"key": x}))
    yield Op("kv.entry", kv.entry, prepare=s.id)
    yield Op(
        "kv.set",
        lambda x: kv.set(x, "changed"),
        "kv set {x} {text}",
        prepare=s.id,
        tool=lambda x: ("set_key", {"key": x, "value": "changed"}),
    )
    yield Op(
        "kv.list 20",
        lambda _: kv.list("r", limit=20),
        "kv list r --limit 20",
        tool=lambda _: ("keys", {"prefix": "r", "limit": 20}),
    )
    yield Op("kv.log", lambda _: kv.log("said"))
    yield Op("log.extend", lambda x: kv.log("said").extend([x]))
    yield Op("log.latest 20", lambda _: kv.log("said").latest(20))
    yield Op("log.pop", lambda _: kv.log("said").pop(), prepare=lambda: kv.log("said").extend([1]))
    yield Op("kv.list", lambda _: kv.list(), job="rows")
    yield Op("kv.namespaces", lambda _: kv.namespaces(), "kv namespaces")
    yield Op("kv.status", lambda _: kv.status(), job="rows")
    yield Op(
        "kv.delete",
        kv.delete,
        "kv delete {x}",
        prepare=spare,
        tool=lambda x: ("forget", {"source": "kv", "id": x, "namespace": "default"}),
    )
    yield Op(
        "kv.clear", lambda _: kv.clear("few"), "kv clear few --yes", prepare=lambda: spare("few")
    )


def across_parts(s: Scene) -> Operations:
    mem = s.mem
    page = s.folder / "report.html"
    yield Op("memory.close after opening", lambda _: s.open().close())
    yield Op("help", None, "--help")
    yield Op("report.write", lambda _: report.write(mem, page), "report", job="once")
    yield Op("memory.query", mem.query, "query {text}", tool=lambda x: ("query", {"text": x}))
    yield Op("memory.query of 2 words", mem.query, prepare=lambda: s.inputs.text()[:13])
    yield Op(
        "memory.status", lambda _: mem.status(), "status", tool=lambda _: ("status", {}), job="rows"
    )


def upkeep(s: Scene) -> Operations:
    """Those that read or write everything. Their scene has the rows spread over all parts."""
    mem, exported = s.mem, s.folder / "export.jsonl"

    def new_store() -> Path:
        return s.folder / f"{s.fresh()}.db"

    def with_export() -> Path:
        if not exported.exists():
            mem.export(exported)
        return new_store()

    def import_into(path: Path, source: Path, **options: Any) -> None:
        with s.open(path) as other:
            other.import_file(source, **options)

    def with_records() -> Path:
        lines = (f"r{row},{text},{row % 50}\n" for row, text in enumerate(s.inputs.texts(s.rows)))
        (s.folder / "notes.csv").write_text("id,text,user\n" + "".join(lines))
        np.save(s.folder / "notes.npy", s.inputs.vectors(s.rows))
        return new_store()

    def copy() -> Path:
        mem.backup(path := new_store())
        return path

    def reembed(path: Path) -> None:
        with s.open(path) as other:
            other.reembed(other_embedder())

    yield Op("memory.doctor", lambda _: mem.doctor(), "doctor", job="once")
    yield Op("memory.backup", mem.backup, "backup {x}", prepare=new_store, job="once")
    yield Op(
        "memory.export",
        lambda _: mem.export(exported, overwrite=True),
        "export export.jsonl --overwrite",
        job="once",
    )
    yield Op(
        "memory.import_file an export",
        lambda x: import_into(x, exported),
        prepare=with_export,
        job="once",
    )
    yield Op(
        "memory.import_file a CSV of one part's rows",
        lambda x: import_into(x, s.folder / "notes.csv", vectors=s.folder / "notes.npy"),
        "import notes.csv --vectors notes.npy --db {x}",
        prepare=with_records,
        job="once",
    )
    yield Op("collection.optimize", lambda _: mem.collection("notes").optimize(), job="once")
    yield Op("memory.compact", lambda _: mem.compact(), "compact", job="once")
    yield Op(
        "memory.reembed",
        reembed,
        "reembed benches.timed.inputs:other_embedder --db {x}",
        prepare=copy,
        job="once",
    )
