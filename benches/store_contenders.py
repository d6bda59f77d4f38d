"""Embedded stores behind one interface. Run as a module, it opens one and searches once."""

import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Tag: TypeAlias = tuple[str, int] | None
Found: TypeAlias = list[tuple[str, str, int]]
"""The id, the text and one metadata field of each hit."""

FIELDS = {"of1000": 1000, "of100": 100, "of10": 10, "of2": 2}
"""Integer metadata fields, and how many values each takes."""
K = 10


def tags(row: int) -> dict[str, int]:
    return {field: row % values for field, values in FIELDS.items()}


class Store(ABC):
    """Every store gets an index on each filtered field, if it has such a thing."""

    efforts: tuple[int, ...] = (10, 14, 20, 28, 40, 56, 80, 112, 160, 240, 400, 800)
    effort = 64

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def load(self, texts: list[str], vectors: Any) -> None:
        """Return once the rows are on disk and indexed."""

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def add(self, row: int, text: str, vector: Any) -> None: ...

    @abstractmethod
    def search(self, vector: Any, tag: Tag) -> Found: ...

    def close(self) -> None:
        vars(self).clear()


class Hardwon(Store):
    def open(self) -> None:
        import hardwon

        self.memory = hardwon.open(self.folder / "memory.db")
        self.rows = self.memory.collection("rows")

    def load(self, texts: list[str], vectors: Any) -> None:
        self.open()
        rows = range(len(texts))
        self.rows.put(map(str, rows), texts, vectors, map(tags, rows))

    def add(self, row: int, text: str, vector: Any) -> None:
        self.rows.put(str(row), text, vector, tags(row))

    def search(self, vector: Any, tag: Tag) -> Found:
        if self.rows.expansion_search != self.effort:
            self.rows.expansion_search = self.effort
        hits = self.rows.search(vector, K, {tag[0]: tag[1]} if tag else None)
        return [(hit.id, hit.text or "", hit.metadata["of2"]) for hit in hits]

    def hybrid(self, text: str, vector: Any) -> Found:
        hits = self.rows.search(text, K, vector=vector)
        return [(hit.id, hit.text or "", hit.metadata["of2"]) for hit in hits]

    def close(self) -> None:
        self.memory.close()


class Zvec(Store):
    """HNSW on 8-bit codes. The vectors have length 1, so inner product is cosine."""

    def open(self) -> None:
        import zvec

        self.zvec, self.rows = zvec, zvec.open(str(self.folder / "rows"))

    def load(self, texts: list[str], vectors: Any) -> None:
        import zvec

        kinds, self.zvec = zvec.DataType, zvec
        indexed = zvec.InvertIndexParam()
        fields = [zvec.FieldSchema(name, kinds.INT32, index_param=indexed) for name in FIELDS]
        graph = zvec.HnswIndexParam(zvec.MetricType.IP, 16, 128, zvec.QuantizeType.INT8)
        schema = zvec.CollectionSchema(
            name="rows",
            fields=[zvec.FieldSchema("text", kinds.STRING), *fields],
            vectors=zvec.VectorSchema("vector", kinds.VECTOR_FP32, vectors.shape[1], graph),
        )
        self.rows = zvec.create_and_open(str(self.folder / "rows"), schema)
        for start in range(0, len(texts), 1000):
            rows = range(start, min(start + 1000, len(texts)))
            self.rows.insert([self._document(row, texts[row], vectors[row]) for row in rows])
        self.rows.optimize()
        self.rows.flush()

    def add(self, row: int, text: str, vector: Any) -> None:
        self.rows.insert(self._document(row, text, vector))

    def search(self, vector: Any, tag: Tag) -> Found:
        effort = self.zvec.HnswQueryParam(ef=self.effort, is_using_refiner=self.effort > 160)
        query = self.zvec.Query(field_name="vector", vector=vector, param=effort)
        hits = self.rows.query(query, topk=K, filter=f"{tag[0]} = {tag[1]}" if tag else None)
        return [(hit.id, hit.fields["text"], hit.fields["of2"]) for hit in hits]

    def _document(self, row: int, text: str, vector: Any) -> Any:
        fields = {"text": text, **tags(row)}
        return self.zvec.Doc(str(row), vectors={"vector": vector}, fields=fields)


