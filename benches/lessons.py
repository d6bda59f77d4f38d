"""The intent sets that the learning benchmarks stream, embedded once with the real model.

`lessons/banking77.jsonl.gz` (PolyAI, CC BY 4.0) and `lessons/clinc150.jsonl.gz` (Clinc, CC BY 3.0)
hold one JSON object a line, with `text` and the `label` that the set's authors gave it.
"""

import gzip
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from benches.corpora import CACHE
from hardwon.embedding import MiniLM
from hardwon.engine.contract import Vectors

OUT_OF_SCOPE = "oos"

data_option = click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that holds lessons/.",
)


@dataclass
class Intents:
    name: str
    texts: list[str]
    labels: list[str]
    vectors: Vectors

    def shuffled(self, seed: int) -> list[int]:
        """The rows that have a label, in random order."""
        order = np.random.default_rng(seed).permutation(len(self.texts)).tolist()
        return [row for row in order if self.labels[row] != OUT_OF_SCOPE]


class Replay:
    """An embedder that serves MiniLM's vectors from memory, and runs it for any other text."""

    name = MiniLM.name

    def __init__(self, texts: list[str], vectors: Vectors) -> None:
        self._known = dict(zip(texts, vectors, strict=True))
        self._model = MiniLM()

    def __call__(self, texts: list[str]) -> Vectors:
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, self._model(new), strict=True))
        return np.array([self._known[text] for text in texts])


def load(data: Path, name: str) -> Intents:
    with gzip.open(data / "lessons" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    texts = [row["text"] for row in rows]
    digest = hashlib.sha256("\n".join([MiniLM.name, *texts]).encode()).hexdigest()[:12]
    cached = CACHE / f"{name}-{digest}.npy"
    if not cached.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(cached, _embed(texts))
    return Intents(name, texts, [row["label"] for row in rows], np.load(cached))


def _embed(texts: list[str]) -> Vectors:
    model, order = MiniLM(), np.argsort([len(text) for text in texts])
    batches = np.array_split(order, len(texts) // 256 + 1)
    vectors = np.concatenate([model([texts[row] for row in batch]) for batch in batches])
    return np.asarray(vectors[np.argsort(order)], dtype=np.float32)
