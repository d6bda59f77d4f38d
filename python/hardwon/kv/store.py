"""The public face of key-value memory."""

from __future__ import annotations

import builtins
import datetime
from typing import Any

import msgspec

from hardwon.db import Row
from hardwon.kv.log import Log
from hardwon.kv.search import EntrySearch
from hardwon.kv.tables import Tables
from hardwon.parts import Candidate, Context, Part
from hardwon.values import (
    MAX_NAME_CHARS,
    check_count,
    check_name,
    check_text,
    expiry,
    from_json,
    to_json,
)

_SWEPT_BY_A_WRITE = 100


class Entry(msgspec.Struct, frozen=True):
    key: str
    value: Any
    namespace: str
    updated_at: float
    expires_at: float | None


class KeyValue(Part):
    def __init__(self, context: Context) -> None:
        self._db = context.db
        self._clock = context.clock
        self._tables = Tables(context.db)
        self._search = EntrySearch(context, self._tables)

    def set(
        self,
        key: str,
        value: Any,
        namespace: str = "default",
        ttl: float | datetime.timedelta | None = None,
        *,
        private: bool | None = None,
    ) -> None:
        """Store any JSON value. With `ttl`, in seconds, it is gone after that long.

        `Memory.query` never searches a `private` key, and a key stays so until `private=False`.
        """
        namespace, key = _checked(namespace, key)
        encoded, now = to_json(value, f"the value of {key!r}"), self._clock()
        expires_at = expiry(ttl, now)
        with self._db.write():
            replaced = self._tables.delete(namespace, key)
            self._search.forget(replaced + self._tables.delete_expired(now, _SWEPT_BY_A_WRITE))
            if private is None:
                private = any(was_private for *_, was_private, _ in replaced)
            self._tables.insert(namespace, key, encoded, now, expires_at, bool(private))

    def get(self, key: str, namespace: str = "default", default: Any = None) -> Any:
        row = self._tables.get(*_checked(namespace, key), self._clock())
        return from_json(row[1]) if row else default

    def entry(self, key: str, namespace: str = "default") -> Entry | None:
        """The value with its times, or None."""
        row = self._tables.get(*_checked(namespace, key), self._clock())
        return _entry(row) if row else None

    def delete(self, key: str, namespace: str = "default") -> bool:
        """Says whether the key was there."""
        with self._db.write():
            return bool(self._deleted(self._tables.delete(*_checked(namespace, key))))

    def clear(self, namespace: str) -> int:
        """Delete every key of a namespace, and give their number."""
        with self._db.write():
            return self._deleted(self._tables.delete_namespace(check_name(namespace, "namespace")))

    def list(
        self,
        prefix: str = "",
        namespace: str = "default",
        *,
        limit: int | None = None,
        after: str | None = None,
    ) -> builtins.list[Entry]:
        """Entries in order of key. For the next page, pass the last key as `after`."""
        rows = self._tables.page(
            check_name(namespace, "namespace"),
            _checked_start(prefix, "prefix"),
            _checked_start("" if after is None else after, "after"),
            2**62 if limit is None else check_count(limit, "limit"),
            self._clock(),
        )
        return [_entry(row) for row in rows]

    def log(self, namespace: str) -> Log:
        """A sequence of values in that namespace, which `Memory.query` never searches."""
        return Log(check_name(namespace, "namespace"), self._tables, self._clock, self.delete)

    def namespaces(self) -> builtins.list[str]:
        with self._db.read():
            return self._tables.namespaces(self._clock())

    def status(self) -> dict[str, Any]:
        keys, namespaces = self._tables.counts(self._clock())
        return {"keys": keys, "namespaces": namespaces}

    def _trim(self) -> None:
        with self._db.write():
            self._search.forget(self._tables.delete_expired(self._clock(), 2**62))

    def _candidates(self, text: str, k: int) -> builtins.list[Candidate]:
        return self._search.candidates(text, k)

    def _deleted(self, rows: builtins.list[Row]) -> int:
        self._search.forget(rows)
        now = self._clock()
        return sum(expires_at is None or expires_at > now for *_, expires_at in rows)


def _checked(namespace: str, key: str) -> tuple[str, str]:
    return check_name(namespace, "namespace"), check_name(key, "key")


def _checked_start(text: str, what: str) -> str:
    return check_text(text, what, limit=MAX_NAME_CHARS, allow_blank=True)


def _entry(row: Row) -> Entry:
    return Entry(row[0], from_json(row[1]), *row[2:])
