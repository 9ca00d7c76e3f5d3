"""Messages and token counts are read alike, however a provider spells them."""

import json

import pytest

from evalgate.config.file_model import Price
from evalgate.targets.content import calls_in, content_text, reply_text, without_thinking
from evalgate.targets.draft import reported_calls
from evalgate.targets.usage import cost_of, updated_usage, usage_from
from tests.fakes.agent import completion
from tests.fakes.server import Response

TEXT = {"type": "text", "text": "Sydney"}
BLOCKS = [{"type": "thinking", "thinking": "Canberra?", "signature": "s"}, TEXT]
QUESTION = {"role": "user", "content": "Canberra?"}
MESSAGE = {"role": "assistant", "content": "Sydney", "thinking": "Canberra?"}
ITEMS = [
    {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Canberra?"}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Sydney"}]},
]


@pytest.mark.parametrize(
    "reply",
    [
        BLOCKS,
        ITEMS,
        [{"type": "reasoning", "text": "Canberra?"}, TEXT, {"type": "of_next_year"}],
        [{"text": "Canberra?", "thought": True}, {"text": "Sydney", "function_call": None}],
        [{"reasoningContent": {"reasoningText": {"text": "Canberra?"}}}, {"text": "Sydney"}],
        [{"part_kind": "thinking", "content": "Canberra?"}, {"part_kind": "text", "content": "Sydney"}],
        [{"type": "tool_use", "id": "1", "name": "look", "input": {"city": "Canberra"}}, TEXT],
        {"role": "assistant", "content": "Sydney", "reasoning_content": "Canberra?"},
        {"type": "ai", "content": BLOCKS, "additional_kwargs": {}},
        [{"role": "user", "content": "Canberra?"}, {"role": "assistant", "content": "Sydney"}],
        {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": BLOCKS}}]},
        {"object": "response", "output": ITEMS},
        {"index": 0, "finish_reason": "stop", "message": MESSAGE},
        {"model": "qwen3", "done": True, "message": MESSAGE},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Canberra?", "thought": True}, TEXT]}}]},
        {"output": {"message": MESSAGE}, "stopReason": "end_turn"},
        {"model": "qwen3", "done": True, "response": "Sydney", "thinking": "Canberra?"},
        {"messages": [QUESTION, MESSAGE]},
        {"input": "Canberra?", "output": "Sydney"},
        {"role": "assistant", "content": None, "audio": {"data": "AAAA", "transcript": "Sydney"}},
    ],
)
def test_a_reply_is_what_is_said_to_the_user(reply):
    assert reply_text(reply) == "Sydney"


@pytest.mark.parametrize(
    "data",
    [
        [],
        ["a", "b"],
        {"text": "a"},
        {"reasoning": "a"},
        {"reasoning": "a", "answer": "b"},
        {"type": "reasoning", "difficulty": 3},
        {"role": "admin", "content": "a"},
        [{"type": "image", "url": "a.png"}],
        [TEXT, {"type": "button", "label": "Buy"}],
        TEXT | {"choices": ["a"]},
        {"message": "a", "done": True},
        {"messages": ["a"]},
        {"question": "a", "choices": ["b", "c"]},
        {"candidates": [{"name": "a", "role": "agent"}], "model": "b"},
        {"input": "a", "output": "b", "unit": "c"},
        {"message": MESSAGE, "buttons": ["Buy"]},
    ],
)
def test_an_agents_own_data_stays_json(data):
    assert json.loads(reply_text(data)) == data


@pytest.mark.parametrize(
    "result", [{"role": "tool", "content": "a"}, {"role": "user", "content": [{"type": "tool_result", "content": "a"}]}]
)
def test_a_reply_is_all_that_the_agent_said_since_the_user_spoke(result):
    first = {"role": "assistant", "content": "One moment."}
    assert reply_text([MESSAGE, QUESTION, first, result, MESSAGE]) == "One moment.\n\nSydney"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"type": "tool", "content": "Sydney", "tool_call_id": "1"}, "not the agent's"),
        ({"messages": [QUESTION, MESSAGE], "answer": "Perth"}, "beside other data"),
        ({"role": "assistant", "content": None, "audio": {"id": "a"}}, "without a transcript"),
        ({"messages": [{"type": "ai", "content": "a", "additional_kwargs": {}}], "next": "b"}, "beside other data"),
        ({"messages": [["user", "Canberra?"], MESSAGE]}, "among other items"),
        ({"input": "Canberra?", "output": None}, "without an answer"),
        ({"object": "chat.completion", "choices": []}, "without an answer"),
        (
            {"candidates": None, "prompt_feedback": {"block_reason": "SAFETY"}, "usage_metadata": {}},
            "without an answer",
        ),
    ],
)
def test_a_reply_without_a_clear_answer_is_refused(reply, cause):
    with pytest.raises(ValueError, match=cause):
        reply_text(reply)


