"""What a reply holds, or a setting asks for, is never passed over in silence."""

import pytest

from evalgate.base.records import Turn
from evalgate.targets.target import undo_strip_thinking
from tests.fakes.agent import completion, delta
from tests.fakes.server import Response, sse
from tests.suites import numbered, one, suite

CALL = {"prompt_tokens": 20, "completion_tokens": 10}
PRICE = {"input_per_mtok": 0, "output_per_mtok": 1}
NO_REFUND = {"called_tool": "refund", "not": True}


def tokens_of(run):
    return run.results["metrics"]["total_tokens"]


@pytest.mark.parametrize(
    ("answer", "tokens"),
    [
        (Response({"steps": [{"usage": CALL}] * 3}), 90),
        (sse([{"steps": [{"usage": CALL | {"completion_tokens": n}}]} for n in (1, 5, 10)] + ["[DONE]"]), 30),
        (sse([{"steps": [{"usage": CALL | {"completion_tokens": n}}]} for n in (10, 5)] + ["[DONE]"]), 55),
    ],
)
def test_the_usage_of_several_calls_adds_up_and_running_totals_do_not(talk, answer, tokens):
    run = talk({"protocol": "http", "usage": "$.steps[*].usage"}, answer, **{"assert": [{"max_tokens": 50}]}).run
    assert tokens_of(run) == tokens
    assert run.code == int(tokens > 50)


@pytest.mark.parametrize(
    "more",
    [
        {"total_tokens": 5030, "completion_tokens_details": {"reasoning_tokens": 5000}},
        {"total_tokens": 5030},
        {"completion_tokens_details": {"reasoning_tokens": 5000}},
        {"completion_tokens": 5010, "total_tokens": 5030, "completion_tokens_details": {"reasoning_tokens": 5000}},
    ],
)
def test_reasoning_is_counted_once_in_tokens_and_cost(talk, more):
    run = talk({"price": PRICE}, completion("4").body | {"usage": CALL | more}).run
    assert tokens_of(run) == 5030
    assert run.results["metrics"]["total_cost_usd"] == 0.00501


@pytest.mark.parametrize(("target", "check"), [({}, {"contains": "4"}), ({"price": PRICE}, "relevant")])
def test_a_cap_on_cost_without_a_price_is_refused(project, agent, target, check):
    project.config(suite(agent, one("4", check), target=target, judge={"url": agent.url}))
    run = project.run("--max-cost", 1)
    assert run.code == 2
    assert "Add `price" in run.log
    assert agent.posts == []


def test_a_cap_on_cost_stops_a_run_whose_target_counts_no_tokens(project, agent):
    agent.reply = lambda text: completion(text, usage=None)
    project.config(suite(agent, numbered(project, 25), target={"price": PRICE}, concurrency=1))
    run = project.run("--max-cost", 1)
    assert run.code == 3
    assert "`max_cost` cannot be enforced" in run.summary
    assert len(agent.posts) == 20


@pytest.mark.parametrize("answer", [Response({"status": "queued"}, 202), Response(b"", 204)])
def test_a_receipt_is_no_answer(talk, answer):
    assert "is a receipt, not an answer" in talk({"protocol": "http"}, answer).fault["message"]


@pytest.mark.parametrize(("target", "code"), [({}, 3), ({"strip_thinking": False}, 0)])
def test_unclosed_thinking_is_no_reply_unless_it_is_asked_for(project, agent, target, code):
    project.config(suite(agent, one("<think>Canberra", {"contains": "Canberra"}), target=target))
    assert project.run().code == code


@pytest.mark.parametrize(("strip", "code"), [(None, 1), (False, 0), (True, 1)])
@pytest.mark.parametrize("reply", ["<think>Canberra?</think>Sydney.", "Canberra?</think>Sydney."])
def test_thinking_is_removed_unless_it_is_asked_for(project, agent, reply, strip, code):
    target = {} if strip is None else {"strip_thinking": strip}
    project.config(suite(agent, one(reply, {"contains": "Canberra"}), target=target))
    assert project.run().code == code


def test_a_regrade_sees_the_thinking_that_was_stripped(project, agent):
    ban = one("<think>secret</think>4", {"contains": "secret", "not": True})
    project.config(suite(agent, ban, target={"strip_thinking": True}))
    assert project.run().code == 0
    project.config(suite(agent, ban, target={"strip_thinking": False}))
    assert project.run("--regrade", "evalgate-results").code == 1


@pytest.mark.parametrize("tag", ["think", "thinking", "reasoning", "thought"])
def test_a_stored_turn_loses_only_the_warning_about_thinking(tag):
    advice = "Set `strip_thinking: true` on the target to remove it, or `false` to keep it."
    thinking = f"Replies hold a `<{tag}>` block, which checks read as part of the answer. {advice}"
    other = f"Another warning. {advice}"
    assert undo_strip_thinking(Turn(message="hi", warnings=(thinking, other))).warnings == (other,)


@pytest.mark.parametrize(
    ("reason", "code"), [("abort", 1), ("MAX_TOKENS", 1), ("schema_enforcement_failed", 1), ("STOP", 0), ("odd", 3)]
)
def test_a_bad_ending_fails_succeeded_and_an_unknown_one_cannot_be_graded(talk, reason, code):
    run = talk({}, completion("4", finish_reason=reason), **{"assert": ["succeeded"]}).run
    assert run.code == code
    assert ("unknown finish reason `odd`" in run.summary) == (code == 3)


def test_an_unknown_ending_leaves_other_checks_alone(talk):
    assert talk({}, completion("4", finish_reason="odd")).code == 0


