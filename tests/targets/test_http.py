import pytest

from tests.fakes.server import Response, sse

HTTP = {"protocol": "http", "reply": "$.text"}
HOSTILE = 'a "quote"\nC:\\new {{ name }} ${HOME} &x=1#é'


def test_hostile_text_reaches_the_agent_as_it_is(talk, project):
    project.write("rows.jsonl", [{"input": HOSTILE, "tier": 2}])
    body = {"q": "{{ message }}", "wrapped": ["Say: {{ message }}"], "tier": "{{ row.tier }}"}
    result = talk(HTTP | {"body": body}, {"text": "ok"}, send=("{{ input }}",), dataset="rows.jsonl")
    assert result.bodies == [{"q": HOSTILE, "wrapped": [f"Say: {HOSTILE}"], "tier": 2}]


def test_get_sends_the_body_as_its_query(talk, project):
    project.write("rows.jsonl", [{"input": HOSTILE}])
    target = HTTP | {"method": "get", "path": "/ask?v=1", "body": {"q": "{{ message }}", "s": "{{ session }}"}}
    result = talk(target, send=("{{ input }}",), dataset="rows.jsonl", pages={"/ask": {"text": "ok"}})
    assert result.replies == ["ok"]
    assert [(request.query, request.body) for request in result.requests] == [({"v": "1", "q": HOSTILE}, b"")]


def test_the_session_history_and_cookie_carry_a_conversation(talk):
    target = HTTP | {"session": "$.id", "body": {"id": "{{ session }}", "history": "{{ messages }}"}}
    first = Response({"text": "A", "id": "s1"}, headers={"Set-Cookie": "chat=7"})
    result = talk(target, first, {"text": "B"}, send=("one", "two"))
    assert [body["id"] for body in result.bodies] == [None, "s1"]
    assert [message["content"] for message in result.bodies[1]["history"]] == ["one", "A", "two"]
    assert result.posts[1].headers["Cookie"] == "chat=7"


def test_without_reply_the_whole_answer_is_the_reply(talk):
    stream = sse(["pl", ("ping", "1"), "ain", "[DONE]"])
    assert talk({"protocol": "http"}, Response("plain"), stream, send=("one", "two")).replies == ["plain"] * 2


@pytest.mark.parametrize(
    ("done", "last"),
    [
        (None, "[DONE]"),
        ("END", "END"),
        ("end", b"event: end\n\n"),
        ("end", {"type": "end"}),
        ("done", {"done": True}),
        ("$.meta.finished", {"meta": {"finished": "stop"}}),
    ],
)
def test_ways_to_end_a_stream(talk, done, last):
    events = [{"text": "A", "done": False, "meta": {"finished": None}}, "ping", {"text": "B"}, last, {"text": "late"}]
    assert talk(HTTP | ({"done": done} if done else {}), sse(events)).replies == ["AB"]


def test_a_stream_that_only_closes_points_to_done(talk):
    fault = talk(HTTP, sse([{"text": "A"}])).fault
    assert "say how in `done`" in fault["message"]
    assert fault["detail"] == "A"


@pytest.mark.parametrize("kind", ["other key", "null", "text", "stream"])
def test_a_reply_that_matches_nothing_is_infrastructure(talk, kind):
    replies = {
        "other key": {"a": 1},
        "null": {"text": None},
        "text": Response("a"),
        "stream": sse([{"a": 1}, "[DONE]"]),
    }
    assert "`reply: $.text` matches nothing" in talk(HTTP, replies[kind]).fault["message"]


def test_json_that_is_cut_is_named_as_such(talk):
    assert talk(HTTP, Response('{"text": "A')).fault["message"] == "the answer is not whole JSON"


def test_an_empty_reply_is_still_a_reply(talk):
    result = talk(HTTP, {"text": ""}, **{"assert": [{"contains": "x"}]})
    assert result.code == 1
    assert result.replies == [""]


def test_tool_calls_and_context_in_common_shapes(talk):
    tools = ["a", {"function": {"name": "b", "arguments": '{"n": 1}'}}, {"tool": "c", "input": {"n": 2}, "output": 3}]
    target = HTTP | {"tool_calls": "tools", "context": "$.sources[*].text"}
    [turn] = talk(target, {"text": "A", "tools": tools, "sources": [{"text": "x"}, {"text": "y"}]}).turns
    calls = [(call["name"], call["arguments"], call.get("result")) for call in turn["tool_calls"]]
    assert calls == [("a", {}, None), ("b", {"n": 1}, None), ("c", {"n": 2}, 3)]
    assert turn["context"] == ["x", "y"]


def test_a_body_that_names_an_unknown_value_is_refused_before_any_call(talk):
    result = talk(HTTP | {"body": {"q": "{{ mesage }}"}})
    assert result.code == 2
    assert result.requests == []
    assert "Did you mean `message`?" in result.run.log