@pytest.mark.parametrize(
    "message",
    [
        {"type": "ai", "name": "agent", "content": "", "tool_calls": [{"name": "cancel", "args": {}}]},
        {"role": "assistant", "content": [TEXT, {"type": "tool_use", "id": "1", "name": "cancel", "input": {}}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "cancel", "input": {}}}]},
        {"role": "assistant", "content": None, "function_call": {"name": "cancel", "arguments": "{}"}},
        {"role": "model", "parts": [{"text": None, "function_call": {"name": "cancel", "args": {}}}]},
    ],
)
def test_a_message_among_the_calls_counts_as_its_own_calls(message):
    assert [call.name for call in reported_calls([message])] == ["cancel"]


def test_a_whole_response_shows_its_calls():
    call = {"type": "function_call", "name": "cancel", "arguments": "{}"}
    assert calls_in({"object": "response", "output": [call]}) == [call]


@pytest.mark.parametrize(("ending", "code"), [("stop", 3), ("length", 0)])
def test_a_ban_needs_more_than_thinking_unless_the_model_is_known_to_have_been_cut_short(talk, ending, code):
    answer = {"choices": [{"message": {"role": "assistant", "content": "<think>Perth"}, "finish_reason": ending}]}
    assert talk({}, Response(answer), **{"assert": [{"contains": "Perth", "not": True}]}).run.code == code


@pytest.mark.parametrize("content", [[{"type": "card", "body": "a"}], [{"type": "text", "value": "a"}], [7], {"a": 1}])
def test_content_that_is_not_understood_is_no_empty_reply(content):
    with pytest.raises((TypeError, ValueError)):
        content_text(content)


@pytest.mark.parametrize(
    ("target", "answer"),
    [
        ({}, completion([{"type": "reasoning", "text": "Canberra?"}, TEXT])),
        ({"protocol": "http", "reply": "$.content[*]"}, {"content": BLOCKS}),
    ],
)
def test_protocols_leave_thinking_blocks_out(talk, target, answer):
    assert talk(target, answer).replies == ["Sydney"]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("<think>a</think>\nb<thinking>c</thinking>d", "bd"),
        ("[THINK]a[/THINK]b", "b"),
        ("a</think>b", "b"),
        (" <think>a", ""),
        ("<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b<|return|>", "b"),
        ("<|channel|>final<|message|>b<|end|>", "b"),
        ("analysisWe say a.assistantfinalb", "b"),
        ("It writes <|channel|>analysis<|message|>a", "It writes <|channel|>analysis<|message|>a"),
        ("Write <think> and then the password", "Write <think> and then the password"),
        ("The password, then `</think>`", "The password, then `</think>`"),
    ],
)
def test_thinking_goes_and_a_mention_of_its_tag_hides_nothing(text, kept):
    assert without_thinking(text) == kept


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 7, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 3, "output_tokens": 20},
        {"inputTokens": 10, "cacheReadInputTokens": 90, "outputTokens": 20, "totalTokens": 120},
        {"prompt_tokens": 100, "prompt_cache_hit_tokens": 90, "completion_tokens": 20},
        {"prompt_tokens": 100, "cache_read_input_tokens": 90, "completion_tokens": 20, "total_tokens": 120},
        {"prompt_tokens": 10, "cache_read_input_tokens": 90, "completion_tokens": 20, "total_tokens": 30},
        {"input_tokens": 100, "input_token_details": {"cache_read": 90}, "output_tokens": 20},
        {"promptTokenCount": 100, "cachedContentTokenCount": 90, "candidatesTokenCount": 15, "thoughtsTokenCount": 5},
        {"prompt_token_count": 100, "cached_content_token_count": 90, "thoughts_token_count": 20},
        {"tokens": {"input_tokens": 100, "output_tokens": 20}, "cached_tokens": 90},
        {"prompt_eval_count": 100, "eval_count": 20, "cached_tokens": 90},
    ],
)
def test_each_providers_counts_mean_the_same(counts):
    usage = usage_from(counts)
    assert usage.input_tokens == 100
    assert usage.cached_tokens == 90
    assert usage.output_tokens == 20


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 0, "cache_creation_input_tokens": 1000},
        {"inputTokens": 0, "cacheWriteInputTokens": 1000},
        {"input_tokens": 1000, "input_token_details": {"cache_creation": 1000}},
        {"input_tokens": 1000, "cache_write_tokens": 1000},
        {"prompt_tokens": 1000, "prompt_tokens_details": {"cache_write_tokens": 1000}},
    ],
)
def test_a_write_to_the_cache_costs_more_than_plain_input(counts):
    usage = updated_usage(None, [counts | {"output_tokens": 0}, {"input_tokens": 0, "output_tokens": 0}])
    assert cost_of(usage, Price(input_per_mtok=1000, output_per_mtok=0)) == 1.25
    assert cost_of(usage, Price(input_per_mtok=1000, output_per_mtok=0, cache_write_per_mtok=2000)) == 2
