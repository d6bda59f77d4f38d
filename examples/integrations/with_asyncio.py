"""Concurrent calls and a transaction, none of which blocks the event loop."""

import asyncio

from hardwon import aio


async def main() -> None:
    async with aio.open("asyncio.db") as mem:
        async with mem.transaction():
            await mem.bank.add("Speed up a slow query", "Index the filtered column")
            await mem.kv.set("lessons", await mem.kv.get("lessons", default=0) + 1)
        recall, lessons = await asyncio.gather(
            mem.bank.recall("This SQL takes a minute"), mem.kv.get("lessons")
        )
        print(recall.matches[0].pattern.strategy, lessons)


asyncio.run(main())
