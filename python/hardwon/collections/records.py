"""Records on their way into a collection, and out of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from hardwon.engine.contract import Metric, Vectors
from hardwon.errors import InputError, InputTypeError
from hardwon.values import check_name, check_text, to_json


class Record(msgspec.Struct):
    id: str
    text: str | None
    metadata: dict[str, Any]
    expires_at: float | None = None


class Hit(msgspec.Struct, gc=False):
    """A higher `score` is better. `similarity` is its vector part, None in a keyword search."""

    id: str
    score: float
    text: str | None
    metadata: dict[str, Any]
    similarity: float | None = None


class Batch(msgspec.Struct, frozen=True):
    """Records that are checked and embedded, and ready to be written."""

    ids: Sequence[str]
    texts: Sequence[str | None]
    metadata: Sequence[str]
    """As JSON text."""
    vectors: Sequence[Vectors] | Vectors
    """A vector, or a matrix of its parts' vectors, for each record."""
    expires_at: Sequence[float | None]
    metric: Metric
    embedded: bool
    model: str | None = None
    """The embedder that made the vectors, which may have been replaced since."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> "Batch":
        return self._with_columns(lambda column: column[rows])

    def expiring(self, expires_at: Sequence[float | None]) -> "Batch":
        return replace(self, expires_at=expires_at)

    def without(self, ids: Sequence[str]) -> "Batch":
        kept = [row for row, one in enumerate(self.ids) if one not in ids]
        return self._with_columns(lambda column: [column[row] for row in kept])

    def _with_columns(self, select: Callable[[Any], Any]) -> "Batch":
        names = ("ids", "texts", "metadata", "vectors", "expires_at")
        return replace(self, **{name: select(getattr(self, name)) for name in names})

    @property
    def ndim(self) -> int:
        return int(self.vectors[0].shape[-1])


def check_ids(ids: Any, *, distinct: bool = False) -> list[str]:
    checked = [check_name(one, "an id") for one in _listed(ids, "ids", str)]
    if distinct and len(set(checked)) < len(checked):
        seen: set[str] = set()
        for one in checked:
            if one in seen:
                raise InputError(f"the id {one!r} is given more than once")
            seen.add(one)
    return checked


def check_texts(texts: Any, ids: Sequence[str], *, required: bool) -> list[Any]:
    if texts is None:
        if required:
            raise InputError("give texts to embed, or vectors")
        return [None] * len(ids)
    if isinstance(texts, Mapping):
        raise InputTypeError("texts must be a list, not a dict; pass its keys as ids, and values()")
    check_ordered(texts, "texts")
    given = check_length(_listed(texts, "texts", str), ids, "texts")
    return [
        text
        if text is None and not required
        else check_text(text, f"the text of {one!r}", allow_blank=True)
        for one, text in zip(ids, given, strict=True)
    ]


def check_metadata(metadata: Any, ids: Sequence[str]) -> list[str]:
    if metadata is None:
        return ["{}"] * len(ids)
    given = check_length(_listed(metadata, "metadata", Mapping), ids, "metadata")
    encoded = []
    for one, fields in zip(ids, given, strict=True):
        what = f"the metadata of {one!r}"
        if not isinstance(fields, dict | Mapping | None):
            raise InputTypeError(f"{what} must be a dict, not {type(fields).__name__}")
        encoded.append(to_json(fields, what) if fields else "{}")
    return encoded


def check_ordered(column: Any, what: str) -> Any:
    if isinstance(column, set | frozenset) and len(column) > 1:
        raise InputTypeError(f"{what} must be a list: a set has no order to pair records up by")
    return column


def check_length(column: Any, ids: Sequence[str], what: str) -> Any:
    if len(column) != len(ids):
        raise InputError(f"there are {len(ids)} ids but {len(column)} {what}")
    return column


def _listed(given: Any, what: str, single: type) -> list[Any]:
    if isinstance(given, single):
        return [given]
    if not isinstance(given, Iterable) or isinstance(given, str | bytes):
        one = "a string" if single is str else "a dict"
        raise InputTypeError(f"{what} must be {one} or a list of them, not {type(given).__name__}")
    return list(given)
