"""Starts `hardwon mcp` and uses it as an agent's runtime would. Needs `hardwon[mcp]`."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

SERVER = StdioServerParameters(
    command=sys.executable,
    args=["-P", "-m", "hardwon", "mcp", "--db", "mcp.db"],
    env=dict(os.environ),
)


async def main() -> None:
    async with Client(SERVER) as client:
        lesson = {"task": "Fix the flaky login test", "strategy": "Await the redirect"}
        await client.call_tool("remember", lesson)
        reply = await client.call_tool("recall", {"task": "The sign-in test fails at random"})
        recall = reply.structured_content
        print(recall["advice"][0]["strategy"])
        await client.call_tool("feedback", {"recall_id": recall["recall_id"], "success": True})


asyncio.run(main())
