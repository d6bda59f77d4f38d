"""Deleted words leave the keyword index, and the keys by which it finds its pages."""

import random
import string

import numpy as np

import hardwon


def test_no_part_of_a_deleted_word_stays_in_the_file(engine, path):
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=9)) for _ in range(6000)]
    secrets = [f"zq{word[:2]}secretmarker{word}" for word in words[:600]]
    texts = secrets + [f"plain {word}" for word in words * 4]
    with hardwon.open(path) as memory:
        notes = memory.collection("notes")
        notes.put(map(str, range(len(texts))), texts, np.ones((len(texts), 2)))
        for start in range(0, len(secrets), 50):
            notes.delete(map(str, range(start, start + 50)))
    assert b"secretmarker" not in path.read_bytes()
