"""Search by meaning. Embedding is far slower than parsing, so it waits until it is wanted."""

import hashlib
import re
from collections.abc import Iterator
from itertools import islice

from hardwon.code.facts import Node
from hardwon.code.indexer import Progress, read_source
from hardwon.code.languages import is_test_file
from hardwon.code.network import Network
from hardwon.code.results import CodeHit
from hardwon.code.tables import Tables
from hardwon.parts import Context
from hardwon.privacy import mask_secrets

# The name, signature and docstring say most of what a definition is for.
_EXCERPT_CHARS = 400
_FILES_PER_COMMIT = 32
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+")


class Search:
    def __init__(self, context: Context, tables: Tables) -> None:
        self._tables = tables
        self._collection = context.collections.internal("code")

    def embed(self, network: Network, progress: Progress | None, *, tests: bool) -> None:
        """Commits as it goes, so that an interrupted run loses little."""
        tables, changed = self._tables, self._tables.not_embedded()
        embedded = {path for path, _, earlier in changed if earlier}
        stale = [
            (path, digest)
            for path, digest, earlier in changed
            if path in network.paths and (tests or earlier or not is_test_file(path))
        ]
        for start in range(0, len(stale), _FILES_PER_COMMIT):
            batch = dict(stale[start : start + _FILES_PER_COMMIT])
            entries = [entry for path in batch for entry in self._entries(network, path)]
            ids, texts, metadata = zip(*entries, strict=True) if entries else ((), (), ())
            prepared = self._collection.prepare(ids, texts, None, metadata) if ids else None
            with tables.db.write():
                tables.check(network.version)
                if prepared:
                    self._collection.write(prepared)
                if again := [path for path in batch if path in embedded]:
                    listed = self._collection.list(self._in_files(again))
                    self._collection.delete(list({record.id for record in listed} - set(ids)))
                tables.put_embedded(batch)
            if progress:
                progress(start + len(batch), len(stale))

    def drop(self, paths: list[str]) -> None:
        with self._tables.db.write():
            self._collection.delete(where=self._in_files(paths))
            self._tables.drop_embedded(paths)

    def find(self, text: str, k: int, kinds: list[str]) -> list[CodeHit]:
        where = {"root": self._tables.root, "kind": {"$in": kinds}}
        return [
            CodeHit(
                **{key: hit.metadata[key] for key in ("id", "kind", "line")},
                score=hit.score,
                text=(hit.text or "").partition("\n")[2],
            )
            for hit in self._collection.search(text, k, where, context=0)
        ]

    def _in_files(self, paths: list[str]) -> dict[str, object]:
        return {"root": self._tables.root, "path": {"$in": paths}}

    def _entries(self, network: Network, path: str) -> Iterator[tuple[str, str, dict[str, object]]]:
        root = self._tables.root
        lines = read_source(root, path).split("\n")
        kinds = ("test",) if is_test_file(path) else ("function", "class", "test")
        for node in network.file(path):
            if node.kind in kinds and node.spans:
                id = hashlib.sha256(f"{root}\0{node.id}".encode()).hexdigest()[:32]
                where = {"id": node.id, "kind": node.kind, "line": network.line(node)}
                yield id, _describe(node, lines), {"root": root, "path": path, **where}


def _describe(node: Node, lines: list[str]) -> str:
    first, last, _ = max(node.spans, key=lambda span: span[1] - span[0])
    code = islice(filter(None, map(str.strip, lines[first - 1 : last])), 60)
    # Masking comes before the cut, which could leave part of a key unrecognisable.
    excerpt = mask_secrets("\n".join(line[:2000] for line in code))[:_EXCERPT_CHARS]
    return f"{' '.join(_WORD.findall(node.name)).lower()}\n{excerpt}"
