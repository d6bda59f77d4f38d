"""What an embedder is, and how one is named on the command line."""

import os
import pkgutil
from typing import Any, Protocol

from hardwon.embedding.minilm import MiniLM
from hardwon.errors import EmbedderError, InputTypeError


class Embedder(Protocol):
    """Gives one vector for each text. `name` is recorded in the store, which refuses any other.

    It may also have:
    - `embed_queries(texts)`, if the model treats queries unlike documents;
    - `max_chars`, the longest text that the model reads whole (1,000 otherwise);
    - `fits(text)`, which answers the same question exactly;
    - `understands(text)`, false where the model's vector for a text would mean nothing.
    """

    @property
    def name(self) -> str: ...

    def __call__(self, texts: list[str], /) -> Any: ...


def check_embedder(embedder: Any) -> Embedder:
    name = getattr(embedder, "name", None)
    if not (callable(embedder) and isinstance(name, str) and name):
        raise InputTypeError(
            "an embedder needs a `name` string, and must be callable with a list of texts; "
            f"got {type(embedder).__name__}"
        )
    checked: Embedder = embedder
    return checked


def load_embedder(reference: str | None = None) -> Embedder:
    """The embedder at `module:attribute`, else at $HARDWON_EMBEDDER, else MiniLM.

    The attribute is an embedder, or a class or function that makes one without arguments.
    """
    reference = reference or os.environ.get("HARDWON_EMBEDDER")
    if not reference or reference == MiniLM.name:
        return MiniLM()
    try:
        found = pkgutil.resolve_name(reference)
        is_factory = isinstance(found, type) or not hasattr(found, "name")
        return check_embedder(found() if is_factory else found)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise EmbedderError(
            f"cannot load the embedder {reference!r} ({error}); name it as module:attribute"
        ) from error
