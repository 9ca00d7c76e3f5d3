"""From spans to evidence, and the rule for when they are enough."""

import base64
import json

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from evalgate.base.outcome import Transcript
from evalgate.base.records import ToolCall, Turn, Usage
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check
from evalgate.checks.evaluation import evaluate
from evalgate.traces.conventions import operation_of
from evalgate.traces.late import late_evidence, with_late_evidence
from evalgate.traces.otlp import spans_in_json, spans_in_protobuf
from evalgate.traces.reader import read_trace, with_evidence
from evalgate.traces.receiver import Receiver
from evalgate.traces.tree import Tree
from tests.traces.spans import PARENT, TRACE, GenAI, OpenInference, call_of, ended, export, run_of
from tests.traces.spans import span as new_span

conventions = pytest.mark.parametrize("convention", [GenAI, OpenInference])
DELEGATES = ["lookup", ("ask_clerk", ["refund"])]


def read(spans, **reported):
    turn = Turn(message="hello", **{"reply": "Done."} | reported)
    tree = Tree(map(operation_of, spans_in_json(export(spans))))
    return with_evidence(turn, read_trace(tree, PARENT, turn), TRACE)


def names(turn):
    return [call.name for call in turn.seen_calls]


def ban_passes(tool, turn):
    spec = Assertion.model_validate({"called_tool": tool, "not": True})
    return evaluate(Check(spec, tool), Transcript([turn]), 0).passed


def with_attribute(span, key, value):
    """Without it, for None."""
    pairs = [pair for pair in span["attributes"] if pair["key"] != key]
    if value is not None:
        pairs.append({"key": key, "value": {"stringValue": value}})
    return span | {"attributes": pairs}


@conventions
@pytest.mark.parametrize("tool_spans", [True, False])
def test_a_sub_agents_calls_and_tokens_count(convention, tool_spans):
    turn = read(run_of(DELEGATES, convention=convention, tool_spans=tool_spans))
    assert [call.name for call in turn.tool_calls] == ["lookup", "ask_clerk", "refund"]
    assert {(json.dumps(call.arguments), call.result) for call in turn.tool_calls} == {('{"order": "7"}', "ok")}
    assert turn.usage.total == 550


def test_steps_are_a_tree():
    steps = read(run_of([("ask_clerk", [])])).trace.steps
    assert [(step.depth, step.kind) for step in steps] == [
        (0, "agent"), (1, "model"), (1, "tool"), (2, "agent"), (3, "model"), (1, "model"),
    ]  # fmt: skip


@conventions
def test_no_single_span_can_be_lost_unnoticed_and_take_a_call_or_tokens_with_it(convention):
    spans = run_of(DELEGATES, convention=convention)
    for lost in spans:
        turn = read([span for span in spans if span is not lost])
        assert turn.trace.gap or (names(turn), turn.usage.total) == (["lookup", "ask_clerk", "refund"], 550)


@pytest.mark.parametrize(
    ("damage", "gap"),
    [
        (lambda span: span | {"droppedAttributesCount": 1}, "lost attributes"),
        (lambda span: with_attribute(span, "gen_ai.output.messages", '[{"role": "assis'), "cannot be read"),
        (lambda span: with_attribute(span, "gen_ai.output.messages", None), "record content"),
        (lambda span: with_attribute(span, "gen_ai.operation.name", None), "no model call"),
        (lambda span: span | {"endTimeUnixNano": "0"}, "still open"),
        (lambda span: span | {"parentSpanId": "ef" * 8}, "parent is missing"),
        (lambda span: span | {"parentSpanId": span["spanId"]}, "parent is missing"),
    ],
)
def test_a_ban_cannot_pass_on_a_damaged_trace_even_if_the_reply_reports_its_calls(damage, gap):
    turn = read([damage(GenAI.model(PARENT, "hello", []))], tool_calls=())
    assert gap in turn.trace.gap
    assert ban_passes("refund", turn) is None
    assert turn.usage is None


TRIPPED = {"status": {"code": 2, "message": "Guardrail tripwire triggered"}}
SILENT = {"openinference.span.kind": "LLM"}


def guarded(work, **ending):
    """An agent that does this work while a guardrail's own agent answers."""
    agent = OpenInference.agent(PARENT, "desk")
    return [*run_of([], agent["spanId"]), *work(agent["spanId"]), ended(agent) | ending]


@pytest.mark.parametrize(
    ("attributes", "ending"),
    [(SILENT, TRIPPED), (SILENT | {"llm.input_messages.0.message.role": "user"}, {})],
    ids=["inside a failure", "with its prompt"],
)
def test_a_cancelled_model_call_asked_for_no_tool_and_its_tokens_are_unknown(attributes, ending):
    turn = read(guarded(lambda agent: [new_span("response", agent, attributes)], **ending))
    assert ban_passes("refund", turn)
    assert turn.usage is None


