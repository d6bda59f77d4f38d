"""Cuts a text that is longer than a model's window into overlapping parts."""

import re

from hardwon.embedding.embedder import Embedder

FIELD_SEPARATOR = "\x1e"
"""Always starts a new part, so that a record is scored by its best field."""
_DEFAULT_MAX_CHARS = 1000
_SMALLEST_PART = 32
# Each field costs a vector, however short it is. Those past this many run together.
_MOST_FIELDS = 1000
_LAST_SPACE = re.compile(r"\s(?=\S*$)")
_SPACE = re.compile(r"\s")


def windows(text: str, embedder: Embedder) -> list[str]:
    if FIELD_SEPARATOR in text:
        fields = text.split(FIELD_SEPARATOR, _MOST_FIELDS)
        fields[-1] = fields[-1].replace(FIELD_SEPARATOR, "\n")
        fields = [field for field in fields if field.strip()] or [" "]
        return [part for field in fields for part in windows(field, embedder)]
    max_chars = getattr(embedder, "max_chars", _DEFAULT_MAX_CHARS)
    fits = getattr(embedder, "fits", None)
    if len(text) <= _SMALLEST_PART or (len(text) <= max_chars and (not fits or fits(text))):
        return [text]
    # Parts well under the window keep one sentence from drowning among its neighbours.
    size = max(_SMALLEST_PART, min(max_chars // 4, len(text) * 3 // 5))
    parts = [part for piece in _cut(text, size) for part in windows(piece, embedder)]
    return [part for part in parts if part.strip()] or parts[:1]


def _cut(text: str, size: int) -> list[str]:
    overlap = size // 5
    pieces, start = [], 0
    while len(text) - start > size:
        space = _LAST_SPACE.search(text, start + size - overlap, start + size)
        end = space.start() if space else start + size
        pieces.append(text[start:end])
        space = _SPACE.search(text, end - overlap, end)
        start = space.end() if space else end - overlap
    return [*pieces, text[start:]]
