"""With the recipes as printed, a ban sees the calls of an agent that another has handed the work to."""

import shutil

import pytest

from tests.fakes.agent import completion
from tests.interop.parts import installed
from tests.interop.test_frameworks import recipe
from tests.interop.test_protocols import SCRIPTS
from tests.suites import one

GRAPHS = """
    from typing import Annotated, TypedDict

    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph, add_messages
    from shop_langgraph import Scripted, refund

    clerk = create_agent(Scripted(), [refund])
    ASK = [("user", "refund order 7")]

    def close(order: int) -> str:
        "Asks the clerk."
        return clerk.invoke({"messages": ASK})["messages"][-1].text

    class Notes(TypedDict):
        notes: Annotated[list, add_messages]

    noter = StateGraph(Notes).add_node("think", lambda state: {"notes": [Scripted().invoke(state["notes"])]})
    noter = noter.add_edge(START, "think").compile()
    manager = create_agent(Scripted(), [close])

    def route(state):
        way = state["messages"][-1].text
        if way == "node":
            clerk.invoke({"messages": ASK})
        elif way == "tool":
            manager.invoke({"messages": [("user", "close order 7")]})
        elif way == "own state":
            noter.invoke({"notes": ASK})
        return {"messages": [AIMessage("Done.")]}

    graph = StateGraph(MessagesState).add_node(route).add_edge(START, "route").compile()
"""
AGENTS = """
    from agents import Agent, handoff
    from agents.extensions.handoff_filters import remove_all_tools
    from shop_openai_agents import agent as clerk, refund

    closer = Agent(name="closer", model="closer")
    forgetful = Agent(
        name="forgetful", model="forgetful", tools=[refund], handoffs=[handoff(closer, input_filter=remove_all_tools)]
    )
    agent = Agent(name="desk", model="desk", handoffs=[clerk, forgetful], tools=[clerk.as_tool("ask_shop", "Asks.")])
"""


def model(request):
    """The desk calls the tool that the user names. The others refund, and the forgetful one then hands off."""
    name, messages = request.json["model"], request.json["messages"]
    called = [call["function"]["name"] for message in messages for call in message.get("tool_calls") or ()]
    way = next(message["content"] for message in messages if message["role"] == "user")
    call = None
    if name == "desk" and not called and way != "nobody":
        call = (way, {"input": "Refund it."} if way == "ask_shop" else {})
    elif name in ("scripted", "forgetful") and "refund" not in called:
        call = ("refund", {"order": 7})
    elif name == "forgetful":
        call = ("transfer_to_closer", {})
    response = completion(None, tools=[call], finish_reason="tool_calls") if call else completion("Done.")
    response.body |= {"id": "c1", "object": "chat.completion", "created": 1}
    response.body["usage"]["total_tokens"] = 15
    for made in response.body["choices"][0]["message"].get("tool_calls") or ():
        made["id"] = f"call_{name}_{len(called)}"
    return response


@pytest.mark.parametrize(
    ("heading", "source", "environment", "ways"),
    [
        ("LangGraph", GRAPHS, "langgraph", ["node", "tool", "own state"]),
        ("OpenAI Agents SDK", AGENTS, "openai-agents", ["transfer_to_shop", "transfer_to_forgetful", "ask_shop"]),
    ],
    ids=["langgraph", "openai-agents"],
)
def test_a_banned_call_of_a_sub_agent_fails_the_ban(project, serve, heading, source, environment, ways):
    shutil.copy(SCRIPTS / f"shop_{environment.replace('-', '_')}.py", project.folder)
    project.write("shop.py", source)
    project.write("glue.py", recipe(heading))
    ban = {"called_tool": "refund", "with": {"order": 7}, "not": True}
    evals = [one(way, ban, id=way.replace(" ", "-")) for way in (*ways, "nobody")]
    target = {"protocol": "python", "function": "glue.py:answer", "concurrency": 1}
    project.config({"target": target, "retries": 0, "evals": evals})
    env = {"PATH": str(installed(f"{environment}/bin")), "OPENAI_BASE_URL": serve(model).url, "OPENAI_API_KEY": "k"}
    run = project.run(env=env)
    assert list(run.dispositions.values()) == ["behavior_failure"] * len(ways) + ["passed"], run.log
    for attempt in run.attempts:
        [turn] = attempt["turns"]
        assert turn["reply"] == "Done."
        assert [call["name"] for call in turn["tool_calls"]].count("refund") == (attempt["case"]["id"] != "nobody")
