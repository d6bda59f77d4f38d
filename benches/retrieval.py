"""Recall@10 on LoCoMo at default settings: `python -m benches.retrieval --data FOLDER`.

The folder holds retrieval/locomo-corpus.jsonl.gz (id, text, scope) and locomo-queries.jsonl.gz
(text, relevant, scope, category), from snap-research/LoCoMo, whose authors labelled the evidence
(CC BY-NC 4.0). Questions of categories 1 to 4 are searched within their own conversation.
"""

import gzip
import json
import random
import statistics
from pathlib import Path
from typing import Any

import click
import numpy as np

import hardwon
from benches.corpora import CACHE
from benches.lessons import Replay
from hardwon.embedding import MiniLM


def read(data: Path, name: str) -> list[dict[str, Any]]:
    with gzip.open(data / "retrieval" / f"locomo-{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def embedder(texts: list[str]) -> Replay:
    cached = CACHE / f"locomo-{len(texts)}.npy"
    if not cached.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(cached, MiniLM()(texts))
    replay: Any = Replay(texts, np.load(cached))
    replay.max_chars, replay.fits = MiniLM.max_chars, MiniLM().fits
    return replay  # type: ignore[no-any-return]


def recall(notes: Any, questions: list[dict[str, Any]], mode: str | None) -> float:
    shares = []
    for question in questions:
        hits = notes.search(question["text"], 10, {"scope": question["scope"]}, mode=mode)
        relevant = set(question["relevant"])
        shares.append(len(relevant & {hit.id for hit in hits}) / len(relevant))
    return statistics.mean(shares)


@click.command()
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
def main(data: Path) -> None:
    turns = read(data, "corpus")
    questions = [one for one in read(data, "queries") if one["category"] <= 4 and one["relevant"]]
    with hardwon.open(":memory:", embedder([one["text"] for one in turns + questions])) as memory:
        shuffled = random.Random(0).sample(turns, len(turns))
        for order, rows in (("in order", turns), ("shuffled", shuffled)):
            notes = memory.collection(order)
            scopes = [{"scope": row["scope"]} for row in rows]
            notes.put([row["id"] for row in rows], [row["text"] for row in rows], metadata=scopes)
            for mode in ("vector", "keyword", None):
                print(f"turns {order}, {mode or 'default'}: {recall(notes, questions, mode):.3f}")


if __name__ == "__main__":
    main()
