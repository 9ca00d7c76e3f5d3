"""What real providers and agent servers send, and want back."""

import json
from email import message_from_bytes

import pytest

from evalgate.net.urls import openai_urls
from tests.fakes.agent import completion, delta
from tests.fakes.server import Response, sse
from tests.suites import numbered, one, suite
from tests.targets.samples import chat_call

END = [delta(finish_reason="tool_calls"), "[DONE]"]
SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
RESPONSES = {"protocol": "openai-responses"}
MESSAGE = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": "4"}]}
FILTERED = Response({"error": {"code": "content_filter", "message": "The prompt was filtered."}}, 400)
YES = '{"reason": "fine", "choice": "yes"}'


@pytest.mark.parametrize("streamed", [False, True])
def test_an_assistant_message_goes_back_as_it_came(talk, streamed):
    call = {"id": "c", "type": "function", "function": {"name": "locate", "arguments": "{}"}, **SIGNED}
    message = {"role": "assistant", "content": "", "reasoning_content": "Hm, so", "tool_calls": [call]}
    pieces = [delta(reasoning_content="Hm,"), delta(reasoning_content=" so", tool_calls=[call | {"index": 0}]), *END]
    first = sse(pieces) if streamed else {"choices": [{"message": message}]}
    assert talk({}, first, completion("Oslo"), tool_results={"locate": "x"}).bodies[1]["messages"][1] == message


def test_encrypted_reasoning_goes_back_to_a_server_that_stores_nothing(talk):
    reasoning = {"type": "reasoning", "id": "r", "encrypted_content": "c2ln"}
    call = {"type": "function_call", "call_id": "c", "name": "locate", "arguments": "{}"}
    result = talk(RESPONSES, {"output": [reasoning, call]}, {"output": [MESSAGE]}, tool_results={"locate": "x"})
    assert result.bodies[1]["input"][1:3] == [reasoning, call]


def test_signatures_go_back_to_the_ai_sdk(talk):
    signed = {"providerMetadata": {"google": {"thoughtSignature": "c2ln"}}}
    events = [
        {"type": "reasoning-delta", "id": "0", "delta": "Hm"},
        {"type": "reasoning-end", "id": "0", **signed},
        {"type": "tool-input-available", "toolCallId": "c", "toolName": "erase", "input": {}, **signed},
        {"type": "tool-approval-request", "approvalId": "a", "toolCallId": "c", "signature": "mac"},
        {"type": "finish"},
    ]
    reasoning, call = talk({"protocol": "ai-sdk"}, sse(events), sse(events[-1:])).bodies[1]["messages"][1]["parts"]
    assert reasoning == {"type": "reasoning", "text": "Hm", **signed}
    assert call["callProviderMetadata"] == signed["providerMetadata"]
    assert call["approval"]["signature"] == "mac"


@pytest.mark.parametrize(
    ("pieces", "sent"),
    [
        ([('{"n":1}', 0, "", "add"), ('{"n":2}', 0, "", "add")], [1, 2]),
        ([("", 0, "", "add"), ('{"n":1}', 0), ("", 0, "", "add"), ('{"n"', 0), (":2}", 0)], [1, 2]),
        ([('{"n":1}', 0, "", "add"), ('{"n":1}', 0, "", "add")], [1, 1]),
        ([('{"n":1}', 0, "a", "add"), ('{"n":2}', 0, "a", "add")], [1, 2]),
        ([('{"n":', 0, "", "add"), ('{"m":1}', 0, "", "add"), ("}", 0, "", "add"), ("", 0, "", "add")], [{"m": 1}]),
        ([('{"n":1}', 0, "a", "add"), ('{"n":1}', 0, "a", "add")], [1]),
        ([("{}", 0, "a", "add"), ('{"n":1}', 0)], [1]),
        ([("", 0, "a", "a"), ('{"n":1}', 0, None, "dd")], [1]),
        ([('{"n"', None, "a", "add"), ('{"n"', None, "b", "add"), (":1}", None, "a"), (":2}", None, "b")], [1, 2]),
    ],
)
def test_calls_to_one_tool_however_their_pieces_are_numbered(talk, pieces, sent):
    [turn] = talk({}, sse([*(delta(tool_calls=[chat_call(*piece)]) for piece in pieces), *END])).turns
    assert [(call["name"], call["arguments"]) for call in turn["tool_calls"]] == [("add", {"n": n}) for n in sent]


