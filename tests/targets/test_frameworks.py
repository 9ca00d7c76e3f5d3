"""LangGraph's and ADK's replies. tests/interop/test_frameworks.py talks to the real servers."""

import pytest

from tests.fakes.server import sse
from tests.targets.samples import REPLY, UNENDED

GRAPH, ADK = UNENDED["langgraph"], UNENDED["adk"]
both = pytest.mark.parametrize("sample", UNENDED.values(), ids=UNENDED)


@pytest.fixture
def hear(talk):
    def run(sample, *replies, target=None, **fields):
        opening = [{"id": "s1"}] if sample is ADK else []
        return talk(sample.target | (target or {}), *opening, *replies, **fields)

    return run


@both
def test_a_stream_and_a_document_give_the_same_reply_calls_and_summed_usage(hear, sample):
    turns = hear(sample, sse(sample.events), sample.document, send=("hi", "hi")).turns
    assert [turn["reply"] for turn in turns] == [REPLY] * 2
    for turn in turns:
        assert [(call["name"], call["arguments"]) for call in turn["tool_calls"]] == sample.calls
        assert "done" in str(turn["tool_calls"][0]["result"])
        assert tuple(turn["usage"][f"{kind}_tokens"] for kind in ("input", "cached", "output")) == sample.usage


@pytest.mark.parametrize(
    ("sample", "reply"),
    [
        (GRAPH, {"__error__": {"error": "RuntimeError", "message": "out of coffee"}}),
        (GRAPH, sse([*GRAPH.events, GRAPH.error])),
        (ADK, [*ADK.document, {"errorCode": "UNAVAILABLE", "errorMessage": "out of coffee"}]),
        (ADK, sse([*ADK.events, ADK.error])),
    ],
)
def test_an_error_inside_a_200_is_no_reply(hear, sample, reply):
    fault = hear(sample, reply).fault
    assert fault["category"] == "error_event"
    assert "out of coffee" in fault["detail"]


@pytest.mark.parametrize(
    ("sample", "reply"),
    [
        (GRAPH, sse(GRAPH.events[:2])),
        (GRAPH, {"messages": GRAPH.document["messages"][:1]}),
        (GRAPH, {"answer": "hello"}),
        (ADK, sse(ADK.events[:3])),
        (ADK, []),
        (ADK, {"answer": "hello"}),
    ],
)
def test_a_run_that_said_nothing_passes_no_ban(hear, sample, reply):
    assert hear(sample, reply).fault["category"] == "bad_reply"


def test_a_graphs_earlier_turns_are_not_heard_again(hear):
    first = [message | {"id": f"m{at}"} for at, message in enumerate(GRAPH.document["messages"])]
    second = [*first, {"id": "m8", "type": "human", "content": "two"}, {"id": "m9", "type": "ai", "content": "Bye."}]
    result = hear(GRAPH, {"messages": first}, {"messages": second}, send=("one", "two"))
    assert result.replies == [REPLY, "Bye."]
    assert result.turns[1]["tool_calls"] == []
    assert result.posts[0].path == result.posts[1].path


def test_a_call_still_counts_after_a_message_that_the_graph_wrote_as_a_human(hear):
    messages = [*GRAPH.document["messages"], {"type": "human", "content": "Check it."}, {"type": "ai", "content": "Ok"}]
    [turn] = hear(GRAPH, {"messages": [each | {"id": f"m{at}"} for at, each in enumerate(messages)]}).turns
    assert [call["name"] for call in turn["tool_calls"]] == ["refund"]


def test_a_reply_that_gemini_filtered_is_graded_and_did_not_succeed(hear):
    result = hear(ADK, [{"errorCode": "SAFETY"}], **{"assert": [{"succeeded": True}]})
    assert result.code == 1
    assert result.replies == [""]


def test_the_tools_that_gemini_runs_itself_are_calls(hear):
    parts = [{"executableCode": {"code": "1 + 1"}}, {"text": "2"}]
    event = {"content": {"role": "model", "parts": parts}, "groundingMetadata": {"webSearchQueries": ["1 + 1"]}}
    [turn] = hear(ADK, [event]).turns
    assert [call["name"] for call in turn["tool_calls"]] == ["code_execution", "google_search"]


@both
def test_the_agent_must_be_named(talk, sample):
    result = talk({"protocol": sample.target["protocol"]})
    assert result.code == 2
    assert "Set `agent`" in result.run.log


def test_a_graph_that_trims_its_history_passes_no_ban(hear):
    messages = [each | {"id": f"m{at}"} for at, each in enumerate(GRAPH.document["messages"])]
    ban = {"assert": [{"called_tool": "refund", "not": True}]}
    unseen = hear(GRAPH, {"messages": messages[2:]}, **ban)
    assert unseen.code == 3
    assert "Set `stream: true`" in unseen.run.summary
    for steps in (
        [("values", messages), ("values", messages[3:])],
        [("values|sub:1", messages), ("values", messages[::3])],
    ):
        assert hear(GRAPH, sse((name, {"messages": each}) for name, each in steps), **ban).code == 1


def test_a_graph_without_the_usual_reducer_is_read(hear):
    state = {"messages": [{"role": "user", "content": "hi"}, ["assistant", "Hello."]]}
    assert hear(GRAPH, state).replies == ["Hello."]


def test_questions_that_come_before_any_message_are_the_reply_and_all_get_the_answer(hear):
    asking = {"__interrupt__": [{"id": "a", "value": "Which?"}, {"id": "b", "value": "When?"}]}
    result = hear(GRAPH, asking, GRAPH.document, send=("hi", "42"))
    assert result.replies[0] == "Which?\n\nWhen?"
    assert result.bodies[1]["command"] == {"resume": {"a": "42", "b": "42"}}
