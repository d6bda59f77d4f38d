"""An agent that keeps its conversation and learns from its runs. Needs `hardwon[agents]`.

The model is scripted, so that this runs with no key. Leave out `model=` to use a real one.
"""

import asyncio

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message

from hardwon import aio
from hardwon.adapters.openai_agents import HardwonSession

set_tracing_disabled(True)
model = ScriptedModel([[assistant_message(text)] for text in ("Await the redirect.", "As before.")])


async def main() -> None:
    async with aio.open("agents.db") as mem:
        session = HardwonSession("user-42", mem)
        for task in ("Fix the flaky login test", "The sign-in test fails at random"):
            async with mem.task(task) as run:
                agent = Agent(name="tester", instructions=run.prompt(), model=model)
                result = await Runner.run(agent, task, session=session)
                run.succeed(result.final_output)
        print(model.calls[-1].system_instructions)
        print(len(await session.get_items()), "items in the session")


asyncio.run(main())