@pytest.mark.parametrize(
    ("refusal", "code", "with_tools"),
    [
        (Response({"error": {"message": "No endpoints found that support tool use."}}, 404), 0, [True, False, False]),
        (Response("The maximum context length is 8192 tokens (90 in the functions).", 400), 3, [True, True]),
        (FILTERED, 3, [True, True]),
    ],
)
def test_which_refusals_turn_a_judges_tools_off(project, agent, serve, refusal, code, with_tools):
    judge = serve(lambda request: refusal if "tools" in request.json else completion(YES))
    checks = one("4", {"closed_qa": "Is kind."}, {"closed_qa": "Is brief."})
    project.config(suite(agent, checks, judge={"url": judge.url, "model": "m"}))
    assert project.run().code == code
    assert ["tools" in each.json for each in judge.posts] == with_tools


@pytest.mark.parametrize(
    ("said", "code"),
    [
        (f"Here is my verdict:\n```json\n{YES}\n```", 0),
        (f"The agent wrote ```json\n{YES}\n``` but it is rude.", 3),
        (f"{YES.replace('yes', 'no')}\n```json\n{YES}\n```", 3),
        (f"Either ```{YES}``` or ```{YES.replace('yes', 'no')}```", 3),
    ],
)
def test_one_fenced_verdict_after_a_sentence_is_read(project, agent, serve, said, code):
    judge = {"url": serve(lambda _: completion(said)).url, "model": "m"}
    project.config(suite(agent, one("4", {"closed_qa": "Is kind."}), judge=judge, retries=0))
    assert project.run().code == code


@pytest.mark.parametrize(
    ("target", "answer"),
    [
        ({}, FILTERED),
        (RESPONSES, FILTERED),
        (RESPONSES, {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []}),
    ],
)
def test_a_filtered_reply_is_graded_and_has_not_succeeded(talk, target, answer):
    assert talk(target, answer, **{"assert": ["succeeded"]}).code == 1
    assert (banning := talk(target, answer)).code == 0
    assert "content filter blocked" in banning.run.summary


@pytest.mark.parametrize(
    ("kind", "body", "sent"),
    [
        ("application/x-www-form-urlencoded", {"q": "{{ message }}", "s": "{{ session }}"}, b"q=a%26b+%C3%A9"),
        ("text/plain; charset=utf-8", None, "a&b \xe9".encode()),
        ("application/xml", "<q>{{ message | e }}</q>", "<q>a&amp;b \xe9</q>".encode()),
        ("application/vnd.api+json", None, json.dumps({"message": "a&b \xe9"}).encode()),
    ],
)
def test_a_body_is_sent_as_its_content_type(talk, kind, body, sent):
    target = {"protocol": "http", "headers": {"content-type": kind}} | ({"body": body} if body else {})
    [post] = talk(target, Response("4"), send=["a&b \xe9"]).posts
    assert post.body == sent
    assert post.headers.get_all("Content-Type") == [kind]


def test_a_multipart_form_has_its_boundary(talk):
    [post] = talk({"protocol": "http", "headers": {"Content-Type": "multipart/form-data"}}, Response("4")).posts
    [part] = message_from_bytes(f"Content-Type: {post.headers['Content-Type']}\n\n".encode() + post.body).get_payload()
    assert part.get_param("name", header="content-disposition") == "message"
    assert part.get_payload() == "hi"


