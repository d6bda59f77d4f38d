"""A `Session` for the OpenAI Agents SDK: a conversation kept in key-value memory."""

from __future__ import annotations

from functools import partial
from typing import Any

from hardwon.adapters.extras import needs_extra
from hardwon.adapters.opening import Adapter, Source
from hardwon.aio import offload
from hardwon.errors import InputTypeError
from hardwon.values import check_name

with needs_extra("agents"):
    from agents import SessionSettings, TResponseInputItem
    from agents.memory import SessionABC
    from agents.memory.session_settings import coerce_session_settings, resolve_session_limit

__all__ = ["HardwonSession"]

# Keys count down from here, so that the newest items are the first in order of key.
_FIRST_KEY = 10**15 - 1


class HardwonSession(Adapter, SessionABC):
    """Its items are the keys of the namespace `session:ID`."""

    def __init__(
        self,
        session_id: str,
        memory: Source = None,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self.session_id = check_name(session_id, "session_id")
        self.session_settings = coerce_session_settings(session_settings or SessionSettings())
        self._open(memory)
        self._kv = self.memory.kv
        self._namespace = f"session:{session_id}"

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, oldest first."""
        limit = resolve_session_limit(limit, self.session_settings)
        newest = await offload(
            self.memory, partial(self._kv.list, "", self._namespace, limit=limit)
        )
        return [entry.value for entry in reversed(newest)]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if not isinstance(items, list | tuple):
            raise InputTypeError(f"items must be a list, not {type(items).__name__}")
        if items:
            await offload(self.memory, partial(self._append, items), finish=True)

    async def pop_item(self) -> TResponseInputItem | None:
        return await offload(self.memory, self._pop, finish=True)

    async def clear_session(self) -> None:
        await offload(self.memory, partial(self._kv.clear, self._namespace), finish=True)

    def _append(self, items: list[TResponseInputItem]) -> None:
        with self.memory.transaction():
            newest = self._kv.list("", self._namespace, limit=1)
            first = int(newest[0].key) - 1 if newest else _FIRST_KEY
            for later, item in enumerate(items):
                self._kv.set(str(first - later), item, self._namespace)

    def _pop(self) -> TResponseInputItem | None:
        with self.memory.transaction():
            for newest in self._kv.list("", self._namespace, limit=1):
                self._kv.delete(newest.key, self._namespace)
                item: TResponseInputItem = newest.value
                return item
        return None