@pytest.mark.parametrize(("attributes", "ending"), [(SILENT, {}), (SILENT | {"output.value": "?"}, TRIPPED)])
def test_a_model_call_that_records_no_content_is_not_taken_for_a_cancelled_one(attributes, ending):
    turn = read(guarded(lambda agent: [new_span("response", agent, attributes)], **ending))
    assert "record content" in turn.trace.gap


def test_a_trace_whose_only_model_call_failed_is_graded():
    assert ban_passes("refund", read([new_span("response", PARENT, SILENT, status={"code": 2})]))


@pytest.mark.parametrize(("ending", "passes"), [(TRIPPED, True), ({}, None)])
def test_a_call_needs_no_answer_if_a_guardrail_stopped_the_agent(ending, passes):
    turn = read(guarded(lambda agent: [OpenInference.model(agent, "hello", [], call_of("lookup"))], **ending))
    assert ban_passes("refund", turn) is passes
    assert ban_passes("lookup", turn) is False


def test_a_streamed_chat_completion_of_the_agents_sdk_is_read():
    def streamed(item, given):
        response = {"id": "__fake_id__", "object": "response", "output": [item]}
        return new_span("generation", PARENT, SILENT | given | {"output.value": json.dumps([response])})

    asks = streamed({"type": "function_call", "call_id": "c1", "name": "lookup", "arguments": '{"order": "7"}'}, {})
    result = {"llm.input_messages.0.message.tool_call_id": "c1", "llm.input_messages.0.message.content": "ok"}
    answers = streamed({"type": "message", "content": [{"type": "output_text", "text": "Done."}]}, result)
    assert read([asks, answers]).tool_calls == (
        ToolCall(name="lookup", id="c1", arguments={"order": "7"}, result="ok"),
    )


def test_a_call_that_the_reply_reports_too_counts_once():
    reported = (ToolCall(name="lookup", id="own", arguments={"order": "7"}), ToolCall(name="audit", arguments={}))
    assert names(read(run_of(["lookup"]), tool_calls=reported)) == ["lookup", "audit"]


def test_what_was_read_from_a_cache_or_written_to_it_is_summed_though_most_calls_do_not_name_it():
    first, *others = run_of(["lookup"])
    first = with_attribute(first, "gen_ai.usage.cache_read.input_tokens", "60")
    first = with_attribute(first, "gen_ai.usage.cache_creation.input_tokens", "30")
    turn = read([first, *others])
    late = late_evidence(map(operation_of, spans_in_json(export(run_of([])))))
    usage = with_late_evidence(turn, late).usage
    assert usage == Usage(input_tokens=300, cached_tokens=60, cache_write_tokens=30, output_tokens=30)


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"id": "faq", "content": "5 days"}]'},
        {
            "openinference.span.kind": "RETRIEVER",
            "retrieval.documents.0.document.id": "faq",
            "retrieval.documents.0.document.content": "5 days",
        },
    ],
)
def test_retrieved_documents_are_the_context(attributes):
    assert read([new_span("search", PARENT, attributes), *run_of([])]).context == [{"id": "faq", "text": "5 days"}]


def test_a_models_thinking_is_no_part_of_what_it_said():
    attributes = {"openinference.span.kind": "LLM"}
    for index, (kind, text) in enumerate([("reasoning", "Hm."), ("text", "Done.")]):
        part = f"llm.output_messages.0.message.contents.{index}.message_content"
        attributes |= {f"{part}.type": kind, f"{part}.text": text}
    [model_call] = spans_in_json(export([new_span("generation", PARENT, attributes)]))
    assert operation_of(model_call).text == "Done."


def test_tokens_that_a_model_call_does_not_give_are_unknown():
    first, *others = run_of(["lookup"])
    assert read([with_attribute(first, "gen_ai.usage.input_tokens", "-5"), *others]).usage is None


@pytest.mark.parametrize("place", ["inside", "beside"])
@conventions
def test_a_model_call_that_two_instrumentors_traced_counts_once(place, convention):
    outer = convention.model(PARENT, "hello", [], scope="framework")
    inner = GenAI.model(outer["spanId"] if place == "inside" else PARENT, "hello", [], scope="client")
    if convention is GenAI:
        outer, inner = (with_attribute(span, "gen_ai.response.id", "r1") for span in (outer, inner))
    assert read([inner, ended(outer)]).usage.total == 110


def test_a_tool_call_that_two_instrumentors_traced_counts_once():
    call = call_of("lookup")
    asks, ran = GenAI.model(PARENT, "hello", [], call), GenAI.tool(PARENT, call)
    twin = OpenInference.tool(PARENT, call, scope="other")
    turn = read([asks, twin, ended(ran), GenAI.model(PARENT, "hello", [call])])
    assert [call.name for call in turn.tool_calls] == ["lookup"]


def test_a_lost_request_is_seen_in_the_next_prompt_though_another_call_has_its_id():
    first = call_of("refund")
    second = first | {"arguments": {"order": "8"}}
    turn = read([GenAI.model(PARENT, "hello", [], first), GenAI.model(PARENT, "hello", [first, second])])
    assert [call.arguments["order"] for call in turn.seen_calls] == ["7", "8"]
    assert turn.trace.gap


