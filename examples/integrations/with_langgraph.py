"""A graph that remembers what a user tells it. Needs `hardwon[langgraph]` and `langgraph`."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from hardwon.adapters.langgraph import HardwonStore


class State(TypedDict, total=False):
    said: str
    recalled: list[str]


def listen(state: State, runtime: Runtime[None]) -> State:
    assert runtime.store
    known = runtime.store.search(("users", "42"), query=state["said"], limit=1)
    runtime.store.put(("users", "42"), state["said"], {"text": state["said"]})
    return {"recalled": [item.value["text"] for item in known]}


with HardwonStore("langgraph.db", index={"fields": ["text"]}) as store:
    graph = StateGraph(State).add_node(listen).add_edge(START, "listen").compile(store=store)
    graph.invoke({"said": "I am allergic to peanuts"})
    graph.invoke({"said": "My laptop runs Debian"})
    print(graph.invoke({"said": "Which foods must I avoid?"})["recalled"])