class LanceDB(Store):
    """HNSW on 8-bit codes, with a keyword index."""

    def open(self) -> None:
        import lancedb

        self.rows = lancedb.connect(self.folder).open_table("rows")

    def load(self, texts: list[str], vectors: Any) -> None:
        import lancedb
        from lancedb.index import FTS, Bitmap, HnswSq

        table = self._table(range(len(texts)), texts, vectors)
        self.rows = lancedb.connect(self.folder).create_table("rows", table)
        graph = HnswSq(distance_type="dot", num_partitions=1, m=16, ef_construction=128)
        self.rows.create_index("vector", config=graph)
        self.rows.create_index("text", config=FTS())
        for field in FIELDS:
            self.rows.create_index(field, config=Bitmap())

    def add(self, row: int, text: str, vector: Any) -> None:
        self.rows.add(self._table(range(row, row + 1), [text], vector[None]))

    def search(self, vector: Any, tag: Tag) -> Found:
        query = self.rows.search(vector).distance_type("dot").ef(max(self.effort, 2 * K))
        if self.effort > 112:
            query = query.refine_factor(2)
        if tag:
            query = query.where(f"{tag[0]} = {tag[1]}", prefilter=True)
        return self._found(query.select(["id", "text", *FIELDS, "_distance"]))

    def hybrid(self, text: str, vector: Any) -> Found:
        query = self.rows.search(query_type="hybrid").vector(vector).text(text.replace('"', " "))
        return self._found(
            query.distance_type("dot").ef(self.effort).select(["id", "text", *FIELDS])
        )

    def _found(self, query: Any) -> Found:
        hits = query.limit(K).to_arrow().to_pylist()
        return [(hit["id"], hit["text"], hit["of2"]) for hit in hits]

    def _table(self, rows: range, texts: list[str], vectors: Any) -> Any:
        import pyarrow

        columns = {field: np.array(rows) % values for field, values in FIELDS.items()}
        packed = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return pyarrow.table({"id": [*map(str, rows)], "text": texts, "vector": packed, **columns})


class Chroma(Store):
    # Chroma fixes the search width when it loads the index, and its time goes elsewhere.
    efforts = (64,)

    def open(self) -> None:
        import chromadb

        quiet = chromadb.Settings(anonymized_telemetry=False)
        self.client = chromadb.PersistentClient(self.folder, quiet)
        graph: Any = {"space": "ip", "max_neighbors": 16, "ef_construction": 128, "ef_search": 64}
        self.rows = self.client.get_or_create_collection(
            "rows", configuration={"hnsw": graph}, embedding_function=None
        )

    def load(self, texts: list[str], vectors: Any) -> None:
        self.open()
        step = self.client.get_max_batch_size()
        for start in range(0, len(texts), step):
            rows, part = range(start, min(start + step, len(texts))), slice(start, start + step)
            self.rows.add([*map(str, rows)], vectors[part], [*map(tags, rows)], texts[part])

    def add(self, row: int, text: str, vector: Any) -> None:
        self.rows.add(str(row), vector, tags(row), text)

    def search(self, vector: Any, tag: Tag) -> Found:
        hits: Any = self.rows.query(vector, n_results=K, where={tag[0]: tag[1]} if tag else None)
        halves = [fields["of2"] for fields in hits["metadatas"][0]]
        return list(zip(hits["ids"][0], hits["documents"][0], halves, strict=True))


class SqliteVec(Store):
    """An exact scan: it builds no index."""

    efforts = (0,)

    def open(self) -> None:
        import apsw
        import sqlite_vec

        self.rows = apsw.Connection(str(self.folder / "rows.db"))
        self.rows.enable_load_extension(True)
        self.rows.load_extension(sqlite_vec.loadable_path())
        self.rows.execute("PRAGMA journal_mode = WAL; PRAGMA mmap_size = 1000000000").fetchall()

    def load(self, texts: list[str], vectors: Any) -> None:
        self.open()
        columns = ", ".join(f"{field} INTEGER" for field in FIELDS)
        self.rows.execute(
            "CREATE VIRTUAL TABLE rows USING "
            f"vec0(vector FLOAT[{vectors.shape[1]}], {columns}, +text TEXT)"
        )
        with self.rows:
            for row, text in enumerate(texts):
                self.add(row, text, vectors[row])

    def add(self, row: int, text: str, vector: Any) -> None:
        self.rows.execute(
            f"INSERT INTO rows (rowid, vector, text, {', '.join(FIELDS)}) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (row, vector, text, *tags(row).values()),
        )

    def search(self, vector: Any, tag: Tag) -> Found:
        condition = f"AND {tag[0]} = {tag[1]}" if tag else ""
        query = f"SELECT rowid, text, of2 FROM rows WHERE vector MATCH ? AND k = {K} {condition}"
        return [(str(row), text, half) for row, text, half in self.rows.execute(query, (vector,))]


STORES: dict[str, type[Store]] = {
    "hardwon": Hardwon,
    "zvec": Zvec,
    "lancedb": LanceDB,
    "chroma": Chroma,
    "sqlite-vec": SqliteVec,
}

if __name__ == "__main__":
    store = STORES[sys.argv[1]](Path(sys.argv[2]))
    store.open()
    print(store.search(np.load(sys.argv[3]), None)[0][0], flush=True)
