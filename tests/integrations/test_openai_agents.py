import asyncio

import pytest
from agents import Agent, Runner, Session, SQLiteSession, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from hardwon.adapters.openai_agents import HardwonSession
from hardwon.errors import InputError

pytestmark = pytest.mark.asyncio


def said(*texts):
    return [{"role": "user", "content": str(text)} for text in texts]


@function_tool
def weather(city: str) -> str:
    return f"rain in {city}"


async def converse(open_session):
    """What the model is sent over three turns, each on a session that is opened anew."""
    model = ScriptedModel(
        [
            [function_call("weather", {"city": "Oslo"}, call_id="call-1")],
            *([assistant_message(text, item_id=text)] for text in ("Rain.", "Yes.", "Bye.")),
        ]
    )
    agent = Agent(name="assistant", model=model, tools=[weather])
    for text in ("Weather in Oslo?", "Umbrella?", "Thanks"):
        session = open_session()
        await Runner.run(agent, text, session=session)
        session.close()
    return [call.input for call in model.calls]


@pytest.mark.parametrize("settings", [None, {"limit": 2}, {"limit": 3}])
async def test_the_runner_sends_what_it_does_with_its_own_session(engine, tmp_path, settings):
    ours = await converse(lambda: HardwonSession("s", tmp_path / "a.db", session_settings=settings))
    theirs = await converse(
        lambda: SQLiteSession("s", tmp_path / "b.db", session_settings=settings)
    )
    assert ours == theirs
    assert settings or len(ours[-1]) == 7


async def test_order_limit_pop_and_clear(mem):
    session, other = HardwonSession("a", mem), HardwonSession("ab", mem)
    assert isinstance(session, Session)
    await other.add_items(said("mine"))
    await session.add_items(said(*range(12)))
    assert await session.pop_item() == said(11)[0]
    await session.add_items(said("last"))
    assert await session.get_items() == said(*range(11), "last")
    assert await session.get_items(2) == said(10, "last")
    assert await session.get_items(0) == await session.get_items(-1) == []
    await session.clear_session()
    assert (await session.get_items(), await session.pop_item()) == ([], None)
    assert await other.get_items() == said("mine")


async def test_handles_that_write_at_once_lose_and_split_nothing(engine, path):
    with HardwonSession("s", path) as one, HardwonSession("s", path) as other:
        turns = [(one, other)[n % 2].add_items(said(n, n)) for n in range(20)]
        await asyncio.gather(*turns)
        items = await one.get_items()
    assert items[::2] == items[1::2]
    assert sorted(int(item["content"]) for item in items[::2]) == list(range(20))


async def test_a_bad_item_stores_nothing(mem):
    session = HardwonSession("s", mem)
    with pytest.raises(InputError):
        await session.add_items([*said("fine"), {"content": object()}])
    assert await session.get_items() == []


async def test_a_conversation_stays_out_of_queries(mem):
    session = HardwonSession("s", mem)
    await session.add_items(said("my parcel is late"))
    mem.kv.set("note", "a parcel was late")
    assert [hit.id for hit in mem.query("parcel late")] == ["note"]