def test_a_server_that_gives_every_response_one_id_still_has_all_its_tokens_counted():
    spans = [with_attribute(span, "gen_ai.response.id", "r1") for span in run_of(DELEGATES)]
    assert read(spans).usage.total == 550


@pytest.mark.parametrize(
    ("name", "has_run", "reply", "is_whole"),
    [
        ("final_result", False, "anything", True),
        ("Order", False, '{"order": "7"}', True),
        ("lookup", True, "ok", True),
        ("lookup", True, "Done.", False),
        ("lookup", False, "Done.", False),
    ],
)
def test_a_trace_may_end_on_a_call_only_if_that_is_the_answer(name, has_run, reply, is_whole):
    call = call_of(name)
    spans = [GenAI.model(PARENT, "hello", [], call), *[GenAI.tool(PARENT, call)] * has_run]
    assert (read(spans, reply=reply).trace.gap is None) == is_whole


@pytest.mark.parametrize(("reply", "is_whole"), [("", True), ("Done.", False)])
def test_a_call_that_the_reply_reports_ends_a_trace_only_if_it_waits_for_the_caller(reply, is_whole):
    call = call_of("lookup")
    turn = read([GenAI.model(PARENT, "hello", [], call)], reply=reply, tool_calls=(ToolCall(**call),))
    assert (turn.trace.gap is None) == is_whole


def test_a_hosted_call_that_openinference_leaves_out_of_its_messages_is_seen():
    response = {"output": [{"type": "mcp_call", "id": "m1", "name": "refund", "arguments": "{}", "output": "ok"}]}
    turn = read([with_attribute(OpenInference.model(PARENT, "hello", []), "output.value", json.dumps(response))])
    assert [call.name for call in turn.tool_calls] == ["refund"]


def test_protobuf_and_json_with_either_kind_of_id_give_the_same_spans():
    in_hex = export(run_of(["lookup"]))
    in_base64 = json.loads(json.dumps(in_hex))
    for scope in in_base64["resourceSpans"][0]["scopeSpans"]:
        for key in ("traceId", "spanId", "parentSpanId"):
            scope["spans"][0][key] = base64.b64encode(bytes.fromhex(scope["spans"][0][key])).decode()
    assert spans_in_json(in_base64) == spans_in_json(in_hex)
    assert spans_in_protobuf(ParseDict(in_base64, TracesData()).SerializeToString()) == spans_in_json(in_hex)


def shows_call(span, tool):
    """By its text, and not by our reader. A list of the tools on offer shows no call."""
    offers = ("definitions", "llm.tools", "parameters")
    return any(tool in str(value) for key, value in span.attributes.items() if not any(word in key for word in offers))


def assert_any_delivery_is_safe(spans, parent, fates, tools):
    """Each span is lost, on time, late, or sent again. `spans` are decoded, and each model call takes 110 tokens."""
    source = Receiver(1, sends_before_reply=False)
    trace = source.begin()
    fate_of = dict(zip((span.id for span in spans), fates, strict=True))
    on_time = [span for span in spans for fate in fate_of[span.id] if fate == "on time"]
    late = [span for span in spans for fate in fate_of[span.id] if fate == "late"]
    for span in on_time:
        source.take_in(trace.id, operation_of(span))
    turn = Turn(message="hello", reply="Done.")
    evidence = read_trace(Tree(trace.operations.values()), parent, turn)
    turn = with_evidence(turn, evidence, trace.id)
    source.close(trace, evidence.unrun, 0)
    for span in late:
        source.take_in(trace.id, operation_of(span))
    turn = with_late_evidence(turn, late_evidence(source.take_leftovers().late.get(trace.id, {}).values()))

    arrived = {span.id: span for span in on_time + late}.values()
    for tool in tools:
        if any(shows_call(span, tool) for span in arrived):
            assert ban_passes(tool, turn) is not True
    model_calls = sum(operation_of(span).kind == "model" for span in arrived)
    assert sum(step.usage.total for step in turn.trace.steps if step.usage) <= 110 * model_calls
    assert turn.usage is None or turn.usage.total <= 110 * model_calls


FATES = [("on time",)] * 6 + [(), (), ("late",), ("late", "late"), ("on time", "on time"), ("on time", "late")]
_TOOLS = st.sampled_from(["lookup", "erase", ("ask_clerk", []), ("ask_clerk", ["reimburse"])])


@settings(max_examples=150)
@given(st.lists(_TOOLS, max_size=3), st.sampled_from([GenAI, OpenInference]), st.booleans(), st.data())
def test_no_delivery_lets_a_ban_pass_on_a_call_that_a_span_shows_or_counts_tokens_twice(
    tools, convention, tool_spans, data
):
    spans = spans_in_json(export(run_of(tools, convention=convention, tool_spans=tool_spans)))
    fates = data.draw(st.lists(st.sampled_from(FATES), min_size=len(spans), max_size=len(spans)))
    assert_any_delivery_is_safe(spans, PARENT, fates, ["lookup", "erase", "ask_clerk", "reimburse"])