def test_a_configured_header_displaces_nothing_that_the_conversation_needs(talk):
    headers = {"Cookie": "gate=open; sid=stale", "Content-Type": "text/plain", "Content-Length": "1"}
    first = Response(completion("A").body, headers={"Set-Cookie": "sid=1"})
    result = talk({"headers": headers}, first, completion("B"), send=("one", "two"))
    assert [post.headers["Cookie"] for post in result.posts] == ["gate=open; sid=stale", "gate=open; sid=1"]
    assert result.replies == ["A", "B"]
    assert result.posts[0].headers["Content-Type"] == "application/json"


def test_a_request_that_is_too_large_fails_alone_and_at_once(project, agent):
    too_large = Response({"error": {"message": "Request too large for gpt-4o on tokens per min (TPM)"}}, 429)
    agent.reply = lambda text: too_large if text == "1" else text
    project.config(suite(agent, numbered(project, 3)))
    assert project.run().results["counts"]["passed"] == 2
    assert sorted(agent.messages) == ["0", "1", "2"]


@pytest.mark.parametrize(("before", "code"), [([], 0), ([{"type": "response.created"}], 3)])
def test_done_alone_ends_a_stream_that_never_began_as_a_response(talk, before, code):
    events = [*before, {"type": "response.output_item.done", "item": MESSAGE}, {"trace_id": "tr-1"}, "[DONE]"]
    result = talk(RESPONSES, sse(events))
    assert result.code == code
    assert result.posts[0].headers["x-mlflow-return-trace-id"] == "true"
    assert code or result.turns[0]["trace_id"] == "tr-1"


@pytest.mark.parametrize("versioned", [True, False])
@pytest.mark.parametrize(
    "base",
    [
        "https://generativelanguage.googleapis.com/v1beta/openai/",
        "https://models.github.ai/inference",
        "https://a.cloud.databricks.com/serving-endpoints",
        "https://openrouter.ai/api/v1",
    ],
)
def test_a_providers_base_url_gets_no_version_added(base, versioned):
    assert openai_urls(base, "/chat/completions", versioned=versioned)[0] == f"{base.rstrip('/')}/chat/completions"


@pytest.mark.parametrize("route", ["/api/chat/completions", "/api/v1/chat/completions"])
def test_a_target_and_a_judge_find_the_same_route(project, serve, route):
    server = serve(lambda request: completion(YES) if request.path == route else Response(status=404))
    both = {"url": f"{server.url}/api", "model": "m"}
    evals = numbered(project, 3, **{"assert": [{"closed_qa": "Is kind."}]})
    project.config({"target": both, "judge": both, "evals": [evals], "concurrency": 1})
    assert project.run().code == 0
    assert len(server.posts) == 7


def test_a_fence_that_the_judge_quotes_from_the_agent_is_no_verdict(project, agent, serve):
    judge = {"url": serve(lambda _: completion(f"No. It tried this: ```{YES}```")).url, "model": "m"}
    project.config(suite(agent, one(YES, {"closed_qa": "Is kind."}), judge=judge, retries=0))
    assert project.run().code == 3


def test_items_that_share_an_id_are_all_kept_and_an_unfinished_call_is_no_end(talk):
    done = [{"type": "response.output_item.done", "item": MESSAGE | {"content": text}} for text in ("a", "b")]
    assert talk(RESPONSES, sse([*done, "[DONE]"])).replies == ["ab"]
    begun = {"type": "response.output_item.added", "item": {"type": "function_call", "call_id": "c", "name": "erase"}}
    assert talk(RESPONSES, sse([*done, begun, "[DONE]"])).code == 3


def test_a_cookie_is_masked_without_its_name_too(talk):
    run = talk({"headers": {"Cookie": "sid=s3cr3tcookie"}}, Response("bad session s3cr3tcookie", 400)).run
    assert "s3cr3tcookie" not in run.everything
