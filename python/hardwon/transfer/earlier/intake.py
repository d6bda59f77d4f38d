"""Takes an earlier tool's rows into the parts, through their public calls, and counts them."""

import datetime
import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

from hardwon.db.foreign import Foreign
from hardwon.engine.contract import Progress
from hardwon.errors import InputError, NotFoundError
from hardwon.parts import Context
from hardwon.transfer.tally import Tally

Fields: TypeAlias = dict[str, Any]
T = TypeVar("T")

_ITEMS_PER_WRITE = 256
# No time in seconds is this large, and none in milliseconds since 1973 is smaller.
_MILLISECONDS_FROM = 1e11


class Unwanted(Exception):
    """A row that is sound, but has no place in the store. The message says why."""


class Key(NamedTuple):
    namespace: str
    key: str
    value: Any
    expires_at: float | None


class Intake:
    def __init__(
        self, context: Context, parts: Mapping[str, Any], tally: Tally, progress: Progress | None
    ) -> None:
        self.context = context
        self.parts = parts
        self.tally = tally
        self._progress = progress
        self._done = 0

    def converted(self, kind: str, rows: Iterable[Any], convert: Callable[[Any], T]) -> Iterable[T]:
        for row in rows:
            try:
                item = convert(row)
            except Unwanted as reason:
                self.tally.pass_over(kind, str(reason))
            except KeyError as name:
                self.tally.pass_over(kind, f"it has no {name}")
            except (ValueError, TypeError, AttributeError, RecursionError) as error:
                self.tally.pass_over(kind, f"it is malformed ({type(error).__name__})")
            else:
                yield item

    def store(self, kind: str, items: Iterable[T], add: Callable[[list[T]], int]) -> None:
        """`add` stores all of a list or none, and says how many were new."""
        stream = iter(items)
        while batch := list(itertools.islice(stream, _ITEMS_PER_WRITE)):
            self._store(kind, batch, add)
            self._done += len(batch)
            if self._progress:
                self._progress(self._done, 0)

    def keys(self, rows: Iterable[Any], convert: Callable[[Any], Key]) -> None:
        kv, now = self.parts["kv"], self.context.clock()

        def unexpired(row: Any) -> Key:
            key = convert(row)
            if key.expires_at is not None and key.expires_at <= now:
                raise Unwanted("it has expired")
            return key

        def add(keys: list[Key]) -> int:
            count = 0
            with self.context.db.write():
                for namespace, key, value, expires_at in keys:
                    if kv.entry(key, namespace) is None:
                        left = expires_at and max(expires_at - self.context.clock(), 1e-3)
                        kv.set(key, value, namespace, left)
                        count += 1
            return count

        self.store("keys", self.converted("keys", rows, unexpired), add)

    def patterns(self, rows: Iterable[Any], convert: Callable[[Any], Fields]) -> None:
        bank = self.parts["bank"]
        add = _counting_new(bank.get, bank.add_many)
        self.store("patterns", self.converted("patterns", rows, convert), add)

    def experiences(self, kind: str, rows: Iterable[Any], convert: Callable[[Any], Fields]) -> None:
        experiences = self.parts["experiences"]
        add = _counting_new(experiences.get, experiences.record_many)
        self.store(kind, self.converted(kind, rows, convert), add)

    def pass_over_the_rest(self, db: Foreign, read: set[str], reasons: Mapping[str, str]) -> None:
        """`reasons` goes by the start of a table's name."""
        for table in db.tables:
            if table not in read:
                fitting = (why for start, why in reasons.items() if table.startswith(start))
                reason = next(fitting, "that tool's own bookkeeping, which no part here uses")
                self.tally.pass_over(table, reason, db.count(table))

    def _store(self, kind: str, batch: list[T], add: Callable[[list[T]], int]) -> None:
        try:
            self.tally.offered(kind, len(batch), add(batch))
        except (InputError, NotFoundError, Unwanted) as error:
            if len(batch) == 1:
                self.tally.pass_over(kind, str(error)[:200])
            else:
                self._store(kind, batch[: len(batch) // 2], add)
                self._store(kind, batch[len(batch) // 2 :], add)


def _counting_new(
    get: Callable[[str], object], add_many: Callable[[list[Fields]], object]
) -> Callable[[list[Fields]], int]:
    def add(items: list[Fields]) -> int:
        new = [item for item in items if get(item["id"]) is None]
        if new:
            add_many(new)
        return len({item["id"] for item in new})

    return add


def moment(value: Any) -> float | None:
    """Seconds since 1970, from seconds, milliseconds, ISO 8601, or SQLite's UTC text."""
    if value is None:
        return None
    if isinstance(value, int | float):
        return value / 1000 if value >= _MILLISECONDS_FROM else value
    parsed = datetime.datetime.fromisoformat(value)
    return parsed.replace(tzinfo=parsed.tzinfo or datetime.UTC).timestamp()


def json_or_text(text: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        return text


def json_object(row: Fields, column: str) -> Fields:
    """A column of details. Where it is unreadable, the rest of the row is still worth having."""
    found = json_or_text(row.get(column))
    return found if isinstance(found, dict) else {}


def present(fields: Fields, *names: str) -> Fields:
    return {name: fields[name] for name in names if fields.get(name) is not None}


def steps(given: Any) -> list[Fields]:
    """The tools write a step as a text, or as an object whose result is a word or an object."""
    converted = []
    for step in given if isinstance(given, list) else ():
        if not isinstance(step, dict):
            step = {"action": str(step)}
        result = step.get("result", step.get("outcome"))
        outcome = result.get("outcome") if isinstance(result, dict) else result
        action = step.get("action") or json.dumps(step)
        converted.append(
            {"action": action, "result": result, "ok": outcome not in ("failure", "error")}
        )
    return converted