@pytest.mark.parametrize("streamed", [False, True])
def test_a_legacy_function_call_is_seen(talk, streamed):
    call = {"function_call": {"name": "refund", "arguments": "{}"}}
    whole = {"choices": [{"message": call, "finish_reason": "function_call"}]}
    assert talk({}, sse([delta(**call), "[DONE]"]) if streamed else whole, **{"assert": [NO_REFUND]}).code == 1


def test_two_calls_that_share_an_id_stay_two(talk):
    answer = {"calls": [{"id": "0", "name": "refund"}, {"id": "0", "name": "search"}]}
    assert talk({"protocol": "http", "tool_calls": "$.calls"}, answer, **{"assert": [NO_REFUND]}).code == 1


def test_an_http_targets_path_and_headers_are_rendered(project, serve):
    server = serve(lambda _: Response({"text": "4", "id": "s/1"}))
    project.write("rows.jsonl", [{"user": "a b/c?"}])
    target = {
        "protocol": "http",
        "url": f"{server.url}/api?v=1",
        "path": "/users/{{ row.user }}/chat?s={{ session }}",
        "headers": {"X-User": "{{ row.user }}", "X-Session": "{{ session }}", "X-Fixed": "1"},
        "reply": "$.text",
        "session": "$.id",
    }
    turns = [{"send": "a"}, {"send": "b", "assert": [{"equals": "4"}]}]
    project.config({"target": target, "evals": [{"id": "a", "dataset": "rows.jsonl", "turns": turns}]})
    assert project.run().code == 0
    sent = [(post.path, post.query, *map(post.headers.get, target["headers"])) for post in server.posts]
    path = "/api/users/a%20b%2Fc%3F/chat"
    assert sent == [(path, {"v": "1"}, "a b/c?", None, "1"), (path, {"v": "1", "s": "s/1"}, "a b/c?", "s/1", "1")]


def test_a_cell_cannot_add_a_header(project, serve):
    server = serve(lambda _: Response("4"))
    project.write("rows.jsonl", [{"input": "a", "user": "a\r\nX-Admin: 1"}])
    target = {"protocol": "http", "headers": {"X-User": "{{ row.user }}"}}
    project.config(suite(server, {"id": "a", "dataset": "rows.jsonl", "assert": [{"equals": "4"}]}, target=target))
    assert project.run().code == 3
    assert server.posts == []


@pytest.mark.parametrize(
    "target", [{"headers": {"X-User": "{{ row.user }}"}}, {"body": {"user": "{{ session }}"}}, {"path": "/{{row.a}}"}]
)
def test_a_template_that_would_not_be_rendered_is_refused(talk, target):
    run = talk(target).run
    assert run.code == 2
    assert f"its `{next(iter(target))}` names" in run.log


@pytest.mark.parametrize(
    ("key", "column", "code"), [("system", "land", 2), ("system", "x", 0), ("system_file", "land", 0)]
)
def test_braces_in_a_prompt_are_refused_only_where_they_name_a_column(project, agent, key, column, code):
    project.write("rows.jsonl", [{"input": "4", column: "Oz"}])
    project.write("prompt.md", "Serve {{ land }}.")
    target = {key: "Serve {{ land }}." if key == "system" else "prompt.md"}
    project.config(suite(agent, {"id": "a", "dataset": "rows.jsonl", "assert": [{"equals": "4"}]}, target=target))
    assert project.run().code == code


def test_tool_results_that_a_protocol_cannot_take_are_warned_of(talk):
    assert "`tool_results` is not used" in talk({"protocol": "http"}, Response("4"), tool_results={"a": 1}).run.summary


@pytest.mark.parametrize(
    ("steps", "arguments", "code"),
    [
        ([{"tool": "refund", "tool_input": {"order": 42}}], {"order": 42}, 1),
        ([{"name": "refund", "fields": {"order": 42}}], {"order": 42}, 3),
        (["refund"], {"order": 42}, 3),
        (["look"], {"order": 42}, 0),
        ('["refund"]', None, 1),
        ("look, refund", None, 1),
        (["refund(order=42)"], None, 3),
        (["re\u200bfund"], None, 1),
        ([{"name": "refund "}], None, 1),
    ],
)
def test_a_ban_does_not_pass_on_a_call_that_was_not_understood(talk, steps, arguments, code):
    ban = NO_REFUND | ({"with": arguments} if arguments else {})
    assert talk({"protocol": "http", "tool_calls": "$.steps"}, {"steps": steps}, **{"assert": [ban]}).code == code


@pytest.mark.parametrize(
    "answer", [completion("4", finish_reason="tool_calls"), completion([{"type": "tool_use", "name": "refund"}])]
)
def test_a_reply_that_hints_at_calls_and_shows_none_leaves_a_ban_ungraded(talk, answer):
    assert talk({}, answer, **{"assert": [NO_REFUND]}).code == 3
    assert talk({}, answer).code == 0


def test_a_usage_of_nothing_passes_no_budget(talk):
    assert talk({}, completion("4", usage=(0, 0)), **{"assert": [{"max_tokens": 9}]}).code == 3


def test_a_tag_that_no_eval_has_is_named(project, agent):
    project.config(suite(agent, one(tags=["smoke"]), one(id="two", tags=["safety"])))
    assert "No eval has the tag `safty`. Did you mean `safety`" in project.run("--tag", "smoke", "--tag", "safty").log


def test_a_credential_from_a_row_is_masked(project, serve):
    server = serve(lambda request: Response(str(request.headers), 400))
    project.write("rows.csv", "input,key\nhi,ROWSECRET123\n")
    target = {"protocol": "http", "headers": {"x-api-key": "{{ row.key }}"}}
    project.config(suite(server, {"id": "a", "dataset": "rows.csv", "assert": [{"contains": "x"}]}, target=target))
    assert "ROWSECRET123" not in project.run().everything
    assert server.posts[0].headers["x-api-key"] == "ROWSECRET123"
