"""A `Session` for the OpenAI Agents SDK: a conversation kept in key-value memory."""

from __future__ import annotations

from functools import partial
from typing import Any

from hardwon.adapters.extras import needs_extra
from hardwon.adapters.opening import Adapter, Source
from hardwon.aio import offload
from hardwon.aio.threads import Pace
from hardwon.values import check_name

with needs_extra("agents"):
    from agents import SessionSettings, TResponseInputItem
    from agents.memory import SessionABC
    from agents.memory.session_settings import coerce_session_settings, resolve_session_limit

__all__ = ["HardwonSession"]


class HardwonSession(Adapter, SessionABC):
    """Its items are the log `session:ID`, which `Memory.query` never searches."""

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
        self._log = self.memory.kv.log(f"session:{session_id}")
        self._reading = Pace()

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, oldest first. A negative limit gives no items."""
        limit = resolve_session_limit(limit, self.session_settings)
        latest = partial(self._log.latest, limit and max(limit, 0))
        return await offload(self.memory, latest, pace=self._reading)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await offload(self.memory, partial(self._log.extend, items), finish=True)

    async def pop_item(self) -> TResponseInputItem | None:
        item: TResponseInputItem | None = await offload(self.memory, self._log.pop, finish=True)
        return item

    async def clear_session(self) -> None:
        await offload(self.memory, partial(self.memory.kv.clear, self._log.namespace), finish=True)
