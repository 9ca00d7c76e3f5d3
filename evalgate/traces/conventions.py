"""Reads a span by whichever convention it follows."""

from evalgate.targets.http_protocol import WRONG_SHAPE
from evalgate.traces import genai, openinference
from evalgate.traces.child import recorder
from evalgate.traces.operations import Operation
from evalgate.traces.otlp import Span

_OF_A_RESPONSE = (
    "gen_ai.output.", "gen_ai.response.", "gen_ai.usage.", "gen_ai.completion",
    "output.", "llm.output_messages.", "llm.token_count.",
)  # fmt: skip


def operation_of(span: Span) -> Operation:
    operation = Operation(span.id, span.parent_id, span.scope, span.start_ns, span.end_ns, span.error, span.name)
    attributes = span.attributes
    operation.has_response = any(key.startswith(_OF_A_RESPONSE) for key in attributes)
    method = attributes.get("http.request.method") or attributes.get("http.method")
    operation.is_probe = not span.parent_id and method in ("GET", "HEAD")
    try:
        if openinference.KIND in attributes:
            openinference.read(operation, attributes)
        elif genai.OPERATION in attributes:
            genai.read(operation, attributes)
        elif recorder.MISSING in attributes:  # only names that we know, since they end up in our own words
            known = recorder.INSTRUMENTORS.values()
            operation.missing_packages = [name for name in known if name in attributes[recorder.MISSING]]
            operation.has_untraced_run = attributes.get(recorder.UNTRACED) is True
    except WRONG_SHAPE:
        operation.name = span.name
        operation.is_damaged = operation.kind not in (None, "agent")  # those only repeat what others say
    # The attribute that gives its kind may be among those that were dropped.
    if span.dropped_attributes and (operation.kind or any(key.startswith(("gen_ai.", "llm.")) for key in attributes)):
        operation.is_damaged = True
    return operation
