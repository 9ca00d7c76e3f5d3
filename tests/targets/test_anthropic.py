from tests.fakes.server import sse
from tests.targets.samples import ARGUMENTS, REPLY, SAMPLES, block

ANTHROPIC = {"protocol": "anthropic"}
CALLING = SAMPLES["anthropic"]
DONE = {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"}


def test_a_request_has_the_key_the_version_and_a_token_limit(talk):
    result = talk(ANTHROPIC | {"model": "m", "system": "Be brief.", "api_key": "sk-secret"}, DONE)
    [request] = result.posts
    assert request.path == "/v1/messages"
    assert request.headers["x-api-key"] == "sk-secret"
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert request.headers["Authorization"] is None
    messages = [{"role": "user", "content": "hi"}]
    assert request.json == {"model": "m", "max_tokens": 4096, "system": "Be brief.", "messages": messages}


def test_a_tool_result_goes_back_after_the_signed_thinking(talk):
    deltas = {"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": "sig"}
    events = [CALLING.events[0], *block(9, {"type": "thinking", "thinking": ""}, *deltas), *CALLING.events[1:]]
    result = talk(ANTHROPIC, sse(events), DONE, tool_results={"refund": "ok"})
    _, called, answered = result.bodies[1]["messages"]
    assert called["content"] == [
        {"type": "thinking", "thinking": "Hm.", "signature": "sig"},
        {"type": "text", "text": REPLY},
        {"type": "tool_use", "id": "c1", "name": "refund", "input": ARGUMENTS},
    ]
    assert answered == {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}]}
    assert result.replies == ["Done."]


def test_open_calls_and_empty_replies_stay_out_of_the_history(talk):
    empty = {"content": [{"type": "text", "text": ""}]}
    result = talk(ANTHROPIC, CALLING.document, empty, DONE, send=("one", "two", "three"))
    contents = [message["content"] for message in result.bodies[2]["messages"]]
    assert contents == ["one", [{"type": "text", "text": REPLY}], "two", "three"]


def test_a_server_tool_is_recorded_with_its_result(talk):
    used = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "oslo"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": ["a page"]}
    [turn] = talk(ANTHROPIC, {"content": [used, found], "stop_reason": "max_tokens"}).turns
    assert turn["tool_calls"][0]["result"] == ["a page"]
    assert turn["cut_short"] == "max_tokens"
